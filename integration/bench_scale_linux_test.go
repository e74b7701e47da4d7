package integration

import (
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
	"github.com/swarm/swarm/worker"
)

// BenchmarkCrowd gives the coordinator's processor time and memory as the Fashion
// job's fleet grows, under --schedule profile with exact gradients. It then kills
// the coordinator, and times the fleet's return.
func BenchmarkCrowd(b *testing.B) {
	process := func(r *run, name string) { r.startWorker(name, "--profile", "server", "--batch-size", "32") }
	// A light worker is a whole one with a link of its own, in this process.
	light := func(r *run, name string) {
		startWorker(r.tb, worker.Config{Coordinator: r.address, Token: r.token, Name: name, Profile: "server", BatchSize: 32, Gossip: "off"})
	}
	var alone float64
	for _, c := range []struct {
		kind    string
		workers int
		join    func(*run, string)
	}{
		{"processes", 1, process}, {"processes", 20, process}, {"processes", 200, process}, {"light", 200, light}, {"light", 1000, light},
	} {
		b.Run(fmt.Sprint(c.kind, "=", c.workers), func(b *testing.B) {
			n, steps := c.workers, max(3, 300/c.workers)
			job := []string{
				"--data", testenv.Fashion(b), "--steps", "100000", "--schedule", "profile", "--compress", "none", "--eval-every", "100000",
				"--min-workers", fmt.Sprint(n), "--listen", freeAddress(b),
			}
			r := startCoordinator(b, b.TempDir(), job...)
			for i := range n {
				c.join(r, fmt.Sprint("worker-", i))
			}
			awaitStep(b, r.out, 1)
			first := stepsDone(r.out)
			began, _ := r.processorTime()
			awaitStep(b, r.out, first+steps)
			ended, _ := r.processorTime()
			report(b, "ms/worker/round", (ended-began).Seconds()*1000/float64((stepsDone(r.out)-first)*n))
			report(b, "MiB", r.peakMiB())
			if n == 1 {
				alone = r.peakMiB()
			} else if alone > 0 {
				report(b, "MiB/worker", (r.peakMiB()-alone)/float64(n-1))
			}

			r.command("checkpoint")
			r.kill()
			r = startCoordinator(b, r.out, job...)
			back, resumed := time.Now(), stepsDone(r.out)
			r.await("the fleet's return", func(s *status.Run) bool { return s.Count(status.Working) == n })
			report(b, "s-to-return", time.Since(back).Seconds())
			awaitStep(b, r.out, resumed+2)
			s := r.await("a status", func(*status.Run) bool { return true })
			if len(s.Workers) != n || len(s.Counts) > 0 || slices.ContainsFunc(s.Workers, func(w status.Worker) bool { return w.Samples == 0 }) {
				b.Errorf("%d workers, not all of which may have worked; counts are %v", len(s.Workers), s.Counts)
			}
		})
	}
}

// BenchmarkLegacyFleet gives the coordinator's peak memory and time per round while
// light version 1 workers all upload the Fashion job's exact gradient at once.
func BenchmarkLegacyFleet(b *testing.B) {
	for _, n := range []int{2, 32, 1000} {
		b.Run(fmt.Sprint("workers=", n), func(b *testing.B) {
			const steps = 3
			r := startCoordinator(b, b.TempDir(), "--data", testenv.Fashion(b), "--steps", "1000", "--schedule", "profile", "--insecure",
				"--min-workers", fmt.Sprint(n), "--max-staleness", "1000", "--eval-every", "1000")
			var crowd []*legacyWorker
			for i := range n {
				w := joinLegacy(b, r.address, fmt.Sprint("light-", i), 1)
				w.weights, crowd = nil, append(crowd, w)
			}
			gradients := crowd[0].gradients(compress.None, 1e-3)
			began := time.Now()
			for range steps {
				var uploads sync.WaitGroup
				for _, w := range crowd {
					uploads.Go(func() {
						w.send(gradients)
						w.expect(wire.Empty(wire.TypeGradientsAck))
					})
				}
				uploads.Wait()
			}
			awaitStep(b, r.out, steps)
			report(b, "ms/worker/round", time.Since(began).Seconds()*1000/steps/float64(n))
			report(b, "MiB", r.peakMiB())
		})
	}
}

// BenchmarkLargeModel gives the coordinator's peak memory over the size of the
// weights, through a late join, a checkpoint and the model's export.
func BenchmarkLargeModel(b *testing.B) {
	llama := func(b *testing.B) []string {
		return []string{"--data", testenv.Text(b), "--model", "llama-small", "--layers", "34", "--width", "576", "--heads", "9", "--context", "16"}
	}
	for _, c := range []struct {
		name, codec string
		job         func(*testing.B) []string
	}{
		{"135M", "none", llama},
		{"135M", "lowbit", llama},
		{"one-huge-tensor", "none", func(b *testing.B) []string {
			const inputs = 784
			return []string{"--data", testenv.Fashion(b), "--layers", "1", "--width", fmt.Sprint(wire.MaxPayload/4/inputs + 1000)}
		}},
	} {
		b.Run(c.name+"/"+c.codec, func(b *testing.B) {
			r := startCoordinator(b, b.TempDir(), append(c.job(b), "--compress", c.codec, "--schedule", "even",
				"--steps", "1000", "--global-batch", "4", "--lr", "1e-3", "--eval-every", "1000", "--eval-samples", "4")...)
			r.startWorker("first")
			awaitStep(b, r.out, 1)
			r.startWorker("late")
			r.await("the late worker to work", func(s *status.Run) bool { return row(s, "late").Samples >= 4 })
			r.command("stop")
			r.succeeds()

			s, lines := readSummary(b, r.out), readMetrics(b, r.out)
			if len(s.Counts) > 0 {
				b.Errorf("counts are %v", s.Counts)
			}
			peak := r.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
			report(b, "M-parameters", float64(s.Parameters)/1e6)
			report(b, "x-weights", float64(peak)/float64(4*s.Parameters))
			report(b, "s/step", lines[len(lines)-1].Seconds)
		})
	}
}
