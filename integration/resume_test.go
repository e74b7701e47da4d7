package integration

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

// llamaJob is the smallest job that the native engine trains.
func llamaJob(steps int64) coordinator.Config {
	return coordinator.Config{
		Model: "llama-tiny", Layers: 1, Width: 16, Heads: 2, Context: 8, Steps: steps, GlobalBatch: 8, LR: 0.01, Compress: "none",
		Text: []byte(strings.Repeat("Many small machines can train one model between them. ", 40)),
	}
}

func checkpoints(tb testing.TB, out string) []string {
	paths, err := filepath.Glob(filepath.Join(out, "checkpoints", "*.ckpt"))
	if err != nil {
		tb.Fatal(err)
	}
	return paths
}

func TestResumedRunIsBitIdentical(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"none", "lowbit"} {
		job := llamaJob(20)
		job.Compress, job.CheckpointEvery, job.Out = codec, 4, t.TempDir()
		h := host(t, job)
		h.join(worker.Config{})
		unbroken := h.finish()
		want, paths := readFile(t, job.Out, "model", "model.safetensors"), checkpoints(t, job.Out)
		if len(paths) != 3 {
			t.Fatalf("the checkpoints kept are %v", paths)
		}

		// Power failed: the last is cut short, and the one before has a wrong bit.
		spoilt := readFile(t, paths[1])
		spoilt[len(spoilt)/2] ^= 4
		for _, err := range []error{os.Truncate(paths[2], 1000), os.WriteFile(paths[1], spoilt, 0o644), os.RemoveAll(filepath.Join(job.Out, "model"))} {
			if err != nil {
				t.Fatal(err)
			}
		}
		h = host(t, job)
		h.join(worker.Config{})
		resumed := h.finish()
		h.log.await(t, "damaged(?s:.*)damaged(?s:.*)from step 12")
		if !bytes.Equal(readFile(t, job.Out, "model", "model.safetensors"), want) || *resumed.EvalLoss != *unbroken.EvalLoss {
			t.Errorf("%s: the resumed run left another model", codec)
		}
		if len(readMetrics(t, job.Out)) != 20 || resumed.Samples != 160 || resumed.Workers[0].Samples != 160 {
			t.Errorf("%s: steps were counted twice: %+v", codec, resumed)
		}
	}
}

func TestWorkersReturnToARestartedCoordinator(t *testing.T) {
	t.Parallel()
	job := toyJob(60)
	job.Listen, job.Out = freeAddress(t), t.TempDir()
	h := host(t, job)
	w := h.join(worker.Config{Model: onLease(newToy(8), 11, hang)})
	awaitStep(t, job.Out, 10)
	if err := h.stop(); err != nil || h.summary.State != "stopped" || h.summary.Steps != 10 {
		t.Fatalf("the run stopped as %+v, %v", h.summary, err)
	}
	host(t, job).matchesCalmRun(job)
	if err := w.wait(); err != nil {
		t.Error(err)
	}
}

func TestWorkersOwnModelIsSavedAfterItsFirstStep(t *testing.T) {
	t.Parallel()
	h := host(t, toyJob(endless))
	h.join(worker.Config{Model: onLease(newToy(8), 2, hang)})
	h.await("a checkpoint", func(s *status.Run) bool { return s.CheckpointStep == 1 })
}

func TestFolderTakesOneCoordinatorAndOneJob(t *testing.T) {
	t.Parallel()
	job := llamaJob(2)
	job.Out = t.TempDir()
	h := host(t, job)
	wantError(t, host(t, job).wait(), "another coordinator", "--out")
	h.join(worker.Config{})
	h.finish()

	for word, change := range map[string]func(*coordinator.Config){
		"--seed":         func(c *coordinator.Config) { c.Seed = 5 },
		"--lr":           func(c *coordinator.Config) { c.LR = 1 },
		"--global-batch": func(c *coordinator.Config) { c.GlobalBatch = 9 },
		"--optimizer":    func(c *coordinator.Config) { c.Optimizer = "sgd" },
		"ayers":          func(c *coordinator.Config) { c.Layers = 2 },
		"data":           func(c *coordinator.Config) { c.Text = c.Text[1:] },
	} {
		other := job
		change(&other)
		wantError(t, host(t, other).wait(), "different job", word)
	}

	job.Steps = 5
	h = host(t, job)
	h.join(worker.Config{})
	if s := h.finish(); s.Samples != 40 || len(readMetrics(t, job.Out)) != 5 {
		t.Errorf("more steps did not extend the run: %+v", s)
	}

	// A worker that missed the end hears of it from the finished run.
	h = host(t, job)
	if err := h.join(worker.Config{}).wait(); err != nil || h.finish().Steps != 5 {
		t.Errorf("the worker ended with %v", err)
	}
}

func TestControl(t *testing.T) {
	t.Parallel()
	h := host(t, toyJob(endless))
	model := newToy(8)
	w := h.join(worker.Config{Name: "pi", Model: model})
	h.awaitSamples("pi")

	paused := h.control(status.Pause)
	saved := h.control(status.Checkpoint)
	if paused.State != status.Paused || saved.Step != paused.Step || saved.CheckpointStep != paused.Step || len(checkpoints(t, h.Out)) == 0 {
		t.Errorf("paused as %s at step %d; then step %d, checkpoint %d", paused.State, paused.Step, saved.Step, saved.CheckpointStep)
	}
	h.control(status.Resume)
	h.awaitSamples("pi")
	h.control(status.Stop)
	if s := h.finish(); s.State != "stopped" || s.EvalStep != s.Steps || s.Samples != 24*s.Steps || w.wait() != nil {
		t.Errorf("the run stopped as %+v, and its worker with %v", s, w.err)
	}
	if len(readFile(t, h.Out, "report.html")) == 0 || !bytes.HasPrefix(readFile(t, h.Out, "usage.txt"), []byte("0 1 ")) {
		t.Error("the report or the usage counts are missing")
	}
}
