package recipe

import (
	"math"

	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/wire"
)

// The rules here rest on one model of a run. However large its batches, a run of n steps
// learns no more than stepTokens x n^stepPower tokens would teach in tiny steps. With t tokens
// in all, it learns what 1 / (1/t + 1/that) would. Each step has a fixed cost, so the best
// batch weighs steps against tokens. docs/training.md says what the rules were fitted to.
const (
	stepTokens, stepPower = 1.7, 2.7

	// StepCost is the time of one of Muon's steps, in samples.
	StepCost = 1.8

	// With only that cost, the best batch for t tokens has batchScale x sqrt(t) tokens. It
	// grows with the root of the cost.
	batchScale = 1.45

	// longestRound bounds, in seconds, the work that a failure can cost.
	longestRound = 60

	maxAutoBatch = 1 << 14
)

// A Shape is how one round trains.
type Shape struct {
	Batch int // samples in each step, over all workers

	// LocalSteps is 0 for a synchronous round. Otherwise each worker takes that many steps
	// with the Inner momentum, and their mean is applied with the Outer.
	LocalSteps   int
	Inner, Outer float64

	// Carry is the share of its head start that a worker adds to the new weights. The outer
	// momentum has already taken them some of that way.
	Carry float64

	// Delay is the share of the run by which the rate begins to fall later. The mean of
	// many workers has little noise for a falling rate to settle.
	Delay float64

	overlaps bool // Workers take steps while they wait.
}

// MayStepLocally reports whether any of the run's rounds may be of local steps.
func (p Plan) MayStepLocally() bool { return p.LocalSteps == AutoSteps || p.LocalSteps > 1 }

// Shape returns that of the round which follows g.
func (p Plan) Shape(g Progress, f Fleet, local bool, epoch int64) Shape {
	if !local {
		return p.syncShape(f, epoch)
	}
	many := min((1-1/f.Workers)*8/7, 1) // It is 0 for one worker, and 1 from eight.
	done := float64(g.Step) / float64(max(g.Steps, g.Step+1))
	s := Shape{
		Batch: p.batch(f, f.localCost(), epoch), LocalSteps: p.LocalSteps, overlaps: p.Overlaps,
		Inner: 0.85 - 0.15*many, Outer: (0.72 - 0.24*done) * many, Carry: 1 - 0.4*many, Delay: 0.35 * many,
	}
	if p.GlobalBatch == AutoBatch && p.Steps > 0 { // The steps are fixed, so the batch makes up for what local ones lose.
		s.Batch = int(math.Round(float64(s.Batch) * f.LocalLoss()))
	}
	if p.LocalSteps != AutoSteps {
		return s
	}
	// This length balances the overhead against the drift. Workers drift apart fastest
	// at the start, so rounds begin shorter than that, and end longer.
	seconds := math.Sqrt(f.Overhead * p.samples(f, epoch) / f.Speed / (f.drift() + loneDrift))
	seconds *= 0.4 + 1.2*done
	steps := max(math.Round(min(max(seconds, f.Overhead), longestRound)/s.stepTime(f)), 1)
	if left := float64(g.Steps - g.Step); left > 0 && left < 1.4*steps { // The rest is not worth a round of its own.
		steps *= 1.5
	}
	s.LocalSteps = int(min(steps, wire.MaxLocalSteps))
	return s
}

// stepTime returns the seconds in which the workers compute one step.
func (s Shape) stepTime(f Fleet) float64 {
	if s.LocalSteps == 0 {
		return float64(s.Batch) / f.Speed
	}
	return (float64(s.Batch) + f.localCost()) / f.Speed
}

// BatchFor returns the samples in each local step of a worker of that speed.
func (s Shape) BatchFor(speed float64, f Fleet) float64 { return s.stepTime(f)*speed - StepCost }

// Pace returns the seconds that a step of that shape should take, with its part of the waiting.
func (s Shape) Pace(f Fleet) float64 {
	waits := f.Overhead
	if s.overlaps {
		waits = max(waits-float64(s.LocalSteps*7/8)*s.stepTime(f), 0)
	}
	return s.stepTime(f) + waits/float64(max(s.LocalSteps, 1))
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

func (p Plan) context() float64 { return float64(max(p.Spec.Format.Context, 1)) }

func (p Plan) batch(f Fleet, fixedCost float64, epoch int64) int {
	switch {
	case p.GlobalBatch != AutoBatch:
		return p.GlobalBatch
	case p.Steps > 0:
		return p.BaseBatch
	}
	batch := batchScale * math.Sqrt(fixedCost/StepCost*p.samples(f, epoch)/p.context())
	return int(min(max(math.Round(batch), 2), maxAutoBatch))
}

// syncShape returns the shape of a synchronous round. Where a link makes steps dear, their
// number bounds what a batch is good for, and the batch is cut until the two are in balance.
func (p Plan) syncShape(f Fleet, epoch int64) Shape {
	s := Shape{Batch: p.batch(f, f.syncCost(), epoch)}
	useful := func() float64 {
		return math.Sqrt(f.syncCost() * stepTokens / stepPower / p.context() * math.Pow(p.ExpectedSteps(s, f, epoch), stepPower-1))
	}
	for p.GlobalBatch == AutoBatch && p.Steps == 0 && s.Batch > 2 && float64(s.Batch) > useful() {
		s.Batch = s.Batch * 15 / 16
	}
	return s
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

// ChooseRate returns the peak learning rate of a run that leaves it to swarm, and begins
// with that shape. A wider model and a longer run each bear less.
func (p Plan) ChooseRate(s Shape, f Fleet, epoch int64) float64 {
	const rate, width, steps = 7.5e-3, 128, 450 // a point that was tuned
	length := min(math.Pow(steps/p.ExpectedSteps(s, f, epoch), 0.25), 1.3)
	// The coordinator's momentum lengthens local steps, so they bear less too.
	return (1 - 0.2*s.Outer) * rate * math.Sqrt(width/float64(p.Spec.Llama.Width)) * length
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
	} else if (r.fromScratch() || r.Spec.Convnet != nil) && r.Asked.LR == 0 && !r.CoarseCodec {
		c.Optimizer = optim.Muon
	}
	if r.Spec.Convnet != nil && c.Optimizer == optim.Muon {
		c.LR *= convnetBoost(r.EpochSize)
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

// convnetBoost returns Muon's rate for a convnet as a multiple of AdamW's. Weight decay goes with
// the rate, and the fewer the pictures, the more of it they need.
func convnetBoost(pictures int64) float64 {
	if pictures == 0 {
		return 2
	}
	return min(max(math.Round(200/math.Sqrt(float64(pictures))), 2), 10)
}

// usefulEpochs returns about how many passes over its text a Llama takes before its
// held-out loss turns upward. The more weights it has for each token, the fewer.
func usefulEpochs(weights, tokens float64) float64 { return 9 * math.Pow(tokens/weights, 0.2) }
