package integration

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// These benchmarks measure training time to a held-out loss, with default settings and
// --duration. Each figure is the median over as many seeds as -pairs.

func timedJob(b *testing.B, seconds float64, seed int) []string {
	return []string{"--model", "llama-small", "--data", testenv.Text(b), "--duration", fmt.Sprintf("%.1fs", seconds), "--seed", strconv.Itoa(seed), "--eval-every", "1000000"}
}

// timeToLoss finds the --duration whose run ends at a loss. A run's schedule depends on its
// length, so each length is a run of its own. It starts from a guess, and interpolates
// between two runs that end on either side. It also returns the one that reached the loss.
func timeToLoss(b *testing.B, loss, guess float64, train func(seconds float64) coordinator.Summary) (float64, coordinator.Summary) {
	const perDoubling, tries = 0.12, 5 // about how far the loss falls in twice the time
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

// takeTurns lets each of up to eight processes run for 10 ms in every 80, until done is closed.
func takeTurns(processes []*process, done <-chan struct{}) {
	const turns, turn = 8, 10 * time.Millisecond
	send := func(s syscall.Signal, processes ...*process) {
		for _, p := range processes {
			_ = p.Process.Signal(s)
		}
	}
	send(syscall.SIGSTOP, processes...)
	defer send(syscall.SIGCONT, processes...)
	for i, ticks := 0, time.Tick(turn); ; i = (i + 1) % turns {
		running := processes[min(i, len(processes)):min(i+1, len(processes))]
		send(syscall.SIGCONT, running...)
		select {
		case <-ticks:
		case <-done:
			return
		}
		send(syscall.SIGSTOP, running...)
	}
}

// onPis trains with n workers that share a core by turns, and one link.
func onPis(b *testing.B, near, far place, n int, job []string) coordinator.Summary {
	out := b.TempDir()
	r := awaitCoordinator(near.swarm(b, slices.Concat([]string{"coordinator", "--out", out, "--min-workers", strconv.Itoa(n)}, job)...), out)
	var workers []*process
	for i := range n {
		workers = append(workers, far.swarm(b, r.workerArgs(fmt.Sprint("pi-", i))...))
	}
	takeTurns(workers, r.done)
	r.succeeds()
	for _, w := range workers {
		w.kill()
	}
	return readSummary(b, out)
}

func BenchmarkEightPis(b *testing.B) {
	const alone = 160 // seconds
	near, far := twoHosts(b, "20mbit")
	var ratios, leastShares []float64
	for seed := range *pairs {
		one := onPis(b, near, far, 1, timedJob(b, alone, seed))
		b.Logf("one worker: loss %.4f after %d steps and %d samples", *one.EvalLoss, one.Steps, one.Samples)
		eight, s := timeToLoss(b, *one.EvalLoss, alone/2.5, func(seconds float64) coordinator.Summary {
			return onPis(b, near, far, 8, timedJob(b, seconds, seed))
		})
		least := slices.MinFunc(s.Workers, func(x, y coordinator.WorkerSummary) int { return int(x.Samples - y.Samples) })
		ratios, leastShares = append(ratios, one.TrainSeconds/eight), append(leastShares, float64(least.Samples)/float64(s.Samples))
	}
	b.Logf("ratios: %.3g", ratios)
	report(b, "x-sooner-than-one", median(ratios))
	report(b, "least-share", median(leastShares))
}
