package integration

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/worker"
)

// writeScript returns the path of a new file, named script.py, that holds source.
func writeScript(tb testing.TB, source string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "script.py")
	if err := os.WriteFile(path, []byte(source), 0o644); err != nil {
		tb.Fatal(err)
	}
	return path
}

func TestTorchAndNativeWorkersTrainOneModel(t *testing.T) {
	python := testenv.Python(t)
	job := []string{"--demo", "--steps", "40", "--global-batch", "8", "--lr", "2e-3", "--compress", "none", "--schedule", "even", "--eval-samples", "64"}
	alone := local(t, append(job, "--workers", "1")...)
	r := startCoordinator(t, t.TempDir(), append(job, "--min-workers", "2")...)
	r.startWorker("native")
	r.startWorker("torch", "--engine", "torch", "--python", python).succeeds()
	r.succeeds()
	if s := readSummary(t, r.out); math.Abs(*s.EvalLoss-*alone.EvalLoss) > 0.002 || s.Workers[0].Samples != s.Workers[1].Samples {
		t.Errorf("together they end at %v, and one alone at %v; workers: %+v", *s.EvalLoss, *alone.EvalLoss, s.Workers)
	}
}

func TestScriptFailuresEndTheRunWithTheirCause(t *testing.T) {
	python, script := testenv.Python(t), writeScript(t, `import torch
def build_model(): return torch.nn.Linear(2, 1)
def build_dataset(split): return torch.ones(100, 2)
def loss(model, batch): return {}["missing"]
`)
	for interpreter, want := range map[string]string{python: `failed on every worker(?s:.*)script.py", line 4(?s:.*)KeyError`, "no-such-python": "no-such-python"} {
		p := start(t, "local", "--script", script, "--python", interpreter)
		if p.output.await(t, want); p.exitCode() != 1 {
			t.Errorf("with %s the exit status is %d", interpreter, p.exitCode())
		}
	}
}

func TestScriptBeginsANewRunFromItsFirstWeights(t *testing.T) {
	python, script := testenv.Python(t), writeScript(t, `import torch
def build_model(): return torch.nn.Linear(2, 1)
def build_dataset(split): return torch.ones(100, 2)
def loss(model, batch): return (model(batch) - 5).square().mean()
`)
	job := toyJob(endless)
	job.Listen, job.Identity, job.LR = freeAddress(t), filepath.Join(t.TempDir(), "identity"), 100
	var losses []float64
	for i := range 2 {
		h := host(t, job)
		if i == 0 {
			h.join(worker.Config{Script: script, Python: python, Device: "cpu"})
		}
		awaitStep(t, h.Out, 5)
		_ = h.stop() // the worker waits for the run to resume, and finds another
		losses = append(losses, readMetrics(t, h.Out)[0].Loss)
	}
	if losses[0] != losses[1] {
		t.Errorf("the two runs begin at losses %v", losses)
	}
}

func TestTracebackIsPrintedOnce(t *testing.T) {
	python, script := testenv.Python(t), writeScript(t, "undefined_name\n")
	p := start(t, "local", "--script", script, "--python", python)
	if code, output := p.exitCode(), p.output.String(); code != 1 || strings.Count(output, "most recent call") != 1 || !strings.Contains(output, "every worker") {
		t.Errorf("the run ends with %d, and says:\n%s", code, output)
	}
}

func TestFrozenBaseTravelsOnceAndIsChecked(t *testing.T) {
	t.Parallel()
	pre := llamaJob(5)
	pre.Width = 64
	base := host(t, pre)
	base.join(worker.Config{})
	base.finish()

	cache := t.TempDir()
	tune := func(cutAt int64) (coordinator.Summary, string) {
		h := host(t, coordinator.Config{Model: filepath.Join(base.Out, "model"), Text: pre.Text, Context: 8, LoRARank: 1, Steps: 2, Compress: "none", Schedule: "even"})
		router := startProxy(t, h.Addresses[0])
		router.cutAt.Store(cutAt)
		w := h.join(worker.Config{Coordinator: router.address, CacheDir: cache})
		return h.finish(), w.log.String()
	}
	size := 4 * base.summary.Parameters
	first, log := tune(size * 3 / 4)
	if strings.Count(log, "of frozen weights") != 2 {
		t.Errorf("the transfer was not resumed:\n%s", log)
	}
	if cached, _ := tune(0); cached.BytesDown > size/2 || *cached.EvalLoss != *first.EvalLoss {
		t.Errorf("with %d bytes cached, %d were sent, for loss %v against %v", size, cached.BytesDown, *cached.EvalLoss, *first.EvalLoss)
	}

	files, _ := filepath.Glob(filepath.Join(cache, "*", "*.bin"))
	spoilt := readFile(t, files[0])
	spoilt[len(spoilt)/2] ^= 0x40
	if err := os.WriteFile(files[0], spoilt, 0o644); err != nil {
		t.Fatal(err)
	}
	if again, log := tune(0); !strings.Contains(log, "damaged") || *again.EvalLoss != *first.EvalLoss {
		t.Errorf("on a damaged cache the loss is %v against %v:\n%s", *again.EvalLoss, *first.EvalLoss, log)
	}
}
