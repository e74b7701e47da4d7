package recipe

import (
	"cmp"
	"math"
	"slices"
)

const (
	// Workers that take local steps drift apart. k equal ones have a drift of log2(k) squared.
	// They need 1 + localLoss x drift times the samples of one, however short their rounds.
	// If their steps reach the others a share s of the run late, they need 1 + s x drift
	// times as many again.
	localLoss = 0.07

	// A lone worker has no others to drift from. Its rounds are sized as if it had this
	// much, so that its run is still seen and saved often.
	loneDrift = 0.25

	// A change between the two kinds of round costs the momentum, so it must gain this much.
	switchGain = 1.15

	// Workers are left out only where that should gain this much, and while any speed is
	// only a guess, this much.
	leaveGain, guessedGain = 1.03, 1.5
)

// A Worker is one machine, as one kind of round would find it.
type Worker struct {
	Speed    float64 // in samples per second
	Overhead float64 // the seconds of a round that go to its link and to the coordinator
	Guessed  bool    // No lease has measured its speed.
}

// A Fleet is the workers that would take part in one kind of round.
type Fleet struct {
	Speed float64 // in samples per second, all together; 0 if there are none

	// Workers is how many equal ones they are like: the square of their speeds' sum,
	// over the sum of their squares.
	Workers float64

	// Overhead is the seconds of a round that go to links and to the coordinator. For
	// synchronous rounds it is the mean by speed, and for local steps the longest.
	Overhead float64
}

// Add enters a worker, for local steps or for synchronous rounds.
func (f *Fleet) Add(w Worker, local bool) {
	squares := w.Speed * w.Speed
	if f.Speed > 0 {
		squares += f.Speed * f.Speed / f.Workers
	}
	f.Speed += w.Speed
	f.Workers = f.Speed * f.Speed / squares
	if local {
		f.Overhead = max(f.Overhead, w.Overhead)
	} else {
		f.Overhead += (w.Overhead - f.Overhead) * w.Speed / f.Speed
	}
}

// These give the fixed cost of a step, in samples' time.
func (f Fleet) syncCost() float64  { return StepCost + f.Overhead*f.Speed }
func (f Fleet) localCost() float64 { return StepCost * f.Workers }

func (f Fleet) localLoss() float64 { return 1 + localLoss*f.drift() }
func (f Fleet) drift() float64     { return math.Pow(math.Log2(f.Workers), 2) }

// Worth returns the share of its samples that a round of that shape makes use of, as
// against tiny steps on one machine.
func (p Plan) Worth(s Shape, f Fleet, epoch int64) float64 {
	worth := 1 / (1 + float64(s.Batch)/p.criticalBatch(f, epoch))
	if s.LocalSteps == 0 {
		return worth
	}
	late := float64(s.LocalSteps) * s.Pace(f)
	if s.overlaps {
		late += 2 * f.Overhead
	}
	return worth / f.localLoss() / (1 + f.drift()*late*f.Speed/p.samples(f, epoch))
}

// timeToLoss returns a figure in proportion to the time that the fleet needs for a loss.
func (p Plan) timeToLoss(f Fleet, local bool, epoch int64) float64 {
	s := p.Shape(Progress{Step: MaxSteps / 2, Steps: MaxSteps}, f, local, epoch)
	pace := s.Pace(f)
	if !local {
		pace += StepCost / f.Speed
	} else if p.Overlaps { // No head start hides the last round's overhead.
		pace *= 1 + f.Overhead*f.Speed/p.samples(f, epoch)
	}
	return pace / float64(s.Batch) / p.Worth(s, f, epoch)
}

// PrefersLocal reports whether local steps by one fleet reach a loss sooner than
// synchronous rounds by the other. was says which of the two is in use.
func (p Plan) PrefersLocal(sync, local Fleet, epoch int64, was bool) bool {
	switch {
	case !p.MayStepLocally() || local.Speed == 0:
		return false
	case p.LocalSteps != AutoSteps:
		return true
	}
	syncTime := p.timeToLoss(sync, false, epoch)
	if was {
		syncTime *= switchGain
	}
	return p.timeToLoss(local, true, epoch) < syncTime
}

// A Team is the workers who take local steps.
type Team struct {
	Fleet
	Left []int   // the indexes of those who are left out
	Gain float64 // how many times as long the run would take with them
}

// Team picks, of those workers, the ones whose local steps reach a loss soonest. It tries
// the fastest few and the nearest few. Links that are shared look just like slow ones, so
// fewer workers are taken to have less overhead in proportion.
func (p Plan) Team(workers []Worker, epoch int64) Team {
	all, order := Team{Gain: 1}, make([]int, len(workers))
	least := leaveGain
	for i, w := range workers {
		if w.Guessed {
			least = guessedGain
		}
		all.Add(w, true)
		order[i] = i
	}
	if p.LocalSteps != AutoSteps || len(workers) < 2 {
		return all
	}
	best, allTime := all, p.timeToLoss(all.Fleet, true, epoch)
	for _, better := range []func(a, b int) int{
		func(a, b int) int { return cmp.Compare(workers[b].Speed, workers[a].Speed) },
		func(a, b int) int { return cmp.Compare(workers[a].Overhead, workers[b].Overhead) },
	} {
		order := slices.SortedStableFunc(slices.Values(order), better)
		var few Fleet
		for n := 1; n < len(order); n++ {
			few.Add(workers[order[n-1]], true)
			eased := few
			eased.Overhead *= float64(n) / float64(len(order))
			if gain := allTime / p.timeToLoss(eased, true, epoch); gain > max(best.Gain, least) {
				best = Team{Fleet: few, Left: order[n:], Gain: gain}
			}
		}
	}
	return best
}
