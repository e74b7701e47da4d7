package schedule

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

// BenchmarkRound reports the scheduler's time per worker and round, which should
// not grow with the fleet beyond a logarithm.
func BenchmarkRound(b *testing.B) {
	for _, policy := range []Policy{Balanced, Profile, Even} {
		for _, trouble := range []string{"calm", "churn", "late", "small-leases", "small-batch"} {
			for _, n := range []int{10, 100, 1000, 4000} {
				b.Run(fmt.Sprintf("%s/%s/%d", policy, trouble, n), func(b *testing.B) {
					c := newCrew(policy, trouble, n)
					for b.Loop() {
						c.round()
					}
					b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/worker")
				})
			}
		}
	}
}

// A crew is the least that can drive the scheduler: each lease is answered after
// its time, and nothing is checked.
type crew struct {
	*Scheduler
	trouble string
	rng     *rand.Rand
	ids     []WorkerID
	lastID  WorkerID
	timeline
}

func newCrew(policy Policy, trouble string, n int) *crew {
	c := &crew{Scheduler: New(policy), trouble: trouble, rng: rand.New(rand.NewPCG(1, 2)), ids: make([]WorkerID, n)}
	for i := range c.ids {
		c.replace(i)
	}
	return c
}

func crewSpeed(id WorkerID) float64 { return float64(20 + id*37%100) }

func (c *crew) replace(i int) {
	c.Leave(c.ids[i])
	c.lastID++
	c.ids[i] = c.lastID
	c.Join(c.lastID, Member{Tasks: Train | Evaluate, Name: strconv.Itoa(int(c.lastID)), Batch: 8, Quota: 64, Speed: crewSpeed(c.lastID)})
	c.SetReady(c.lastID, true)
}

func (c *crew) round() {
	work := Work{Task: Train, Samples: 64 * len(c.ids), MaxLease: MaxRound}
	switch c.trouble {
	case "churn": // a fifth of the fleet
		for range len(c.ids) / 5 {
			c.after(seconds(c.rng.Float64()/2), func() { c.replace(c.rng.IntN(len(c.ids))) })
		}
	case "small-leases":
		work.MaxLease = 16
	case "small-batch":
		work.Samples = len(c.ids) / 2
	}
	c.Open(c.now, work)
	for {
		for _, a := range c.Advance(c.now) {
			switch a.Kind {
			case Finish:
				return
			case Grant:
				c.answerLater(a.Lease)
			}
		}
		c.tick(c.Alarm())
	}
}

func (c *crew) answerLater(l *Lease) {
	took := seconds((0.95 + c.rng.Float64()/10) * float64(l.Len()) / crewSpeed(l.Worker))
	if c.trouble == "late" && c.rng.IntN(3) == 0 {
		took *= 2
	}
	c.after(took+time.Millisecond, func() {
		if c.Owed(l.Worker, l.ID) != nil {
			c.Report(c.now, Report{Lease: l.ID, Samples: l.Len(), Compute: took, Norm: 1})
		}
	})
}
