package schedule

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

// The fleet checks at every action that each sample counts once and that no
// stale or faulty result commits; run fails if the rounds do not end.
func TestChaos(t *testing.T) {
	runs := 4000
	if testing.Short() {
		runs = 300
	}
	for seed := range uint64(runs) {
		f := newFleet(seeded{t, seed}, seed, []Policy{Balanced, Balanced, Profile, Even}[seed%4], 0)
		rng := f.rng
		f.batch, f.minBatch = 2+rng.IntN(60), 1+rng.IntN(2)
		f.sched.SetMinBatch(f.minBatch)
		join := func() *machine {
			m := &machine{speed: 200 / float64(1+rng.IntN(30)), jitter: rng.Float64() * 0.9, overhead: time.Duration(rng.IntN(200)) * time.Millisecond}
			return f.join(m, m.speed*(0.1+3*rng.Float64()))
		}
		pick := func() *machine {
			for {
				if m := f.machines[f.lastID-WorkerID(rng.IntN(len(f.machines)))]; m != nil && !m.gone {
					return m
				}
			}
		}
		sound := func() (n int) {
			for _, m := range f.machines {
				if !m.gone && !m.faulty && m.norm == 1 {
					n++
				}
			}
			return n
		}
		for range 1 + rng.IntN(6) {
			join()
		}
		if seed%5 == 0 {
			f.trafficCost = time.Duration(rng.IntN(100)) * time.Millisecond
		}
		if seed%301 == 0 { // enough for passes to be rationed
			for range 3 * passesPerRound {
				join()
			}
			f.batch *= 20
		}
		for range 25 {
			f.after(time.Duration(rng.IntN(15000))*time.Millisecond, func() {
				switch rng.IntN(8) {
				case 0, 1:
					join()
				case 2, 3:
					if m := pick(); sound() > 1 || m.faulty {
						f.kill(m)
					}
				case 4:
					f.freeze(pick(), time.Duration(rng.IntN(9000))*time.Millisecond)
				case 5:
					if m := pick(); !f.sched.anyWorker(func(w *worker) bool { return !f.machines[w.id].gone && f.machines[w.id].faulty }) {
						f.freeze(m, 25*time.Second)
					}
				case 6:
					pick().speed *= 0.2 + 2*rng.Float64()
				case 7:
					if rng.IntN(2) == 0 {
						f.restart()
					} else if !f.sched.anyWorker(func(w *worker) bool { return !f.machines[w.id].gone && f.machines[w.id].frozenUntil > f.now }) {
						join().faulty = true
					}
				}
			})
		}
		if f.run(30); f.failed {
			t.Fatalf("seed %d: the run failed though a sound worker lived", seed)
		}
	}
}

type seeded struct {
	testing.TB
	seed uint64
}

func (s seeded) Fatalf(format string, args ...any) {
	s.TB.Fatalf("seed "+strconv.FormatUint(s.seed, 10)+": "+format, args...)
}

func TestDivideIsExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		bids := make([]bid, 1+rng.IntN(12))
		for i := range bids {
			bids[i].cost = cost{overhead: float64(rng.IntN(3)) / 10, perSample: 1 / float64(1+rng.IntN(4)), spread: float64(rng.IntN(3))}
		}
		minBatch := 1 + rng.IntN(3)
		samples, sum := minBatch+rng.IntN(50), 0
		if rng.IntN(3) == 0 { // links take most of the round
			for i := range bids {
				bids[i].cost.overhead += 100
			}
		}
		divide(bids, samples, minBatch)
		for _, b := range bids {
			if sum += b.share; b.share != 0 && b.share < minBatch {
				t.Fatalf("share %d is under the minimum %d", b.share, minBatch)
			}
		}
		if sum != samples {
			t.Fatalf("shares add up to %d, want %d", sum, samples)
		}
	}
}

func TestMixedFleetReachesTheSumOfItsSpeeds(t *testing.T) {
	f := newFleet(t, 1, Balanced, 256)
	for _, speed := range []float64{160, 80, 40, 20} {
		f.join(&machine{speed: speed, overhead: 10 * time.Millisecond, jitter: 0.03}, 100) // all guessed alike
	}
	f.run(5)
	if got := 256 / f.run(50).Seconds() / 300; got < 0.93 {
		t.Errorf("the fleet reached %.2f of its summed speed", got)
	}
}

func TestSlowWorkerCostsLittle(t *testing.T) {
	alone := newFleet(t, 1, Balanced, 32)
	alone.add(180)
	want := alone.run(300)
	for name, slow := range map[string]*machine{
		"slow core": {speed: 9, overhead: 100 * time.Millisecond, jitter: 0.5},
		"slow link": {speed: 180, overhead: 1400 * time.Millisecond},
	} {
		f := newFleet(t, 1, Balanced, 32)
		f.add(180)
		f.join(slow, 180)
		f.sched.SetOverhead(slow.id, 0) // nothing warns of it
		if got := f.run(300); float64(got) > 1.02*float64(want) || slow.standbys == 0 {
			t.Errorf("%s: rounds take %v, against %v alone; it stood by %d times", name, got, want, slow.standbys)
		}
	}
}

func TestLostWorkerCostsUnderTwoRounds(t *testing.T) {
	for _, fault := range []string{"killed", "frozen"} {
		f := newFleet(t, 1, Balanced, 64)
		f.add(100)
		f.add(100)
		victim := f.add(100)
		f.run(10)
		f.after(200*time.Millisecond, func() {
			if fault == "killed" {
				f.kill(victim)
			} else {
				f.freeze(victim, time.Hour)
			}
		})
		if hit, after := f.run(1), f.run(10); hit > 2*after {
			t.Errorf("%s: that round took %v, and later ones %v", fault, hit, after)
		}
	}
}

func TestSharesFollowAChangeOfSpeed(t *testing.T) {
	f := newFleet(t, 1, Balanced, 100)
	f.add(100)
	pi := f.add(100)
	for _, speed := range []float64{25, 0.2, 100} {
		pi.speed = speed
		f.run(500)
		before := pi.samples
		f.run(10)
		if got, want := float64(pi.samples-before)/10, 100*speed/(100+speed); got < want-2 || got > want+2 {
			t.Errorf("at speed %v its share is %.1f, want %.1f", speed, got, want)
		}
	}
}

func TestStandbyTakesOverAtOnce(t *testing.T) {
	f := newFleet(t, 1, Balanced, 32)
	fast, slow := f.add(1000), f.add(4)
	f.run(3000)
	if slow.samples > 0 || slow.standbys == 0 {
		t.Fatalf("the slow worker did %d samples and stood by %d times", slow.samples, slow.standbys)
	}
	f.kill(fast)
	if took := f.run(1); took > 9*time.Second {
		t.Errorf("a round of 8 s of work took %v", took)
	}
}

func TestProfileGivesExactQuotasAndWaits(t *testing.T) {
	f := newFleet(t, 1, Profile, 0)
	fast, slow := f.add(100), f.add(100)
	slow.speed = 0.5
	f.run(5)
	if fast.samples != 40 || slow.samples != 40 {
		t.Errorf("samples are %d and %d, want 40 each", fast.samples, slow.samples)
	}
}

func TestEvenCommitsTheSamePartsInOrder(t *testing.T) {
	f := newFleet(t, 1, Even, 32)
	f.add(10)
	victim := f.add(100)
	f.add(1000)
	f.after(time.Millisecond, func() { f.kill(victim) })
	f.run(1)
	if want := []Range{{0, 11}, {11, 22}, {22, 32}}; !slices.Equal(f.commits, want) {
		t.Errorf("commits are %v, want %v", f.commits, want)
	}
}

func TestBadWorkerIsSetAside(t *testing.T) {
	for name, bad := range map[string]*machine{"huge": {speed: 200, norm: 1e3}, "faulty": {speed: 200, faulty: true}} {
		f := newFleet(t, 1, Balanced, 32)
		good := f.add(100)
		f.join(bad, 200) // its result is the first of the first round
		f.run(10)
		if bad.samples > 0 || !bad.aside || good.aside || f.failed {
			t.Errorf("%s: committed %d samples, set aside %v; the good one set aside %v", name, bad.samples, bad.aside, good.aside)
		}
	}
}

func TestGradientsThatAllJumpAreKept(t *testing.T) {
	f := newFleet(t, 1, Balanced, 32)
	a, b := f.add(100), f.add(100)
	calm := f.run(10)
	a.norm, b.norm = 1e6, 1e6
	if got := f.run(5); got > calm*11/10 || a.aside || b.aside {
		t.Errorf("rounds take %v, against %v before", got, calm)
	}
}

func TestSecondOpinionClearsUnusualSamples(t *testing.T) {
	f := newFleet(t, 1, Balanced, 30)
	all := []*machine{f.add(100), f.add(100), f.add(100)}
	f.run(5)
	for range 5 {
		all[0].norm = 1e4
		f.after(110*time.Millisecond, func() { all[1].norm, all[2].norm = 1e4, 1e4 }) // after their own ranges
		f.run(1)
		all[0].norm, all[1].norm, all[2].norm = 1, 1, 1
		f.run(100)
	}
	if strikes := f.sched.byID[all[0].id].strikes; strikes != 0 {
		t.Errorf("a worker has %v strikes for gradients that others confirmed", strikes)
	}
}

func TestRoundThatFailsEverywhereEndsTheRun(t *testing.T) {
	f := newFleet(t, 1, Balanced, 32)
	a, b := f.add(100), f.add(50)
	f.run(3)
	a.faulty, b.faulty = true, true
	if f.run(1); !f.failed || a.aside || b.aside {
		t.Errorf("failed: %v; set aside: %v, %v", f.failed, a.aside, b.aside)
	}
}

func TestFleetBatchUsesEveryone(t *testing.T) {
	f := newFleet(t, 1, Balanced, 0)
	f.add(1000)
	slow := f.add(5)
	f.batch = f.sched.FleetBatch()
	if f.run(20); slow.samples < 20 || f.batch > 500 {
		t.Errorf("at batch %d the slow worker did %d samples in 20 rounds", f.batch, slow.samples)
	}
}

func TestWorkerWhoseGradientsShrinkDoesNotFrameTheOther(t *testing.T) {
	f := newFleet(t, 1, Balanced, 32)
	sound, faint := f.add(100), f.add(100)
	f.run(1)
	faint.norm = 1e-9
	if f.run(200); f.failed || sound.aside || sound.samples < 200*15 {
		t.Errorf("failed: %v; the sound worker did %d samples, and is set aside: %v", f.failed, sound.samples, sound.aside)
	}
}

func TestHungWorkerIsNotWaitedForAfterAnothersFault(t *testing.T) {
	f := newFleet(t, 1, Balanced, 32)
	other, hung := f.add(100), f.add(100)
	f.run(3)
	hung.frozenUntil = 1000 * time.Hour // with its heartbeats going on
	f.run(3)
	other.faulty = true
	f.after(400*time.Millisecond, func() { other.faulty = false })
	if took := f.run(1); took > time.Second {
		t.Errorf("the round took %v", took)
	}
}

func TestUnsteadyFleetEvensOutWithinTheRound(t *testing.T) {
	f := newFleet(t, 1, Balanced, 256)
	for _, speed := range []float64{160, 80, 40, 20} {
		f.join(&machine{speed: speed, overhead: 10 * time.Millisecond, jitter: 0.2}, speed)
	}
	f.run(5)
	if got := 256 / f.run(200).Seconds() / 300; got < 0.92 {
		t.Errorf("the fleet reached %.2f of its summed speed", got)
	}
}

func TestTrialFitsALease(t *testing.T) {
	s := New(Balanced)
	for id, speed := range []float64{1e6, 0.001} {
		s.Join(WorkerID(id), Member{Tasks: Train | Evaluate, Batch: 64, Speed: speed})
		s.SetReady(WorkerID(id), true)
	}
	s.Open(0, Work{Task: Train, Samples: 1000, MaxLease: 8})
	actions := s.Advance(0)
	if len(actions) != 2 || !actions[1].Lease.Trial() || actions[1].Lease.Len() > 8 {
		t.Errorf("want a lease and a trial of at most 8 samples, got %+v", actions)
	}
}
