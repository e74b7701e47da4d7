package recipe

import (
	"cmp"
	"math"
)

// MaxSteps is the most in a run, since REGISTER_ACK counts them in 32 bits.
const MaxSteps = math.MaxUint32

// Progress is how far a run has come.
type Progress struct {
	Step         int64   `json:"step"`
	Steps        int64   `json:"steps"`    // to go to; an estimate if the goal is in time or in epochs
	Batch        int     `json:"batch"`    // of the latest round
	Position     int64   `json:"position"` // in the stream of samples
	Samples      int64   `json:"samples"`
	Loss         float64 `json:"loss"`
	Rate         float64 `json:"rate"`
	TrainSeconds float64 `json:"train_seconds"`
}

// A Round is the work behind the step that is about to be taken.
type Round struct {
	Samples int64
	Seconds float64
	Pace    float64 // seconds that recent steps have taken, or 0
	Delay   float64 // as in a Shape
}

// Next returns the steps that the run is now expected to have, and the learning rate
// of the step that follows g. An epoch has that many samples.
func (p Plan) Next(g Progress, round Round, epoch int64) (steps int64, rate float64) {
	stepsWith := func(left float64) int64 { return min(g.Step+int64(min(max(left, 1), MaxSteps)), MaxSteps) }
	switch {
	case p.Duration > 0:
		steps = stepsWith(math.Round((p.Duration.Seconds() - g.TrainSeconds) / cmp.Or(round.Pace, round.Seconds)))
	case p.Epochs > 0:
		steps = stepsWith(math.Ceil((p.epochSamples(epoch) - float64(g.Samples)) / float64(round.Samples)))
	default:
		steps = p.Steps
	}
	limit := p.sampleCap(epoch)
	steps = min(steps, stepsWith(math.Ceil((limit-float64(g.Samples))/float64(round.Samples))))
	done := float64(g.Step+1) / float64(steps)
	// The estimate of the steps moves with the fleet, so the rate follows the goal itself.
	switch samples := float64(g.Samples + round.Samples); {
	case done == 1:
	case p.Duration > 0:
		done = max((g.TrainSeconds+round.Seconds)/p.Duration.Seconds(), samples/limit)
	case p.Epochs > 0 && p.GlobalBatch == AutoBatch:
		done = samples / p.epochSamples(epoch)
	}
	return steps, p.Optimizer.Rate(p.LR, done, round.Delay)
}

// Rates returns the learning rates of the local steps that follow g, each of which should
// take pace seconds, and the steps that the run is expected to have. There are fewer than
// the shape's at the end of the run.
func (p Plan) Rates(g Progress, s Shape, pace float64, epoch int64) (steps int64, rates []float32) {
	for len(rates) < s.LocalSteps && (len(rates) == 0 || g.Step < steps) {
		var rate float64
		steps, rate = p.Next(g, Round{Samples: int64(s.Batch), Seconds: pace, Delay: s.Delay}, epoch)
		rates = append(rates, float32(rate))
		g = g.after(1, s, pace)
	}
	return steps, rates
}

// after returns g as it should be that many steps later.
func (g Progress) after(steps int, s Shape, pace float64) Progress {
	g.Step += int64(steps)
	g.Samples += int64(steps * s.Batch)
	g.TrainSeconds += float64(steps) * pace
	return g
}

// HeadStart returns the learning rates of the steps that workers should take while the
// round that follows g crosses the link. They are the first of the round after it, and are
// none if that has no others.
func (p Plan) HeadStart(g Progress, s Shape, f Fleet, epoch int64) []float32 {
	const margin = 1.25 // Steps that a worker has no time for cost nothing, since it takes them later.
	pace := s.Pace(f)
	g = g.after(s.LocalSteps, s, pace)
	if !p.Overlaps || g.Step >= g.Steps {
		return nil
	}
	_, rates := p.Rates(g, p.Shape(g, f, true, epoch), pace, epoch)
	return rates[:min(int(margin*f.Overhead/s.stepTime(f))+2, len(rates)*7/8)]
}

// sampleCap returns the samples after which the run ends, whatever its goal.
func (p Plan) sampleCap(epoch int64) float64 {
	if p.MaxEpochs == 0 {
		return math.Inf(1)
	}
	return math.Ceil(p.MaxEpochs * float64(epoch))
}

// Reached reports whether the goal is met.
func (p Plan) Reached(g Progress, epoch int64) bool {
	switch {
	case g.Step > 0 && float64(g.Samples) >= p.sampleCap(epoch):
		return true
	case p.Duration > 0:
		return g.Step > 0 && g.Step >= g.Steps
	case p.Epochs > 0:
		return float64(g.Samples) >= p.epochSamples(epoch)
	default:
		return g.Step >= p.Steps
	}
}

// Retarget returns g for a run that resumes with this plan's goal in place of was.
func (p Plan) Retarget(g Progress, was Goal) Progress {
	switch {
	case p.Steps > 0:
		g.Steps = p.Steps
	case p.Duration > was.Duration && p.Duration.Seconds() > g.TrainSeconds: // There is time to fill.
		g.Steps = max(g.Steps, g.Step+1)
	}
	return g
}

func (p Plan) epochSamples(epoch int64) float64 { return math.Ceil(p.Epochs * float64(epoch)) }
