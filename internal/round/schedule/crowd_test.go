package schedule

import (
	"testing"
	"time"
)

// crowdedFleet has n machines of 100 samples a second, and rounds of 400.
func crowdedFleet(t *testing.T, n int, overhead, trafficCost time.Duration) *fleet {
	f := newFleet(t, 1, Balanced, 400)
	f.trafficCost = trafficCost
	for range n {
		f.join(&machine{speed: 100, overhead: overhead, jitter: 0.05}, 100)
	}
	return f
}

// With a traffic cost of 0.25 s, four machines are best: 1 s of work and 1 s of traffic costs.
func TestCrowdIsThinnedToTheBestSize(t *testing.T) {
	for _, n := range []int{4, 10, 60} {
		f := crowdedFleet(t, n, 0, 250*time.Millisecond)
		f.run(30)
		if got := f.run(1200); got > 2150*time.Millisecond {
			t.Errorf("with %d machines rounds take %v, and 2 s with four", n, got)
		}
	}
}

func TestSlowLinksOfTheirOwnAreNoCrowd(t *testing.T) {
	f := crowdedFleet(t, 20, time.Second, 0)
	f.run(60)
	if got := f.run(1200); got > 1320*time.Millisecond {
		t.Errorf("rounds take %v, and 1.2 s with everyone", got)
	}
}

func TestCrowdFollowsItsLink(t *testing.T) {
	f := crowdedFleet(t, 20, 0, 250*time.Millisecond)
	f.run(50)
	f.trafficCost = 0
	if f.run(200); f.inUse != 20 {
		t.Errorf("on a mended link, %d of 20 are in use", f.inUse)
	}
	f.trafficCost = 250 * time.Millisecond
	if f.run(50); f.inUse > 6 {
		t.Errorf("on a link that is crowded again, %d are in use", f.inUse)
	}
}

func TestReservesOfACrowdAreCalledAFewAtATime(t *testing.T) {
	f := crowdedFleet(t, 40, 0, 250*time.Millisecond)
	f.run(50)
	for id := range f.lastID {
		if m := f.machines[id+1]; !m.resting {
			f.kill(m)
		}
	}
	if took := f.run(1); took > 6*time.Second || f.inUse > 4 {
		t.Errorf("a round of 4 s of work took %v, and woke %d", took, f.inUse)
	}
	f.run(50)
	if got := f.run(50); got > 2200*time.Millisecond {
		t.Errorf("later rounds take %v, and 2 s at best", got)
	}
}

func TestCrowdedOutWorkerIsMeasuredAgain(t *testing.T) {
	f := crowdedFleet(t, 4, 0, 250*time.Millisecond)
	busy := f.join(&machine{speed: 20}, 20)
	f.run(50)
	if busy.standbys == 0 {
		t.Fatal("a machine that saves less than its traffic cost was never stood by")
	}
	busy.speed = 4000
	f.run(300)
	if got := f.run(50); got > 500*time.Millisecond {
		t.Errorf("rounds take %v, and 0.35 s on that machine alone", got)
	}
}
