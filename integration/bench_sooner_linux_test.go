package integration

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// These benchmarks measure training time to a held-out loss, with default settings and
// --duration. Each figure is the median over as many seeds as -pairs.

// timedJob is of llama-small, unless more flags name another model.
func timedJob(b *testing.B, seconds float64, seed int, more ...string) []string {
	job := []string{"--model", "llama-small", "--data", testenv.Text(b), "--duration", fmt.Sprintf("%.1fs", seconds), "--seed", strconv.Itoa(seed), "--eval-every", "1000000"}
	return append(job, more...)
}

// perDoubling is about how far a short run's loss falls in twice the time.
const perDoubling = 0.15

// timeToLoss finds the --duration whose run ends at a loss. A run's schedule depends on its
// length, so each length is a run of its own. It starts from a guess, and interpolates
// between two runs that end on either side. It also returns the one that reached the loss.
func timeToLoss(b *testing.B, loss, guess float64, train func(seconds float64) coordinator.Summary) (float64, coordinator.Summary) {
	const tries = 5
	var above, below coordinator.Summary
	for range tries {
		s := train(guess)
		b.Logf("%.1f s: loss %.4f after %d steps and %d samples, with %d MB sent", s.TrainSeconds, *s.EvalLoss, s.Steps, s.Samples, (s.BytesUp+s.BytesDown)/1e6)
		gap := *s.EvalLoss - loss
		if gap > 0 {
			above = s
		} else {
			below = s
		}
		if above.EvalLoss != nil && below.EvalLoss != nil {
			share := (*above.EvalLoss - loss) / (*above.EvalLoss - *below.EvalLoss)
			return above.TrainSeconds * math.Pow(below.TrainSeconds/above.TrainSeconds, share), below
		}
		guess *= math.Exp2(gap/perDoubling + math.Copysign(0.2, gap))
	}
	b.Fatalf("no run ended on the other side of loss %.4f", loss)
	return 0, below
}

func totalSeconds(lines []rundir.Line) (seconds float64) {
	for _, line := range lines {
		seconds += line.Seconds
	}
	return seconds
}

// pyTorchJob returns the time and the held-out loss of the Shakespeare job in PyTorch, on one core.
func pyTorchJob(b *testing.B) (seconds, loss float64) {
	lines := onCores("1").peer(b, append(textJob(b, "llama-small", 750, 32), "--evaluate")...).steps()
	seconds, loss = totalSeconds(lines), *lines[len(lines)-1].EvalLoss
	b.Logf("PyTorch: loss %.4f after %.1f s", loss, seconds)
	return seconds, loss
}

func BenchmarkSoonerThanPyTorch(b *testing.B) {
	theirs, loss := pyTorchJob(b)
	b.Run("one-core", func(b *testing.B) {
		var shares []float64
		for seed := range *pairs {
			ours, _ := timeToLoss(b, loss, theirs/5, func(seconds float64) coordinator.Summary {
				out := b.TempDir()
				onCores("1").swarm(b, append([]string{"local", "--out", out}, timedJob(b, seconds, seed)...)...).succeeds()
				return readSummary(b, out)
			})
			shares = append(shares, ours/theirs)
		}
		b.Logf("shares of PyTorch's time: %.3f", shares)
		report(b, "of-PyTorch's-time", median(shares))
	})

	b.Run("PyTorch-with-Muon", func(b *testing.B) {
		const batch = 16
		pace := theirs / 750 * batch / 32 // A first guess, which sets only the number of steps.
		muon, _ := timeToLoss(b, loss, 400*pace, func(seconds float64) coordinator.Summary {
			steps := int(seconds / pace)
			lines := onCores("1").peer(b, append(textJob(b, "llama-small", steps, batch), "--evaluate", "--muon", "--lr", "7.5e-3")...).steps()
			return coordinator.Summary{Steps: int64(steps), TrainSeconds: totalSeconds(lines), EvalLoss: lines[len(lines)-1].EvalLoss}
		})
		report(b, "of-AdamW's-time", muon/theirs)
	})

	// DDP trains the model that one process does, so a few steps give its time to that loss.
	// PowerSGD is left out, since it does not reach that loss in the job's steps.
	b.Run("two-hosts", func(b *testing.B) {
		near, far := twoHosts(b, "20mbit")
		step := func(more ...string) float64 {
			return 32 / speed(ddp(b, near, far, append(textJob(b, "llama-small", untimed+3, 32), more...)...))
		}
		best := 750 * min(step(), step("--fp16"))
		var ratios, shares []float64
		for seed := range *pairs {
			ours, s := timeToLoss(b, loss, theirs/5, func(seconds float64) coordinator.Summary {
				_, s := across(b, near, []place{near, far}, timedJob(b, seconds, seed))
				return s
			})
			ratios, shares = append(ratios, best/ours), append(shares, farShare(s))
		}
		b.Logf("DDP takes %.0f s; ratios: %.3g", best, ratios)
		report(b, "x-sooner-than-DDP", median(ratios))
		report(b, "far-share", median(shares))
	})
}

// BenchmarkAddedWorker gives how many times as long a run takes to reach a lone worker's
// loss, once a worker that is of little use has joined it.
func BenchmarkAddedWorker(b *testing.B) {
	const seconds = 20
	near, far := twoHosts(b, "1mbit")
	train := func(seconds float64, seed int, join func(*run) *process, after time.Duration) coordinator.Summary {
		out := b.TempDir()
		r := awaitCoordinator(near.swarm(b, append([]string{"coordinator", "--out", out}, timedJob(b, seconds, seed)...)...), out)
		defer near.swarm(b, r.workerArgs("fast")...).kill()
		if join != nil {
			time.Sleep(after)
			defer join(r).kill()
		}
		r.succeeds()
		return readSummary(b, out)
	}
	slowLink := func(r *run) *process { return far.swarm(b, r.workerArgs("far")...) }
	slowCore := func(r *run) *process {
		w := append(slices.Clip(near), onCores("1")...).swarm(b, r.workerArgs("slow")...)
		w.throttle(0.05)
		return w
	}
	var alone []float64
	for seed := range *pairs {
		s := train(seconds, seed, nil, 0)
		b.Logf("alone: loss %.4f after %d steps and %d samples", *s.EvalLoss, s.Steps, s.Samples)
		alone = append(alone, *s.EvalLoss)
	}
	for _, c := range []struct {
		name  string
		join  func(*run) *process
		after time.Duration
	}{{"twentieth-of-a-core", slowCore, 0}, {"1-Mbit-link", slowLink, 0}, {"twentieth-of-a-core-late", slowCore, 5 * time.Second}} {
		var ratios []float64
		for seed, loss := range alone {
			s := train(seconds, seed, c.join, c.after)
			b.Logf("%s: loss %.4f after %d steps and %d samples", c.name, *s.EvalLoss, s.Steps, s.Samples)
			ratios = append(ratios, s.TrainSeconds/seconds*math.Exp2((*s.EvalLoss-loss)/perDoubling))
		}
		b.Logf("%s: ratios: %.3f", c.name, ratios)
		report(b, "x-as-long-with-"+c.name, median(ratios))
	}
}
