package integration

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/internal/store/rundir"
)

// throttle stops p whenever it has had more than its share of a core, as a CPU
// quota would. Unused time is saved up for at most one period.
func (p *process) throttle(share float64) {
	const period, tick = 40 * time.Millisecond, 4 * time.Millisecond
	go func() {
		var used time.Duration
		var credit float64 // nanoseconds
		for last := time.Now(); share < 1; time.Sleep(tick) {
			now, alive := p.processorTime()
			if !alive {
				return
			}
			credit = min(credit+share*float64(time.Since(last))-float64(now-used), share*float64(period))
			if used, last = now, time.Now(); credit < 0 {
				_ = p.Process.Signal(syscall.SIGSTOP)
				time.Sleep(time.Duration(-credit/share) + period/2)
				_ = p.Process.Signal(syscall.SIGCONT)
			}
		}
	}()
}

// A seat is a worker's core and its share of it.
type seat struct {
	core  string
	share float64
}

// seated starts a run whose coordinator is on core 0.
func seated(b *testing.B, job []string, seats ...seat) (*run, []*process) {
	out := b.TempDir()
	args := []string{"coordinator", "--out", out, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--min-workers", fmt.Sprint(len(seats))}
	r := awaitCoordinator(onCores("0").swarm(b, slices.Concat(args, job)...), out)
	var workers []*process
	for i, s := range seats {
		w := onCores(s.core).swarm(b, r.workerArgs(fmt.Sprint("worker-", i))...)
		w.throttle(s.share)
		workers = append(workers, w)
	}
	return r, workers
}

func seatedRun(b *testing.B, job []string, seats ...seat) []rundir.Line {
	r, workers := seated(b, slices.Concat(job, brief), seats...)
	r.succeeds()
	for _, w := range workers {
		w.kill()
	}
	return readMetrics(b, r.out)
}

// wholeSpeed is speed with the first steps counted: they are where a slow worker
// costs the most.
func wholeSpeed(lines []rundir.Line) float64 {
	return speed(append(make([]rundir.Line, untimed), lines...))
}

func BenchmarkSlowWorker(b *testing.B) {
	job := func(b *testing.B) []string { return textJob(b, "llama-small", 60, 32) }
	b.Run("twentieth-of-a-core", func(b *testing.B) {
		paired(b, "x-alone",
			func() float64 { return wholeSpeed(seatedRun(b, job(b), seat{"1", 1}, seat{"0", 0.05})) },
			func() float64 { return wholeSpeed(seatedRun(b, job(b), seat{"1", 1})) })
	})
	b.Run("1-Mbit-link", func(b *testing.B) {
		near, far := twoHosts(b, "1mbit")
		with := func(workers ...place) func() float64 {
			return func() float64 {
				lines, _ := across(b, near, workers, append(job(b), brief...))
				return wholeSpeed(lines)
			}
		}
		paired(b, "x-alone", with(near, far), with(near))
	})
}

// BenchmarkMixedFleet compares a fleet with the sum of its members' speeds, each
// of them measured alone. The three throttled ones share the coordinator's core.
//
// Both sides have the same global batch and leave out the same first steps. A
// member that was timed on smaller steps, or while it warmed up, would seem slower
// than it is, and flatter the fleet.
func BenchmarkMixedFleet(b *testing.B) {
	seats := []seat{{"1", 1}, {"0", 0.5}, {"0", 0.25}, {"0", 0.125}}
	speedOf := func(seats ...seat) float64 {
		var cores float64
		for _, s := range seats {
			cores += s.share
		}
		timed := max(2, int(6*cores)) // A faster side is timed for more steps.
		return speed(seatedRun(b, textJob(b, "llama-small", untimed+timed, 256), seats...))
	}
	paired(b, "of-the-sum",
		func() float64 { return speedOf(seats...) },
		func() (sum float64) {
			for _, s := range seats {
				sum += speedOf(s)
			}
			return sum
		})
}

// BenchmarkKilledWorker gives the time that a death costs, in rounds of the fleet
// that is left.
func BenchmarkKilledWorker(b *testing.B) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		b.Run(name, func(b *testing.B) {
			var costs []float64
			for range *pairs {
				r, workers := seated(b, append(textJob(b, "llama-small", 30, 32), brief...), seat{"0", 1}, seat{"1", 1})
				awaitStep(b, r.out, 15)
				time.Sleep(50 * time.Millisecond) // into the round
				workers[0].signal(signal)
				awaitStep(b, r.out, 30)
				workers[0].kill()
				r.succeeds()
				var seconds []float64
				for _, line := range readMetrics(b, r.out)[15:] {
					seconds = append(seconds, line.Seconds)
				}
				costs = append(costs, slices.Max(seconds[:3])/median(seconds[3:])-1)
			}
			report(b, "extra-rounds", median(costs))
		})
	}
}
