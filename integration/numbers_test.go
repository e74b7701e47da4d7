package integration

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

func TestBadWorkerIsNamedAndItsSamplesRedone(t *testing.T) {
	t.Parallel()
	for count, spoil := range map[string]func(*toy){
		"non_finite_gradient": func(t *toy) { t.after = func(t *toy) { t.state.Gradient[3] = float32(math.NaN()) } },
		"outlier_gradient":    func(t *toy) { t.scale = 1e4 },
		"failed_lease":        func(t *toy) { t.before = func(context.Context) error { return errors.New("out of \x1b[31mcheese") } },
	} {
		job := toyJob(12)
		job.MinWorkers, job.Schedule = 2, "even"
		h := host(t, job)
		bad := newToy(8)
		spoil(bad)
		h.join(worker.Config{Name: "bad", Model: bad})
		h.join(worker.Config{Name: "good", Model: newToy(8)})
		h.matchesCalmRun(job)
		h.log.await(t, "refused bad's result(?s:.*)bad is set aside")
		if got := h.summary.Counts; got[count] != 3 || got["worker_set_aside"] != 1 || bytes.ContainsRune([]byte(h.log.String()), 0x1b) {
			t.Errorf("%s: counts are %v, or an escape reached the log", count, got)
		}
	}
}

func TestEveryCodecTrainsAtAnyScale(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"fp16", "topk", "qsgd", "lowbit"} {
		for _, scale := range []float32{7e4, 1e-9, 0} {
			job := toyJob(40)
			job.Compress, job.Schedule, job.MinWorkers, job.GlobalBatch, job.TopKRatio = codec, "even", 2, 8, 0.5
			job.Optimizer, job.LR, job.ErrorFeedback = "sgd", 0.1, new(float32(0.5))
			if scale == 1e-9 {
				job.LR = 2e7
			}
			h := host(t, job)
			for range 2 {
				model := newToy(8)
				model.scale = scale
				h.join(worker.Config{Model: model})
			}
			// Untrained, the loss is 1.375; at best it is the samples' variance, 0.375.
			if s := h.finish(); len(s.Counts) > 0 || (*s.EvalLoss < 0.6) != (scale > 0) {
				t.Errorf("%s at %g: loss %.3f, counts %v", codec, scale, *s.EvalLoss, s.Counts)
			}
		}
	}
}

func TestEvenRepeatsBitForBit(t *testing.T) {
	t.Parallel()
	var results [2][]byte
	for i := range results {
		job := toyJob(15)
		job.Compress, job.Schedule, job.MinWorkers = "lowbit", "even", 3
		h := host(t, job)
		for _, name := range []string{"a", "b", "c"} {
			h.join(worker.Config{Name: name, Model: newToy(600)})
		}
		h.finish()
		results[i] = readFile(t, h.Out, "model", "model.safetensors")
	}
	if !bytes.Equal(results[0], results[1]) {
		t.Error("two runs left different models")
	}
}

func TestOnlyTrainedTensorsMeetTheOptimizerAndTheCodec(t *testing.T) {
	t.Parallel()
	job := toyJob(toySamples / 25)
	job.Compress, job.Schedule, job.MinWorkers, job.GlobalBatch = "lowbit", "even", 2, 25 // shares of 13 and 12
	h := host(t, job)
	h.join(worker.Config{Model: newToy(8)})
	h.join(worker.Config{Model: newToy(8)})
	h.finish()
	for name, want := range map[string][]float32{"unused": {5, 6, 7, 8}, "frozen": {1, 2, 3}, "tied": floats(t, h.Out, "weight")} {
		if got := floats(t, h.Out, name); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	// Each step adds its samples' mean number, and one epoch has each number once.
	if got, want := floats(t, h.Out, "mean")[0], float32(toySamples*(toySamples-1)/2/25); math.Abs(float64(got-want)) > 0.1 {
		t.Errorf("the averaged buffer is %v, want %v", got, want)
	}
	if got := raw.Slice[int64](tensor(t, h.Out, "count")); !slices.Equal(got, []int64{job.Steps}) {
		t.Errorf("the counter is %v, want %d", got, job.Steps)
	}
}

func TestDamagedReplicaIsReplaced(t *testing.T) {
	t.Parallel()
	job := toyJob(10)
	job.Compress = "fp16"
	h := host(t, job)
	model := newToy(8)
	model.after = func(t *toy) {
		if t.leases.Load() == 3 {
			t.state.Weights[0] += 100
		}
	}
	h.join(worker.Config{Model: model})
	if s := h.finish(); s.Resyncs != 1 || *s.EvalLoss > 2 {
		t.Errorf("%d resyncs, and loss %v", s.Resyncs, *s.EvalLoss)
	}
}

func TestDivergenceKeepsTheLastGoodCheckpoint(t *testing.T) {
	t.Parallel()
	job := toyJob(20)
	job.CheckpointEvery, job.Out = 1, t.TempDir()
	h := host(t, job)
	model := newToy(8)
	model.after = func(t *toy) {
		if t.leases.Load() > 5 {
			t.state.Gradient[0] = float32(math.Inf(1))
		}
	}
	w := h.join(worker.Config{Model: model})
	wantError(t, h.wait(), "diverged at step 6", "--lr", "checkpoint, at step 4")
	wantError(t, w.wait(), "diverged")

	job.LR /= 2
	again := host(t, job)
	again.join(worker.Config{Model: newToy(8)})
	if again.finish(); len(readMetrics(t, job.Out)) != 20 {
		t.Error("the run did not go on to its end")
	}
	again.log.await(t, "resuming .* from step 4")
}

func TestLossThatBlowsUpIsDivergence(t *testing.T) {
	t.Parallel()
	job := toyJob(1000)
	job.LR, job.Optimizer = 1e4, "sgd"
	h := host(t, job)
	h.join(worker.Config{Model: newToy(8)})
	wantError(t, h.wait(), "diverged", "loss has risen")
}

func TestCodeThatFailsEverywhereEndsTheRun(t *testing.T) {
	t.Parallel()
	job := toyJob(10)
	job.MinWorkers = 2
	h := host(t, job)
	for range 2 {
		model := newToy(8)
		model.before = func(context.Context) error { return errors.New("Traceback:\n  line 7\nKeyError: 'x'") }
		h.join(worker.Config{Model: model})
	}
	wantError(t, h.wait(), "failed on every worker", "  line 7\nKeyError")
}

func TestOtherWaysToSayHowLong(t *testing.T) {
	t.Parallel()
	run := func(change func(*coordinator.Config)) coordinator.Summary {
		job := toyJob(0)
		change(&job)
		h := host(t, job)
		h.join(worker.Config{Profile: "rpi3", Model: newToy(8)})
		return h.finish()
	}
	if s := run(func(c *coordinator.Config) { c.Epochs = 0.5 }); s.Steps != 21 {
		t.Errorf("half of 1,000 samples took %d steps of 24", s.Steps)
	}
	if s := run(func(c *coordinator.Config) { c.Epochs, c.Schedule, c.GlobalBatch = 1, "profile", 0 }); s.Steps != 5 {
		t.Errorf("1,000 samples took %d steps of 200", s.Steps)
	}
	const budget = 3 * time.Second
	s := run(func(c *coordinator.Config) { c.Duration = budget })
	if checkDuration(t, readMetrics(t, s.Out), budget); s.State != string(status.Finished) || s.EvalStep != s.Steps {
		t.Errorf("a run by duration ended as %+v", s)
	}
}

// checkDuration checks that a run's steps fill its budget, that none took most of it,
// and that the learning rate rose once and then fell to its floor.
func checkDuration(tb testing.TB, lines []rundir.Line, budget time.Duration) {
	tb.Helper()
	var total, longest, peak float64
	fallen := false
	for _, line := range lines {
		if fallen && line.LearningRate > lines[line.Step-2].LearningRate {
			tb.Errorf("the learning rate rises again at step %d", line.Step)
		}
		fallen = line.LearningRate < peak
		total, longest, peak = total+line.Seconds, max(longest, line.Seconds), max(peak, line.LearningRate)
	}
	if longest >= budget.Seconds() || math.Abs(total-budget.Seconds()) > 2*longest || !fallen {
		tb.Errorf("%d steps took %.2f s of %v, and the longest %.2f s", len(lines), total, budget, longest)
	}
}

func TestFleetBatchGivesASlowWorkerAShare(t *testing.T) {
	t.Parallel()
	job := toyJob(3)
	job.GlobalBatch, job.MinWorkers, job.EvalSamples = coordinator.Fleet, 2, 1
	h := host(t, job)
	slow := newToy(8)
	slow.pace = 300 * time.Millisecond // At the default batch of 64, the other would finish long before it.
	h.join(worker.Config{Name: "slow", Model: slow})
	h.join(worker.Config{Name: "fast", Profile: "server", Model: newToy(8)})
	s := h.finish()
	if i := slices.IndexFunc(s.Workers, func(w coordinator.WorkerSummary) bool { return w.Name == "slow" }); s.Samples <= 3*64 || s.Workers[i].Samples == 0 {
		t.Errorf("the batch is %d, and the workers did %+v", s.Samples/3, s.Workers)
	}
}
