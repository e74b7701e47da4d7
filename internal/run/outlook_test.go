package run

import (
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/swarm/swarm/internal/watch/status"
)

func TestTimeLeftIsSteadyAndEndsOnTime(t *testing.T) {
	const total = 1000.0 // seconds
	var c countdown
	random, wrongBy := rand.New(rand.NewPCG(1, 2)), 1.0
	for now := time.Duration(0); now.Seconds() < total; now += tickEvery {
		if now%time.Second == 0 { // The latest pace is off by up to a third.
			wrongBy = 1 + (random.Float64()-0.5)*2/3
		}
		before, left := c.left, total-now.Seconds()
		c.update(now, left*wrongBy, status.Training)
		if now > time.Minute && (math.Abs(c.left-left) > 0.12*left+2 || math.Abs(c.left-before) > 0.01*left+1) {
			t.Fatalf("with %.0f s left, the estimate goes from %.1f to %.1f", left, before, c.left)
		}
	}
}

func TestTimeLeftStandsStillInAPause(t *testing.T) {
	var c countdown
	c.update(0, 100, status.Training)
	if c.update(time.Hour, 100, status.Paused); c.left != 100 {
		t.Errorf("it is %v", c.left)
	}
}

func TestTwoEqualWorkersAreAboutTwiceAsQuick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, endless)
		r.join("one")
		if s := r.after(time.Minute); s.Speedup != nil {
			t.Errorf("one worker has a speedup of %+v", s.Speedup)
		}
		r.join("two")
		if s := r.after(time.Minute); s.Speedup == nil || math.Abs(s.Speedup.Times-2) > 0.1 || rowOf(s, "two").BatchInUse*rowOf(s, "two").AccumulationSteps != s.GlobalBatch/2 {
			t.Errorf("the speedup is %+v, with %+v", s.Speedup, s.Workers)
		}
	})
}
