package schedule

import (
	"testing"
	"time"
)

func TestProfileHandsOnAFrozenWorkersSamples(t *testing.T) {
	f := newFleet(t, 1, Profile, 0)
	f.add(80)
	f.add(80)
	victim := f.add(80)
	calm := f.run(10)
	f.freeze(victim, time.Hour)
	if took := f.run(1); took > 3*calm {
		t.Errorf("that round took %v, and calm ones %v", took, calm)
	}
}

func TestPartitionIsNotTakenForTraffic(t *testing.T) {
	for _, noticed := range []bool{true, false} {
		for before := 30; before < 60; before++ { // The partition falls at each place in a reading.
			f := newFleet(t, 1, Balanced, 32)
			all := []*machine{f.add(160), f.add(160)}
			f.run(before)
			for _, m := range all {
				m.frozenUntil = f.now + 8*time.Second
			}
			if noticed {
				f.after(time.Second, f.sched.Interrupt)
			}
			f.run(60)
			for _, m := range all {
				if m.standbys > 0 {
					t.Fatalf("noticed %v, after %d rounds: a worker stood by, and was advised a batch of %d", noticed, before, m.advised)
				}
			}
		}
	}
}

func TestInterruptedLeaseIsNotMeasured(t *testing.T) {
	f := newFleet(t, 1, Balanced, 32)
	m := f.add(100)
	f.run(10)
	f.after(100*time.Millisecond, func() { m.frozenUntil = f.now + time.Minute })
	f.after(time.Second, f.sched.Interrupt)
	f.run(1)
	if speed, _ := f.sched.Speed(m.id); speed < 95 {
		t.Errorf("a worker of 100 samples/s measures %v", speed)
	}
}

func TestJoinerThatIsCatchingUpIsNotWaitedFor(t *testing.T) {
	for _, policy := range []Policy{Balanced, Profile, Even} {
		f := newFleet(t, 1, policy, 32)
		working := f.add(100)
		calm := f.run(3)
		f.sched.SetReady(f.add(100).id, false)
		working.faulty = true
		f.after(calm*3/2, func() { working.faulty = false })
		if took := f.run(1); took > time.Second {
			t.Errorf("%s: the round took %v", policy, took)
		}
	}
}

func TestReinstatedWorkerIsOnProbation(t *testing.T) {
	f := newFleet(t, 1, Balanced, 32)
	f.add(100)
	bad := f.join(&machine{speed: 100, faulty: true}, 100)
	reinstate := func() {
		bad.aside = false
		f.sched.Reinstate(bad.id)
	}
	f.run(5)
	reinstate()
	if f.run(1); !bad.aside {
		t.Error("one more refusal did not set it aside again")
	}
	reinstate()
	bad.faulty = false
	if f.run(5); bad.aside || bad.samples == 0 {
		t.Errorf("once mended it did %d samples; set aside: %v", bad.samples, bad.aside)
	}
}

func TestWorkerGetsOnlyTasksThatItNamed(t *testing.T) {
	s := New(Even)
	for id, tasks := range []Task{Train, Train | Evaluate} {
		s.Join(WorkerID(id), Member{Tasks: tasks, Batch: 4, Speed: 10})
		s.SetReady(WorkerID(id), true)
	}
	s.Open(0, Work{Task: Evaluate, Samples: 8, MaxLease: 8})
	if actions := s.Advance(0); len(actions) != 1 || actions[0].Worker != 1 || actions[0].Lease.Len() != 8 {
		t.Errorf("want all 8 samples for worker 1, got %+v", actions)
	}
}
