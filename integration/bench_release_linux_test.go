package integration

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
)

// A cost is what one run achieved and used.
type cost struct{ speed, coordinatorMiB, workerMiB float64 }

// BenchmarkAgainstRelease gives today's speed and peak memory over the latest release's.
func BenchmarkAgainstRelease(b *testing.B) {
	for _, c := range []struct {
		name           string
		steps, workers int
		job            func(b *testing.B, steps int) []string
	}{
		{"shakespeare/workers=1", 60, 1, shakespeareJob},
		{"shakespeare/workers=2", 60, 2, shakespeareJob},
		{"llama-medium", untimed + 3, 1, func(b *testing.B, steps int) []string { return textJob(b, "llama-medium", steps, 8) }},
		{"fashion", 600, 1, fashionJob},
		{"fine-tune", untimed + 3, 1, func(b *testing.B, steps int) []string { return fineTuneJob(b, "135M", steps, 2) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			// The run is longer than what is measured, so that its processes are still there to ask.
			job := append(c.job(b, 10*c.steps), brief...)
			now, old := today(b), releases[len(releases)-1].built(b)
			var speeds, coordinators, workers []float64
			for i := range *pairs {
				x, y := inTurn(i,
					func() cost { return measureCost(b, now, job, c.steps, c.workers) },
					func() cost { return measureCost(b, old, job, c.steps, c.workers) })
				speeds = append(speeds, x.speed/y.speed)
				coordinators = append(coordinators, x.coordinatorMiB/y.coordinatorMiB)
				workers = append(workers, x.workerMiB/y.workerMiB)
				b.Logf("today %+.4v, the release %+.4v", x, y)
			}
			report(b, "x-speed", median(speeds))
			report(b, "x-coordinator-memory", median(coordinators))
			report(b, "x-worker-memory", median(workers))
		})
	}
}

func shakespeareJob(b *testing.B, steps int) []string { return textJob(b, "llama-small", steps, 32) }

// measureCost runs the first steps of a job, and saves a checkpoint, which is part
// of a coordinator's peak. The coordinator has core 0, and the workers 1 and then 0.
func measureCost(b *testing.B, v version, job []string, steps, workers int) cost {
	on := func(core int, args ...string) *process {
		return startCommand(b, onCores(strconv.Itoa(core)).command(append([]string{v.binary}, args...)...))
	}
	out := b.TempDir()
	listen := []string{"coordinator", "--out", out, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--min-workers", strconv.Itoa(workers)}
	r := awaitCoordinator(on(0, slices.Concat(listen, job)...), out)
	var fleet []*process
	for i := range workers {
		fleet = append(fleet, on(1-i, r.workerArgs(fmt.Sprint("worker-", i))...))
	}
	awaitStep(b, out, steps)
	r.command("pause")
	r.command("checkpoint")
	c := cost{coordinatorMiB: r.peakMiB()}
	for _, w := range fleet {
		c.workerMiB = max(c.workerMiB, w.peakMiB())
	}
	r.command("stop")
	r.succeeds()
	for _, w := range fleet {
		w.kill()
	}
	c.speed = speed(readMetrics(b, out)[:steps])
	return c
}
