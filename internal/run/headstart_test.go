package run

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/wire"
)

// startLocalSteps runs rounds of ten local steps, on workers whose deltas lag by those times.
func startLocalSteps(t *testing.T, steps int64, overlaps bool, lags ...time.Duration) (*rig, []*fakeWorker) {
	r := startRun(t, recipe.Goal{Steps: steps}, func(c *Config) {
		c.MinWorkers, c.EvalEvery, c.Recipe.Asked.LocalSteps, c.Recipe.Overlaps = len(lags), 30, 10, overlaps
	})
	var workers []*fakeWorker
	for i, lag := range lags {
		w := r.join(string(rune('a'+i)), func(w *peer.Worker) { w.Tasks |= schedule.StepLocally })
		w.lagBy(lag)
		workers = append(workers, w)
	}
	return r, workers
}

func TestHeadStartsHideTheLink(t *testing.T) {
	seconds := func(overlaps bool, lag time.Duration) (s float64) {
		synctest.Test(t, func(t *testing.T) {
			r, _ := startLocalSteps(t, 600, overlaps, 0, lag, lag)
			began := time.Now()
			r.finish()
			s = time.Since(began).Seconds()
		})
		return s
	}
	const lag = 300 * time.Millisecond // A round's work takes 513 ms.
	near, waiting, ahead := seconds(false, 0), seconds(false, lag), seconds(true, lag)
	if waiting < 1.3*near || ahead > 1.07*near {
		t.Errorf("with no lag the run takes %.1f s; with it %.1f s, and with head starts %.1f s", near, waiting, ahead)
	}
}

func TestWorkerThatIsStillFetchingDoesNotShapeRounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, recipe.Goal{Duration: time.Minute}, func(c *Config) { c.Recipe.Asked.GlobalBatch = recipe.AutoBatch })
		r.join("near")
		alone := r.after(20 * time.Second).GlobalBatch
		r.join("far").lagBy(20 * time.Second)
		if fetching := r.after(15 * time.Second).GlobalBatch; fetching != alone {
			t.Errorf("the batch went from %d to %d", alone, fetching)
		}
	})
}

func TestHeadStartsCountEachSampleOnceThroughFaults(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			const epoch = 1000
			rng := rand.New(rand.NewPCG(seed, 0))
			r, workers := startLocalSteps(t, 3*epoch/batch, true, 0, 100*time.Millisecond, 200*time.Millisecond)
			workers[1].spoil(func(e *peer.Answered) {
				if e.Lease%7 == int64(seed%7) {
					e.Outcome = wire.Cancelled
				}
			})
			for range seed % 5 {
				r.after(time.Duration(rng.IntN(3000)) * time.Millisecond)
				workers[rng.IntN(len(workers))].freeze(time.Duration(rng.IntN(3000)) * time.Millisecond)
			}
			r.finish()
			time.Sleep(time.Minute) // The workers hear the last of their leases.

			counts, continued := make([]int, epoch), 0
			for _, w := range workers {
				w.mu.Lock()
				for _, l := range w.leases {
					for _, number := range w.trained[l.Lease.Lease] {
						counts[number]++
						if l.Continues {
							continued++
						}
					}
				}
				w.mu.Unlock()
			}
			if slices.Min(counts) != 3 || slices.Max(counts) != 3 || continued < epoch {
				t.Errorf("seed %d: in three epochs, samples counted from %d to %d times, and %d were in leases that continued",
					seed, slices.Min(counts), slices.Max(counts), continued)
			}
		})
	}
}
