package recipe

import (
	"cmp"
	"math"

	"github.com/swarm/swarm/internal/train/optim"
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
	done := float64(g.Step+1) / float64(steps)
	if p.Duration > 0 && done < 1 {
		// The estimate of the steps moves with the fleet, so the rate follows the clock.
		done = (g.TrainSeconds + round.Seconds) / p.Duration.Seconds()
	}
	return steps, optim.Rate(p.LR, done)
}

// Reached reports whether the goal is met.
func (p Plan) Reached(g Progress, epoch int64) bool {
	switch {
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
