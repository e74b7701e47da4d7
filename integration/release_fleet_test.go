package integration

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
)

// A crossing says which version each process of a run is.
type crossing struct {
	coordinator version
	workers     []version
}

// crossings are the ways in which a fleet can be partly upgraded.
func crossings(old, now version) map[string]crossing {
	return map[string]crossing{
		"old workers":                    {now, []version{old, old}},
		"old coordinator":                {old, []version{now, now}},
		"mixed workers":                  {now, []version{old, now}},
		"mixed workers, old coordinator": {old, []version{now, old}},
	}
}

// train runs a job in out to its end. Every worker must take part and exit 0, no
// replica may differ, and nothing that a peer sent may be refused.
func (c crossing) train(t *testing.T, out string, job []string, workerArgs ...string) {
	t.Helper()
	r := c.coordinator.coordinator(t, out, slices.Concat(job, []string{"--min-workers", strconv.Itoa(len(c.workers))})...)
	var workers []*process
	for i, v := range c.workers {
		// With an empty cache, frozen weights have to cross the link.
		args := r.workerArgs(fmt.Sprint("w", i), "--cache-dir", t.TempDir())
		workers = append(workers, v.start(t, append(args, workerArgs...)...))
	}
	// A worker that fails must end the test at once, though the others wait for it.
	eventually(t, "the run to end", func() bool {
		running := 0
		for _, p := range append(workers, r.process) {
			select {
			case <-p.done:
				p.succeeds()
			default:
				running++
			}
		}
		return running == 0
	})

	s := readSummary(t, out)
	if s.State != "finished" || s.Resyncs > 0 || len(s.Workers) != len(workers) || s.EvalLoss == nil {
		t.Fatalf("the run ended as %+v", s)
	}
	for _, w := range s.Workers {
		if w.Samples == 0 {
			t.Errorf("%s did no samples", w.Name)
		}
	}
	for name := range s.Counts {
		if strings.HasSuffix(name, "_gradient") || strings.HasSuffix(name, "_frame") {
			t.Errorf("something was refused: %v", s.Counts)
		}
	}
}

// wantLosses checks that two runs' losses, in training and held out, are within
// tolerance of each other at every step.
func wantLosses(t *testing.T, gotRun, wantRun string, tolerance float64) {
	t.Helper()
	got, want := readMetrics(t, gotRun), readMetrics(t, wantRun)
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("the run made %d steps, and the release's %d", len(got), len(want))
	}
	near := func(a, b float64) bool { return math.Abs(a-b) <= tolerance }
	for i, w := range want {
		g := got[i]
		if !near(g.Loss, w.Loss) || g.Samples != w.Samples || g.LearningRate != w.LearningRate {
			t.Fatalf("step %d is %+v, and the release's %+v", w.Step, g, w)
		}
		if w.EvalLoss != nil && g.EvalLoss != nil && !near(*g.EvalLoss, *w.EvalLoss) {
			t.Fatalf("at step %d the held-out loss is %v, and the release's %v", w.Step, *g.EvalLoss, *w.EvalLoss)
		}
	}
	if g, w := *readSummary(t, gotRun).EvalLoss, *readSummary(t, wantRun).EvalLoss; !near(g, w) {
		t.Errorf("the held-out loss ends at %v, and the release's at %v", g, w)
	}
}

// namedRate makes a command mean the same recipe in every release. Without it, each chooses its own.
var namedRate = []string{"--lr", "3e-3"}

func TestReleaseLossesAreKeptStepForStep(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		for name, job := range map[string][]string{
			"llama":      smallLlama(t),
			"context":    append(smallLlama(t), "--context", "80"), // Attention then has several blocks.
			"sgd":        append(smallLlama(t), "--optimizer", "sgd", "--seed", "7"),
			"lora":       smallLoRA(t, old),
			"classifier": smallClassifier(t),
		} {
			for _, workers := range []string{"1", "2"} {
				t.Run(name+"/workers="+workers, func(t *testing.T) {
					job := slices.Concat(namedRate, job, repeatable, []string{"--steps", "30", "--workers", workers})
					wantLosses(t, now.local(t, job...), old.local(t, job...), 0)
				})
			}
		}
	})
}

func TestReleaseTrainsWithToday(t *testing.T) {
	// A lossy codec may be tuned, so its losses only have to stay near the release's.
	// They fall by more than 1.5 in these runs.
	const lossy = 0.1
	forEachRelease(t, func(t *testing.T, old, now version) {
		llama, lora := smallLlama(t), smallLoRA(t, old)
		for name, c := range map[string]struct {
			job, worker []string
			codec       string
			tolerance   float64
		}{
			"none":        {job: llama, codec: "none"},
			"fp16":        {job: llama, codec: "fp16", tolerance: lossy},
			"topk":        {job: llama, codec: "topk", tolerance: lossy},
			"qsgd":        {job: llama, codec: "qsgd", tolerance: lossy},
			"lowbit":      {job: llama, codec: "lowbit", tolerance: lossy},
			"own data":    {job: llama, codec: "none", worker: []string{"--data", demoText(t)}},
			"lora":        {job: lora, codec: "none"},
			"lora lowbit": {job: lora, codec: "lowbit", tolerance: lossy},
			"classifier":  {job: smallClassifier(t), codec: "none"},
		} {
			t.Run(name, func(t *testing.T) {
				job := slices.Concat(namedRate, c.job, []string{"--steps", "20", "--schedule", "even", "--compress", c.codec})
				want := t.TempDir()
				crossing{old, []version{old, old}}.train(t, want, job, c.worker...)
				for name, fleet := range crossings(old, now) {
					t.Run(name, func(t *testing.T) {
						out := t.TempDir()
						fleet.train(t, out, job, c.worker...)
						wantLosses(t, out, want, c.tolerance)
					})
				}
			})
		}
	})
}

// Under the default schedule and codec, a late worker takes a snapshot, catches up
// and carries the run on alone.
func TestReleaseWorkersJoinLateAndTakeOver(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		for name, fleet := range crossings(old, now) {
			t.Run(name, func(t *testing.T) {
				r := fleet.coordinator.coordinator(t, t.TempDir(), append(smallLlama(t), "--steps", "1000000")...)
				first := fleet.workers[0].start(t, r.workerArgs("first")...)
				awaitStep(t, r.out, 10)
				late := fleet.workers[1].start(t, r.workerArgs("late")...)
				r.output.await(t, "late joined")
				first.kill()
				awaitStep(t, r.out, stepsDone(r.out)+50)
				r.command("stop")
				r.succeeds()
				late.succeeds()
				s := readSummary(t, r.out)
				if s.State != "stopped" || s.Resyncs > 0 || s.Samples != 6*s.Steps || len(s.Workers) != 2 || s.Workers[1].Samples == 0 {
					t.Errorf("the run ended as %+v", s)
				}
			})
		}
	})
}

const smallScript = `import torch
def build_model(): return torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
def build_dataset(split): return torch.linspace(-1, 1, 200).reshape(100, 2)
def loss(model, batch): return (model(batch) - batch.sum(1, keepdim=True)).square().mean()
`

// Python takes seconds to start, so each run here proves as much as it can.
func TestReleaseTrainsAScriptWithToday(t *testing.T) {
	python := testenv.Python(t)
	forEachRelease(t, func(t *testing.T, old, now version) {
		script := []string{"--script", tempFileWith(t, "line.py", smallScript), "--python", python, "--device", "cpu"}
		job := func(steps string) []string {
			return append([]string{"--model", "torch", "--global-batch", "8", "--lr", "0.02", "--steps", steps}, repeatable...)
		}
		const rounding = 1e-5 // One worker and two add the same gradients up in different orders.
		want := t.TempDir()
		crossing{old, []version{old}}.train(t, want, job("10"), script...)
		for name, fleet := range map[string]crossing{
			"old worker":                     {now, []version{old}},
			"mixed workers":                  {now, []version{old, now}},
			"old coordinator":                {old, []version{now}},
			"mixed workers, old coordinator": {old, []version{now, old}},
		} {
			t.Run(name, func(t *testing.T) {
				out := t.TempDir()
				fleet.train(t, out, job("10"), script...)
				wantLosses(t, out, want, rounding)
			})
		}
		t.Run("resumed", func(t *testing.T) {
			out := copyOfFolder(t, want)
			crossing{old, []version{old}}.train(t, want, job("20"), script...)
			crossing{now, []version{now}}.train(t, out, job("20"), script...)
			wantLosses(t, out, want, 0)
		})
	})
}
