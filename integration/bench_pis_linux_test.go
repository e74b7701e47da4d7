package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// In these benchmarks a Pi is a worker that has one core for 10 ms in every 80.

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

// BenchmarkEightPis sets eight Pis on one link against one. That one is a whole core with no
// link, for an eighth of the time. A real eighth would find its core cold, and flatter the eight.
func BenchmarkEightPis(b *testing.B) {
	near, far := twoHosts(b, "20mbit")
	race := func(b *testing.B, alone, guess float64, job ...string) {
		var ratios, leastShares []float64
		for seed := range *pairs {
			r, _ := seated(b, timedJob(b, alone/8, seed, job...), seat{"1", 1})
			r.succeeds()
			one := readSummary(b, r.out)
			b.Logf("one worker: loss %.4f after %d steps and %d samples", *one.EvalLoss, one.Steps, one.Samples)
			eight, s := timeToLoss(b, *one.EvalLoss, alone/guess, func(seconds float64) coordinator.Summary {
				return onPis(b, near, far, 8, timedJob(b, seconds, seed, job...))
			})
			least := slices.MinFunc(s.Workers, func(x, y coordinator.WorkerSummary) int { return int(x.Samples - y.Samples) })
			ratios, leastShares = append(ratios, 8*one.TrainSeconds/eight), append(leastShares, float64(least.Samples)/float64(s.Samples))
		}
		b.Logf("ratios: %.3g", ratios)
		report(b, "x-sooner-than-one", median(ratios))
		report(b, "least-share", median(leastShares))
	}
	b.Run("llama-small", func(b *testing.B) { race(b, 160, 2.5) })
	b.Run("llama-medium", func(b *testing.B) { race(b, 320, 1, "--model", "llama-medium", "--eval-samples", "64") })
	b.Run("LoRA", func(b *testing.B) {
		base := local(b, "--model", "llama-medium", "--data", demoText(b), "--steps", "60", "--global-batch", "4", "--eval-samples", "1")
		race(b, 480, 6, "--model", filepath.Join(base.Out, "model"), "--lora-rank", "8", "--eval-samples", "64")
	})
}

// BenchmarkBytesToLoss compares all the bytes on eight workers' links. Exact AdamW takes the
// Shakespeare job, and eight Pis with default flags reach its loss.
func BenchmarkBytesToLoss(b *testing.B) {
	near, far := twoHosts(b, "20mbit")
	exact := local(b, append(textJob(b, "llama-small", 750, 32), "--workers", "8", "--compress", "none", "--schedule", "even", "--eval-every", "1000000")...)
	b.Logf("exact: loss %.4f, with %d MB sent", *exact.EvalLoss, (exact.BytesUp+exact.BytesDown)/1e6)
	var ratios []float64
	for seed := range *pairs {
		_, s := timeToLoss(b, *exact.EvalLoss, 115, func(seconds float64) coordinator.Summary {
			return onPis(b, near, far, 8, timedJob(b, seconds, seed))
		})
		ratios = append(ratios, float64(exact.BytesUp+exact.BytesDown)/float64(s.BytesUp+s.BytesDown))
	}
	report(b, "x-fewer-bytes", median(ratios))
}

// BenchmarkMorePis trains for a minute with one, two, four and eight. With SWARM_BENCH_PLOT
// set to a file's name, it draws their curves there.
func BenchmarkMorePis(b *testing.B) {
	near, far := twoHosts(b, "20mbit")
	var names []string
	var curves [][]rundir.Line
	for _, n := range []int{1, 2, 4, 8} {
		s := onPis(b, near, far, n, timedJob(b, 60, 0))
		report(b, fmt.Sprint("loss-with-", n), *s.EvalLoss)
		names, curves = append(names, fmt.Sprintf("%d: held-out %.2f", n, *s.EvalLoss)), append(curves, readMetrics(b, s.Out))
	}
	if path := os.Getenv("SWARM_BENCH_PLOT"); path != "" {
		if err := os.WriteFile(path, []byte(plotLosses("seconds, by the number of slow workers on one 20 Mbit/s link", names, curves...)), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkPlan gives swarm plan's training time over the real run's, for a job of fixed work.
func BenchmarkPlan(b *testing.B) {
	near, far := twoHosts(b, "20mbit")
	for _, c := range []struct {
		name, epochs, fleet string
		train               func(job []string) coordinator.Summary
	}{
		{"one-core", "0.2", "", func(job []string) coordinator.Summary {
			out := b.TempDir()
			onCores("1").swarm(b, append([]string{"local", "--out", out}, job...)...).succeeds()
			return readSummary(b, out)
		}},
		{"two-hosts", "0.4", "--link 20mbit --profiles this:link=local,this", func(job []string) coordinator.Summary {
			_, s := across(b, near, []place{near, far}, job)
			return s
		}},
		{"eight-Pis", "0.4", "--link 20mbit --profiles 8xthis:cores=1/8", func(job []string) coordinator.Summary { return onPis(b, near, far, 8, job) }},
	} {
		job := []string{"--model", "llama-small", "--data", testenv.Text(b), "--epochs", c.epochs}
		b.Run(c.name, func(b *testing.B) {
			var ratios []float64
			for range *pairs {
				output := onCores("1").swarm(b, slices.Concat([]string{"plan", "--json"}, job, strings.Fields(c.fleet))...).succeeds()
				var plan struct {
					TrainSeconds float64 `json:"train_seconds"`
				}
				if err := json.Unmarshal([]byte(output[strings.Index(output, "{"):]), &plan); err != nil {
					b.Fatal(err)
				}
				ratios = append(ratios, plan.TrainSeconds/c.train(job).TrainSeconds)
			}
			b.Logf("ratios: %.2f", ratios)
			report(b, "of-the-real-time", median(ratios))
		})
	}
}
