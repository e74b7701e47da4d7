// Package report puts several runs on one page, from what their folders hold.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

// MaxRuns is the most that one page compares.
const MaxRuns = 32

// Write writes the page to the file out. The runs may be going on meanwhile.
func Write(out string, folders []string) error {
	runs := make([]dashboard.Compared, len(folders))
	for i, folder := range folders {
		var err error
		if runs[i], err = read(folder); err != nil {
			return err
		}
	}
	shortenNames(runs)
	if err := checkOut(out, folders); err != nil {
		return err
	}
	if err := atomicfile.Write(out, 0o644, func(w io.Writer) error { return dashboard.WriteComparison(w, runs) }); err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err // Its path is a temporary one.
		}
		return fmt.Errorf("cannot write %s: %w", out, err)
	}
	return nil
}

// checkOut refuses to replace a file of one of the runs.
func checkOut(out string, folders []string) error {
	if _, err := os.Stat(out); err != nil {
		return nil
	}
	parent, _ := os.Stat(filepath.Dir(out))
	for _, folder := range folders {
		name := filepath.Base(out)
		if info, err := os.Stat(folder); err == nil && os.SameFile(info, parent) && (name == rundir.Report || filepath.Ext(name) != ".html") {
			return fmt.Errorf("%s is one of that run's own files; give --out another name", out)
		}
	}
	return nil
}

func read(folder string) (dashboard.Compared, error) {
	dir := &rundir.Dir{Root: folder}
	var plan recipe.Plan
	if err := dir.ReadJSON(rundir.Job, &plan); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return dashboard.Compared{}, fmt.Errorf("%s is not the folder of a run that has taken a step: it has no %s", folder, rundir.Job)
	} else if err != nil {
		return dashboard.Compared{}, fmt.Errorf("reading %s: %w", dir.Path(rundir.Job), err)
	}
	summary := status.Summary{State: string(status.Unfinished)}
	if err := dir.ReadJSON(rundir.Summary, &summary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return dashboard.Compared{}, fmt.Errorf("reading %s: %w", dir.Path(rundir.Summary), err)
	}

	run := dashboard.Compared{
		Name: filepath.Clean(folder), State: summary.State, Settings: settings(plan, summary), Bytes: summary.BytesUp + summary.BytesDown,
		Yardstick: fmt.Sprint(plan.Spec.Data, plan.Spec.Format),
	}
	var trace status.Trace
	if _, err := dir.ReadMetrics(math.MaxInt64, func(line rundir.Line) {
		line.AddTo(&trace)
		run.Step = line.Step
	}); err != nil {
		return run, fmt.Errorf("reading %s: %w", dir.Path(rundir.Metrics), err)
	}
	// The evaluation of a run that was cut short is only in its summary.
	if n := len(trace.Evaluations); summary.EvalLoss != nil && summary.EvalStep == run.Step && (n == 0 || trace.Evaluations[n-1].Step < run.Step) {
		trace.AddEvaluation(status.Evaluation{Step: run.Step, Loss: *summary.EvalLoss, Accuracy: summary.EvalAccuracy, Metrics: summary.EvalMetrics, Elapsed: trace.Elapsed})
	}
	if summary.FirstEvalLoss != nil {
		run.First = &status.Evaluation{Loss: *summary.FirstEvalLoss}
	}
	run.Elapsed, run.Curve, run.Evaluations = trace.Elapsed, trace.Curve, trace.Evaluations
	return run, nil
}

// settings leaves out those that a run does not have, or that its folder does not tell.
func settings(p recipe.Plan, s status.Summary) (all []dashboard.Setting) {
	add := func(name string, value any) {
		if text := fmt.Sprint(value); text != "" && text != "0" && text != "0s" && text != "[]" {
			all = append(all, dashboard.Setting{Name: name, Value: text})
		}
	}
	add("model", p.Spec.Name)
	add("data", s.Data)
	add("parameters", s.Parameters)
	if m := p.Spec.Llama; m != nil {
		add("layers", m.Layers)
		add("width", m.Width)
		add("heads", m.Heads)
		add("context", m.Context)
		if m.LoRA != nil {
			add("lora-rank", m.LoRA.Rank)
			add("lora-alpha", m.LoRA.Alpha)
			add("lora-targets", m.LoRA.Targets)
		}
	}
	add("optimizer", p.Optimizer)
	add("lr", fmt.Sprintf("%.3g", p.LR))
	add("global-batch", cmp.Or(map[int]string{recipe.AutoBatch: "auto", recipe.FleetBatch: "fleet", recipe.ProfileBatch: "by profile"}[p.GlobalBatch], strconv.Itoa(p.GlobalBatch)))
	add("local-steps", cmp.Or(map[int]string{recipe.AutoSteps: "auto", 0: "1"}[p.LocalSteps], strconv.Itoa(p.LocalSteps)))
	add("steps", p.Steps)
	add("epochs", p.Epochs)
	add("duration", p.Duration)
	add("schedule", s.Schedule)
	add("compress", s.Compress)
	add("workers", len(s.Workers))
	return append(all, dashboard.Setting{Name: "seed", Value: strconv.FormatUint(p.Seed, 10)})
}

// shortenNames drops the folders that all the runs' paths begin with.
func shortenNames(runs []dashboard.Compared) {
	for {
		first, _, _ := strings.Cut(runs[0].Name, string(filepath.Separator))
		prefix := first + string(filepath.Separator)
		if slices.ContainsFunc(runs, func(r dashboard.Compared) bool { return !strings.HasPrefix(r.Name, prefix) || r.Name == prefix }) {
			return
		}
		for i := range runs {
			runs[i].Name = strings.TrimPrefix(runs[i].Name, prefix)
		}
	}
}
