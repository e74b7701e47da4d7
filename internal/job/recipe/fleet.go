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
	localLoss = 0.04

	// A lone worker has no others to drift from. Its rounds are sized as if it had this
	// much, so that its run is still seen and saved often.
	loneDrift = 0.25

	// A change between the two kinds of round costs the momentum, so it must gain this much.
	switchGain = 1.15

	// Workers are left out only where that should gain this much, and while any speed is
	// only a guess, this much.
	leaveGain, guessedGain = 1.03, 1.5

	// A gain that rests on a link being shared must be this much greater.
	sharedGain = 1.15
)

// A Worker is one machine, as one kind of round would find it.
type Worker struct {
	Speed    float64 // in samples per second
	Guessed  bool    // No lease has measured its speed.
	Overhead float64 // the seconds of a round that its link promises to take
	Intake   float64 // the samples per second that its link can bring it, or 0 for any number

	// Trip is the seconds that it has lately waited, from the end of its local steps until
	// the round's delta, or 0. That includes waiting for the others.
	Trip float64
}

// A Fleet is the workers that would take part in one kind of round.
type Fleet struct {
	Speed float64 // in samples per second, all together; 0 if there are none

	// Workers is how many equal ones they are like: the square of their speeds' sum,
	// over the sum of their squares.
	Workers float64
	count   int

	// These are the sums of the workers' own speeds and intakes. Local steps go at the less
	// of the two; in a synchronous round, the samples' transfer is part of the overhead.
	ownSpeed, intake float64

	// Overhead is the seconds of a round that go to links and to the coordinator. For
	// synchronous rounds it is the mean by speed, and for local steps the longest.
	Overhead float64
}

// Add enters a worker, for local steps or for synchronous rounds.
func (f *Fleet) Add(w Worker, local bool) {
	intake := cmp.Or(w.Intake, math.Inf(1))
	f.ownSpeed, f.intake = f.ownSpeed+w.Speed, f.intake+intake
	if local {
		w.Speed = min(w.Speed, intake)
	}
	squares := w.Speed * w.Speed
	if f.Speed > 0 {
		squares += f.Speed * f.Speed / f.Workers
	}
	f.Speed += w.Speed
	f.count++
	f.Workers = f.Speed * f.Speed / squares
	if local {
		f.Overhead = max(f.Overhead, w.Overhead)
	} else {
		f.Overhead += (w.Overhead - f.Overhead) * w.Speed / f.Speed
	}
}

// These give the fixed cost of a step, in samples' time.
func (f Fleet) syncCost() float64  { return StepCost + f.Overhead*f.Speed }
func (f Fleet) localCost() float64 { return StepCost * float64(f.count) }

func (f Fleet) localLoss() float64 { return 1 + localLoss*f.drift() }
func (f Fleet) drift() float64     { return math.Pow(math.Log2(f.Workers), 2) }

// Worth returns the share of its samples that a round of that shape makes use of, as
// against tiny steps on one machine.
func (p Plan) Worth(s Shape, f Fleet, epoch int64) float64 {
	worth := 1 / (1 + float64(s.Batch)*p.context()/stepTokens/math.Pow(p.ExpectedSteps(s, f, epoch), stepPower-1))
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

	// Shared says that the gain rests on their sharing a link, which the team would then have to itself.
	Shared bool
}

// Team picks, of those workers, the ones whose local steps reach a loss soonest. It tries
// the fastest few and the nearest few.
func (p Plan) Team(workers []Worker, epoch int64) Team {
	order, leastGain := make([]int, len(workers)), leaveGain
	var empty Fleet // What even the quickest has waited is no fault of any one link.
	for i, w := range workers {
		order[i] = i
		if w.Guessed {
			leastGain = guessedGain
		}
		if w.Trip > 0 {
			empty.Overhead = min(cmp.Or(empty.Overhead, w.Trip), w.Trip)
		}
	}
	team := Team{Gain: 1}
	for _, better := range []func(a, b int) int{
		func(a, b int) int { return cmp.Compare(workers[b].Speed, workers[a].Speed) },
		func(a, b int) int { return cmp.Compare(workers[a].Overhead, workers[b].Overhead) },
	} {
		if p.LocalSteps != AutoSteps || len(workers) < 2 {
			break
		}
		tried := slices.SortedStableFunc(slices.Values(order), better)
		fleets, f := make([]Fleet, len(tried)), empty
		for n, i := range tried {
			f.Add(workers[i], true)
			fleets[n] = f
		}
		if best := p.bestOf(fleets, epoch); best.Gain > max(team.Gain, leastGain) {
			order, team = tried, Team{Left: tried[best.count:], Gain: best.Gain, Shared: best.Shared}
		}
	}
	for _, i := range order[:len(order)-len(team.Left)] {
		w := workers[i]
		w.Overhead = max(w.Overhead, w.Trip)
		team.Add(w, true)
	}
	return team
}

// bestOf returns the soonest of those growing fleets, and its gain over the last. A
// link that is shared looks just like many slow ones, so a smaller fleet may
// also have less overhead, in proportion, and the intake of them all.
func (p Plan) bestOf(fleets []Fleet, epoch int64) (best Team) {
	all := fleets[len(fleets)-1]
	allTime := p.timeToLoss(all, true, epoch)
	for _, f := range fleets {
		shared := f
		shared.Overhead *= float64(f.count) / float64(all.count)
		shared.Speed = min(f.ownSpeed, all.intake)
		apart, together := p.timeToLoss(f, true, epoch), sharedGain*p.timeToLoss(shared, true, epoch)
		if gain := allTime / min(apart, together); gain > best.Gain {
			best = Team{Fleet: f, Gain: gain, Shared: together < apart}
		}
	}
	return best
}
