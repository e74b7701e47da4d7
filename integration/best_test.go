package integration

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

// overfitting returns the flags of a run that soon knows its little text by heart, and its held-out text.
func overfitting(tb testing.TB, more ...string) (job []string, heldOut string) {
	text := string(readFile(tb, demoText(tb)))
	heldOut = tempFileWith(tb, "held-out.txt", text[1500:3500])
	return append([]string{
		"--model", "llama-tiny", "--layers", "1", "--width", "32", "--context", "32", "--data", tempFileWith(tb, "train.txt", text[:1500]), "--eval-data", heldOut,
		"--global-batch", "8", "--lr", "1e-2", "--steps", "600", "--eval-every", "20",
	}, more...), heldOut
}

// wantBest checks that best/ holds the weights of the lowest loss in the metrics.
func wantBest(t *testing.T, out, heldOut string) coordinator.Summary {
	t.Helper()
	s := readSummary(t, out)
	evaluated := slices.DeleteFunc(readMetrics(t, out), func(l rundir.Line) bool { return l.EvalLoss == nil })
	lowest := slices.MinFunc(evaluated, func(a, b rundir.Line) int { return cmp.Compare(*a.EvalLoss, *b.EvalLoss) })
	if s.BestEvalLoss == nil || s.FirstEvalLoss == nil || s.BestStep != lowest.Step || *s.BestEvalLoss != *lowest.EvalLoss || s.BestStep == s.Steps || math.Abs(*s.FirstEvalLoss-math.Log(256)) > 0.1 {
		t.Fatalf("the lowest loss is %v at step %d, and the summary is\n%s", *lowest.EvalLoss, lowest.Step, readFile(t, out, rundir.Summary))
	}
	for folder, want := range map[string]float64{rundir.Best: *s.BestEvalLoss, rundir.Model: *s.EvalLoss} {
		said := start(t, "eval", "--model", filepath.Join(out, folder), "--data", heldOut).succeeds()
		if got, _ := strconv.ParseFloat(regexp.MustCompile(`loss\W+([\d.]+)`).FindStringSubmatch(said)[1], 64); math.Abs(got-want) > 2e-3 {
			t.Errorf("%s should have a loss of %v, and has\n%s", folder, want, said)
		}
	}
	return s
}

func TestRunThatOverfitsKeepsItsBestThroughAKill(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	job, heldOut := overfitting(t, "--listen", freeAddress(t), "--min-workers", "1")
	r := startCoordinator(t, out, job...)
	w := r.startWorker("worker")
	r.output.await(t, "before training: held-out loss(?s:.*)has turned upward")
	eventually(t, "the best model, and a checkpoint past it", func() bool {
		_, err := os.Stat(filepath.Join(out, rundir.Best, "evaluation.json"))
		return err == nil && len(checkpoints(t, out)) > 0
	})
	r.kill()
	w.kill()
	if err := os.Remove(filepath.Join(out, rundir.Best, "evaluation.json")); err != nil { // as if it was killed while it wrote the folder
		t.Fatal(err)
	}
	_ = os.Remove(filepath.Join(out, rundir.Best, rundir.Weights))

	r = startCoordinator(t, out, append(job, "--steps", "700")...)
	r.startWorker("worker")
	said, best := r.succeeds(), filepath.Join(out, rundir.Best)
	s := wantBest(t, out, heldOut)
	if !strings.Contains(said, "The best model is in "+best) || !strings.HasSuffix(said, "swarm generate --model "+best+` --prompt "Once"`+"\n\n") || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "use the best") {
		t.Errorf("the warnings are %q, and the run says\n%s", s.Warnings, said)
	}
}

func TestPatienceEndsARunOnce(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	job, heldOut := overfitting(t, "--out", out, "--http", "", "--patience", "3")
	start(t, append([]string{"local"}, job...)...).succeeds()
	s := wantBest(t, out, heldOut)
	if s.State != "finished" || s.Steps != s.BestStep+3*20 {
		t.Fatalf("the run ended as %+v", s)
	}
	if said := start(t, append([]string{"local"}, job...)...).succeeds(); !strings.Contains(said, "had already finished") || readSummary(t, out).Steps != s.Steps {
		t.Errorf("run again, it says\n%s", said)
	}
	start(t, slices.Concat([]string{"local"}, job, []string{"--patience", "5"})...).succeeds()
	if more := wantBest(t, out, heldOut); more.Steps != more.BestStep+5*20 {
		t.Errorf("with more patience, it ends as %+v", more)
	}
}

func TestBestFolderOfAnotherIsLeftAlone(t *testing.T) {
	t.Parallel()
	job := llamaJob(4)
	job.Out = t.TempDir()
	notes := filepath.Join(job.Out, rundir.Best, "notes.txt")
	if err := errors.Join(os.Mkdir(filepath.Dir(notes), 0o755), os.WriteFile(notes, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	wantError(t, host(t, job).wait(), "best", "move it away")
}

func TestOverwritingReplacesTheBest(t *testing.T) {
	t.Parallel()
	job := llamaJob(20)
	job.Out = t.TempDir()
	for _, steps := range []int64{20, 2} { // The second is worse, but of another run.
		job.Steps, job.Overwrite = steps, true
		h := host(t, job)
		h.join(worker.Config{})
		if s := h.finish(); s.BestStep != steps || !slices.Equal(readFile(t, job.Out, rundir.Best, rundir.Weights), readFile(t, job.Out, rundir.Model, rundir.Weights)) {
			t.Errorf("after %d steps, the best is not the last: %+v", steps, s)
		}
	}
	again := coordinator.Config{Model: filepath.Join(job.Out, rundir.Best), Text: job.Text, Out: job.Out, Overwrite: true}
	wantError(t, host(t, again).wait(), "would overwrite --model")
}

// A measuringToy gives each held-out sample's number as a metric.
type measuringToy struct{ *toy }

func (m measuringToy) Run(ctx context.Context, task engine.Task) (engine.Result, error) {
	res, err := m.toy.Run(ctx, task)
	if task.Kind == engine.Evaluate {
		var number engine.Metric
		for _, sample := range slices.Concat(task.Batches...) {
			number = engine.Metric{Sum: number.Sum + float64(sample.Number), Samples: number.Samples + 1}
		}
		res.Metrics = map[string]engine.Metric{"step": number}
	}
	return res, err
}

func TestEnginesOwnMetricsAreMeansOverAllWorkers(t *testing.T) {
	t.Parallel()
	job := toyJob(4)
	job.MinWorkers, job.Schedule, job.Out, job.Listen = 2, "even", t.TempDir(), freeAddress(t)
	for _, job.Steps = range []int64{4, 8} { // The second reads the first one's lines.
		h := host(t, job)
		h.join(worker.Config{Name: "a", Model: measuringToy{newToy(8)}})
		h.join(worker.Config{Name: "b", Model: measuringToy{newToy(8)}})
		s, lines := h.finish(), readMetrics(t, job.Out)
		if s.EvalMetrics["step"] != 24.5 || lines[3].EvalMetrics["step"] != 24.5 || len(lines) != int(job.Steps) || !strings.Contains(h.log.String(), ", step 24.5") {
			t.Errorf("the summary has %v, and the log\n%s", s.EvalMetrics, &h.log)
		}
	}
}

func TestScriptsOwnMetrics(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	script := signScript + "\ndef metrics(model, batch):\n    return {'seven': torch.tensor(7.0), 'training': model.training, 'never': float('nan')}\n"
	wantWords(t, startScript(t, writeScript(t, script), out, "--steps", "4").succeeds(), ", seven 7, training 0")
	if got := readSummary(t, out).EvalMetrics; !maps.Equal(got, map[string]float64{"seven": 7, "training": 0}) {
		t.Errorf("the summary has %v", got)
	}

	// A script from before there were metrics may have another use for the name.
	said := startScript(t, writeScript(t, signScript+"\ndef metrics():\n    pass\n"), t.TempDir(), "--steps", "4").succeeds()
	wantWords(t, said, "metrics(model, batch) failed", "The model is in")
}

func TestWhatTheModelWritesIsKeptForEachEvaluation(t *testing.T) {
	t.Parallel()
	job := llamaJob(100)
	job.Context, job.Width, job.EvalEvery, job.Out = 32, 32, 50, t.TempDir()
	for _, job.Steps = range []int64{100, 200} {
		h := host(t, job)
		h.join(worker.Config{})
		h.finish()
	}
	var steps []int64
	var last status.Writing
	for line := range bytes.Lines(readFile(t, job.Out, rundir.Samples)) {
		if err := json.Unmarshal(line, &last); err != nil {
			t.Fatal(err)
		}
		steps = append(steps, last.Step)
	}
	if !slices.Equal(steps, []int64{0, 50, 100, 150, 200}) || len(last.Text) < 8 || !bytes.Contains(job.Text, []byte(last.Prompt+last.Text[:8])) {
		t.Errorf("it wrote at steps %v, and last %+v", steps, last)
	}
}
