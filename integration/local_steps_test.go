package integration

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

// openJob leaves the whole recipe to swarm.
func openJob(tb testing.TB, more ...string) []string {
	return append([]string{"--model", "llama-tiny", "--layers", "1", "--width", "32", "--context", "32", "--data", demoText(tb), "--eval-samples", "128"}, more...)
}

func TestOneWorkersLocalStepsAreTheSynchronousOnes(t *testing.T) {
	t.Parallel()
	for _, optimizer := range []string{"muon", "adamw", "sgd"} {
		job := openJob(t, "--steps", "30", "--global-batch", "8", "--lr", "5e-3", "--compress", "none", "--schedule", "even", "--optimizer", optimizer)
		sync, steps := local(t, job...), local(t, append(job, "--local-steps", "7")...)
		if math.Abs(*sync.EvalLoss-*steps.EvalLoss) > 1e-3 || steps.Samples != 240 || len(readMetrics(t, steps.Out)) != 30 || steps.BytesUp > sync.BytesUp/4 {
			t.Errorf("%s: synchronous rounds end as %+v at %v, and local steps as %+v at %v", optimizer, sync, *sync.EvalLoss, steps, *steps.EvalLoss)
		}
	}
}

// Under the default schedule the steps are taken ahead, and some wait through an evaluation.
func TestLocalStepsRepeatUnderAnEvenSchedule(t *testing.T) {
	t.Parallel()
	train := func(pace time.Duration) string {
		job := toyJob(20)
		job.LocalSteps, job.MinWorkers, job.Schedule = 4, 2, "even"
		h, other := host(t, job), newToy(8)
		other.pace = pace
		h.join(worker.Config{Name: "a", Model: newToy(8)})
		h.join(worker.Config{Name: "b", Model: other})
		h.finish()
		return h.Out
	}
	wantLosses(t, train(200*time.Microsecond), train(2*time.Millisecond), 0)
}

func TestHeadStartsLeaveOneWorkersStepsAsTheyWere(t *testing.T) {
	t.Parallel()
	job := openJob(t, "--steps", "48", "--global-batch", "8", "--lr", "5e-3", "--compress", "none", "--optimizer", "muon", "--eval-every", "16")
	sync, ahead := local(t, job...), local(t, append(job, "--local-steps", "8")...)
	if math.Abs(*sync.EvalLoss-*ahead.EvalLoss) > 1e-3 || ahead.Samples != sync.Samples || ahead.Resyncs > 0 {
		t.Errorf("synchronous rounds end as %+v at %v, and local steps as %+v at %v", sync, *sync.EvalLoss, ahead, *ahead.EvalLoss)
	}
}

func TestWhatACommandLeavesOpenIsChosenAndSaid(t *testing.T) {
	t.Parallel()
	losses := make(map[string]float64)
	for flags, recipe := range map[string]string{
		"":                                   "muon",
		"--lr 2e-3":                          "adamw at a peak rate of 0.002, about 150 steps of 32 samples, synchronous rounds",
		"--global-batch 16":                  "steps of 16 samples, synchronous rounds",
		"--compress lowbit":                  "adamw",
		"--schedule even --local-steps 10":   "10 local steps a round",
		"--optimizer sgd --local-steps auto": "sgd",
	} {
		out := t.TempDir()
		output := start(t, slices.Concat([]string{"local", "--out", out}, openJob(t, "--steps", "150"), strings.Fields(flags))...).succeeds()
		_, line, _ := strings.Cut(output, "the recipe is ")
		line, _, _ = strings.Cut(line, "\n")
		wantWords(t, line, recipe)
		losses[flags] = *readSummary(t, out).EvalLoss
	}
	if losses[""] > losses["--lr 2e-3"]-0.2 {
		t.Errorf("swarm's own choice is no better than AdamW: %v", losses)
	}
}

func TestSmallTextIsNotMemorised(t *testing.T) {
	t.Parallel()
	text, out := filepath.Join(t.TempDir(), "small.txt"), t.TempDir()
	putFile(t, readFile(t, demoText(t))[:12000], text)
	job := []string{"local", "--model", "llama-tiny", "--data", text}
	wantWords(t, start(t, append(job, "--out", out, "--duration", "1h")...).succeeds(), "passes over the data")
	short, long := readSummary(t, out), local(t, append(job[1:], "--epochs", "30")...)
	if short.State != "finished" || *short.EvalLoss >= *long.EvalLoss || long.Samples < 3*short.Samples {
		t.Errorf("left to itself it ends at %v after %d samples, and at %v after %d", *short.EvalLoss, short.Samples, *long.EvalLoss, long.Samples)
	}
}

func TestLocalStepsCountEachSampleOnceThroughFaults(t *testing.T) {
	t.Parallel()
	job := toyJob(60)
	job.LocalSteps, job.MinWorkers, job.Out, job.Listen, job.CheckpointEvery = 5, 3, t.TempDir(), freeAddress(t), 10
	h := host(t, job)
	leaving := make(chan struct{})
	h.join(worker.Config{Name: "steady", Model: newToy(8)})
	leaver := h.join(worker.Config{Name: "leaver", Model: &stepHook{toy: newToy(8), at: 8, do: func(ctx context.Context, _ *toy) error {
		close(leaving)
		return hang(ctx)
	}}})
	h.join(worker.Config{Name: "broken", Model: &stepHook{toy: newToy(8), at: -1, do: func(_ context.Context, t *toy) error {
		t.state.Gradient[0] = float32(math.NaN())
		return nil
	}}})
	<-leaving
	_ = leaver.stop()
	awaitStep(t, job.Out, 20)
	_ = h.stop()

	job.MinWorkers = 2 // The broken worker alone would fail the run.
	s := host(t, job).finish()
	var credited int64
	for _, w := range s.Workers {
		if credited += w.Samples; w.Name == "broken" && w.Samples > 0 {
			t.Errorf("the broken worker is credited with %d samples", w.Samples)
		}
	}
	// Untrained, the loss is 1.375; at best it is the samples' variance, 0.375.
	if s.Samples != 60*24 || credited != s.Samples || len(readMetrics(t, job.Out)) != 60 || s.Resyncs > 0 || s.Counts[status.CountNotFinite] == 0 || *s.EvalLoss > 0.5 {
		t.Errorf("the run ended as %+v, at loss %v", s, *s.EvalLoss)
	}
}

// A stepHook is a toy that calls do after its nth local step, or after each if at is -1.
type stepHook struct {
	*toy
	at, steps int
	do        func(context.Context, *toy) error
}

func (h *stepHook) Run(ctx context.Context, task engine.Task) (engine.Result, error) {
	result, err := h.toy.Run(ctx, task)
	if err != nil || task.Kind != engine.Train || task.Seed == 0 { // The warm-up has no seed.
		return result, err
	}
	if h.steps++; h.steps == h.at || h.at < 0 {
		err = h.do(ctx, h.toy)
	}
	return result, err
}

func TestWorkerWithNoRoomForLocalStepsIsToldAndStillOfUse(t *testing.T) {
	t.Parallel()
	job := toyJob(endless)
	job.LocalSteps, job.GlobalBatch = 4, 2
	h := host(t, job)
	const weights = 20000
	roomy := h.join(worker.Config{Name: "roomy", Model: newToy(weights)})
	h.awaitSamples("roomy")
	small := h.join(worker.Config{Name: "small", Model: newToy(weights), MaxMemory: 12 * weights})
	small.log.await(t, "small stands by: it has no memory for the optimizer")
	_ = roomy.stop()
	h.awaitSamples("small")
}

func TestReleasesWorkerInARunOfLocalSteps(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		r := startCoordinator(t, t.TempDir(), openJob(t, "--steps", "1000000", "--local-steps", "8", "--compress", "grid")...)
		today := r.startWorker("today")
		awaitStep(t, r.out, 16)
		w := old.start(t, r.workerArgs("old")...)
		w.output.await(t, "old stands by: its program cannot take local steps")
		today.kill()
		r.await("the old worker to take over", func(s *status.Run) bool { return row(s, "old").Samples > 0 })
		r.command("stop")
		r.succeeds()
		w.succeeds()
		if s := readSummary(t, r.out); s.Resyncs > 0 || len(readMetrics(t, r.out)) != int(s.Steps) {
			t.Errorf("the run ended as %+v", s)
		}
	})
}

func TestBothEnginesTakeTheSameLocalSteps(t *testing.T) {
	t.Parallel()
	job := openJob(t, "--steps", "24", "--global-batch", "8", "--compress", "none", "--schedule", "even", "--local-steps", "6", "--workers", "2")
	torch := local(t, append(job, "--engine", "torch", "--python", testenv.Python(t))...)
	if native := local(t, job...); math.Abs(*native.EvalLoss-*torch.EvalLoss) > 0.01 || *native.EvalLoss > 4 {
		t.Errorf("the native engine ends at %v, and PyTorch at %v", *native.EvalLoss, *torch.EvalLoss)
	}
}

func TestMuonResumesBitForBit(t *testing.T) {
	t.Parallel()
	job := llamaJob(20)
	job.Optimizer, job.CheckpointEvery, job.Out = "muon", 8, t.TempDir()
	train := func(job coordinator.Config) []byte {
		h := host(t, job)
		h.join(worker.Config{})
		h.finish()
		return readFile(t, job.Out, "model", "model.safetensors")
	}
	want := train(job)
	if err := errors.Join(os.Remove(checkpoints(t, job.Out)[2]), os.RemoveAll(filepath.Join(job.Out, "model"))); err != nil {
		t.Fatal(err)
	}
	job.Optimizer = "" // A run keeps the optimizer that it began with.
	if !bytes.Equal(train(job), want) {
		t.Error("the resumed run left another model")
	}
}
