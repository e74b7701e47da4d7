package recipe

import (
	"math"

	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/wire"
)

// The rules here rest on one model of a run. A step of b samples, with a fixed cost of m
// samples' time, reaches a loss in time proportional to (1 + b/critical) x (1 + m/b),
// which is least at b = sqrt(m x critical). docs/training.md says what they were fitted to.
const (
	// optimizerCost is the time of one of Muon's steps, in samples.
	optimizerCost = 1.8

	// With only that cost, the best batch for n tokens in all has batchScale x sqrt(n) tokens.
	batchScale = 1.45

	// k equal workers that take local steps need k^localPower times the samples of one.
	localPower = 0.25

	// Between many workers, rounds that are each a share s of the run need 1 + drift x s
	// times the samples. A lone worker has no others to drift from, and has loneDrift only
	// so that its run is still seen and saved often.
	drift, loneDrift = 7, 0.25

	// A change between the two kinds of round costs the momentum, so it must gain this much.
	switchGain = 1.15

	// longestRound bounds, in seconds, the work that a failure can cost.
	longestRound = 60

	maxAutoBatch = 1 << 14
)

// A Fleet is the workers that would take part in one kind of round.
type Fleet struct {
	Speed float64 // in samples per second, all together; 0 if there are none

	// Workers is how many equal ones they are like: the square of their speeds' sum,
	// over the sum of their squares.
	Workers float64

	Overhead float64 // the seconds of a round that go to links and to the coordinator
}

// Add enters a worker of that speed.
func (f *Fleet) Add(speed float64) {
	squares := speed * speed
	if f.Speed > 0 {
		squares += f.Speed * f.Speed / f.Workers
	}
	f.Speed += speed
	f.Workers = f.Speed * f.Speed / squares
}

// A Shape is how one round trains.
type Shape struct {
	Batch int // samples in each step, over all workers

	// LocalSteps is 0 for a synchronous round. Otherwise each worker takes that many steps
	// with the Inner momentum, and their mean is applied with the Outer.
	LocalSteps   int
	Inner, Outer float64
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
	timeToLoss := func(f Fleet, fixedCost float64) float64 {
		batch := float64(p.batch(f, fixedCost, epoch))
		return (1 + batch/p.criticalBatch(f, epoch)) * (1 + fixedCost/batch) / f.Speed
	}
	syncTime := timeToLoss(sync, sync.syncCost())
	rounds := 1 + 2*math.Sqrt(local.drift()*local.Overhead*local.Speed/p.samples(local, epoch))
	localTime := timeToLoss(local, local.localCost()) * local.localLoss() * rounds
	if was {
		return localTime < syncTime*switchGain
	}
	return localTime < syncTime
}

// MayStepLocally reports whether any of the run's rounds may be of local steps.
func (p Plan) MayStepLocally() bool { return p.LocalSteps == AutoSteps || p.LocalSteps > 1 }

// These give the fixed cost of a step, in samples' time.
func (f Fleet) syncCost() float64  { return optimizerCost + f.Overhead*f.Speed }
func (f Fleet) localCost() float64 { return optimizerCost * f.Workers }

func (f Fleet) localLoss() float64 { return math.Pow(f.Workers, localPower) }
func (f Fleet) drift() float64     { return loneDrift + drift*(1-1/f.Workers) }

// Shape returns that of the round which follows g.
func (p Plan) Shape(g Progress, f Fleet, local bool, epoch int64) Shape {
	if !local {
		return Shape{Batch: p.batch(f, f.syncCost(), epoch)}
	}
	many := min((1-1/f.Workers)*8/7, 1) // It is 0 for one worker, and 1 from eight.
	s := Shape{Batch: p.batch(f, f.localCost(), epoch), LocalSteps: p.LocalSteps, Inner: 0.85 - 0.15*many, Outer: 0.6 * many}
	if p.GlobalBatch == AutoBatch && p.Steps > 0 { // The steps are fixed, so the batch makes up for what local ones lose.
		s.Batch = int(math.Round(float64(s.Batch) * f.localLoss()))
	}
	if p.LocalSteps == AutoSteps {
		// This length balances the overhead against the drift. Workers drift apart fastest
		// at the start, so rounds begin shorter than that, and end longer.
		seconds := math.Sqrt(f.Overhead * p.samples(f, epoch) / f.Speed / f.drift())
		seconds *= 0.4 + 1.2*float64(g.Step)/float64(max(g.Steps, g.Step+1))
		s.LocalSteps = int(min(max(math.Round(min(seconds, longestRound)*f.Speed/float64(s.Batch)), 1), wire.MaxLocalSteps))
	}
	return s
}

// samples returns about how many the whole run will have on that fleet.
func (p Plan) samples(f Fleet, epoch int64) float64 {
	switch {
	case p.Duration > 0:
		return max(min(f.Speed*p.Duration.Seconds(), p.sampleCap(epoch)), 1)
	case p.Epochs > 0:
		return p.epochSamples(epoch)
	}
	return min(float64(p.Steps)*float64(max(p.GlobalBatch, p.BaseBatch)), p.sampleCap(epoch))
}

// criticalBatch returns the batch at which a run needs twice the samples that tiny steps would.
func (p Plan) criticalBatch(f Fleet, epoch int64) float64 {
	return batchScale * batchScale * p.samples(f, epoch) / float64(max(p.Spec.Format.Context, 1)) / optimizerCost
}

func (p Plan) batch(f Fleet, fixedCost float64, epoch int64) int {
	switch {
	case p.GlobalBatch != AutoBatch:
		return p.GlobalBatch
	case p.Steps > 0:
		return p.BaseBatch
	}
	return int(min(max(math.Round(math.Sqrt(fixedCost*p.criticalBatch(f, epoch))), 2), maxAutoBatch))
}

// ExpectedSteps returns about how many the whole run will have, if all are of that shape.
func (p Plan) ExpectedSteps(s Shape, f Fleet, epoch int64) float64 {
	steps := p.samples(f, epoch) / float64(s.Batch)
	switch {
	case p.Steps > 0:
		return min(float64(p.Steps), math.Ceil(p.sampleCap(epoch)/float64(s.Batch)))
	case p.Duration > 0:
		return max(min(steps, p.Duration.Seconds()/s.Pace(f)), 1)
	}
	return steps
}

// Pace returns the seconds that a step of that shape should take.
func (s Shape) Pace(f Fleet) float64 {
	return float64(s.Batch)/f.Speed + f.Overhead/float64(max(s.LocalSteps, 1))
}

// ChooseRate returns the peak learning rate of a run that leaves it to swarm, and begins
// with that shape. A wider model and a longer run each bear less.
func (p Plan) ChooseRate(s Shape, f Fleet, epoch int64) float64 {
	const rate, width, steps = 7.5e-3, 128, 450 // a point that was tuned
	length := min(math.Pow(steps/p.ExpectedSteps(s, f, epoch), 0.25), 1.3)
	return rate * math.Sqrt(width/float64(p.Spec.Llama.Width)) * length
}

func (r Request) fromScratch() bool { return r.Spec.Llama != nil && r.Spec.Base == "" }

// fitted reports whether the job, with that optimizer, is one that the rules here were fitted to.
func (r Request) fitted(kind optim.Kind) bool { return kind == optim.Muon && r.fromScratch() }

// choose returns what swarm picks for a new run where the request leaves it open.
func (r Request) choose() Choices {
	c := r.Defaults
	c.Optimizer, c.LocalSteps = optim.AdamW, 1
	if r.Asked.Optimizer != "" {
		c.Optimizer = r.Asked.Optimizer
	} else if r.fromScratch() && r.Asked.LR == 0 && !r.CoarseCodec {
		c.Optimizer = optim.Muon
	}
	if r.fitted(c.Optimizer) {
		c.LR = 0
		if !r.Repeatable {
			c.GlobalBatch = AutoBatch
		}
		if r.Asked.LR == 0 && r.Asked.GlobalBatch == 0 && !r.Repeatable {
			c.LocalSteps = AutoSteps
		}
	}
	return c
}

// usefulEpochs returns about how many passes over its text a Llama takes before its
// held-out loss turns upward. The more weights it has for each token, the fewer.
func usefulEpochs(weights, tokens float64) float64 { return 9 * math.Pow(tokens/weights, 0.2) }
