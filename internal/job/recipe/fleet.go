package recipe

import (
	"cmp"
	"math"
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

	// Overhead is the seconds of a round that go to links and to the coordinator. For
	// synchronous rounds it is the mean by speed, and for local steps the longest.
	Overhead float64

	count            int
	ownSpeed, intake float64 // summed over the workers
}

// Add enters a worker. In local steps it goes no faster than its samples arrive. In a
// synchronous round, their transfer is part of the overhead.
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

// LocalLoss returns how many times the samples of one worker the fleet needs under local steps.
func (f Fleet) LocalLoss() float64 { return 1 + localLoss*f.drift() }

func (f Fleet) drift() float64 { return math.Pow(math.Log2(f.Workers), 2) }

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
	return worth / f.LocalLoss() / (1 + f.drift()*late*f.Speed/p.samples(f, epoch))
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
