package coordinator

import (
	"testing"
	"time"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/spool"
)

func TestMeterIsNotFooledByBurstsAndFollowsChange(t *testing.T) {
	var m meter
	now := time.Second
	steady := func(bytes int64, took time.Duration, lowest, highest float64) {
		t.Helper()
		for range 16 {
			m.observe(now, bytes, took)
		}
		if m.rate < lowest || m.rate > highest {
			t.Errorf("after %d bytes in %v the rate is %g", bytes, took, m.rate)
		}
	}
	steady(2.5e6, time.Second, 2.4e6, 2.6e6)
	steady(80e3, time.Millisecond, 2.4e6, 2.6e6)   // within a router's burst
	steady(100, 5*time.Millisecond, 2.4e6, 2.6e6)  // all latency
	steady(80e3, 400*time.Millisecond, 19e4, 21e4) // it has faded
	now += time.Hour
	steady(80e3, time.Millisecond, 70e6, 90e6) // and has been plugged in

	steady(500e3, 10*time.Millisecond, 49e6, 51e6) // a bad moment
	steady(20e3, 3*time.Millisecond, 49e6, 51e6)
	now += time.Minute
	steady(20e3, 3*time.Millisecond, 100e6, 200e6) // is not held against it for good
}

func TestDeltaLog(t *testing.T) {
	pool := spool.NewPool(t.TempDir(), 1<<20)
	var log deltaLog
	add := func(step int64, exact bool, size int) {
		d := newDelta(step, exact, pool)
		_, _ = d.Write(make([]byte, size))
		d.close(0, uint64(step))
		log.add(d)
		log.trim(100)
	}
	wantSince := func(step int64, want int) {
		t.Helper()
		if got := len(log.since(step)); got != want {
			t.Errorf("%d deltas lead on from step %d, want %d", got, step, want)
		}
	}
	add(5, true, 100)
	add(6, false, 40)
	add(7, false, 40)
	wantSince(6, 1)
	wantSince(1, 3) // the exact one stands for those before it
	wantSince(noReplica, 0)
	add(8, false, 40)
	wantSince(6, 2)
	wantSince(5, 0) // the log is over budget without them
}

func TestHistoryStaysBounded(t *testing.T) {
	var h history
	for step := int64(1); step <= 100_000; step++ {
		h.replay(rundir.Line{Step: step, Loss: 2, Samples: 8, Seconds: 0.5, EvalLoss: new(1.0)})
	}
	last := h.curve[len(h.curve)-1]
	if len(h.curve) > maxPoints || len(h.evaluations) > maxPoints || last.Step < 99_800 || last.SamplesPerSecond != 16 || h.lastEvaluation().Step != 100_000 {
		t.Errorf("%d points ending in %+v, and %d evaluations", len(h.curve), last, len(h.evaluations))
	}
}
