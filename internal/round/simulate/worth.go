package simulate

import (
	"context"
	"math"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
)

// A worth is what a run's samples do for its loss, by the recipe's model. Two runs of one
// job are taken to end at the same loss if they have the same value.
type worth struct {
	plan    recipe.Plan
	samples float64
	rounds  []roundWorth
}

// A roundWorth is one or more equal rounds.
type roundWorth struct {
	shape   recipe.Shape
	workers recipe.Fleet
	samples float64 // less what their codecs lose
}

// addWorth enters so many rounds like rd.
func (r *run) addWorth(rd *round, repeats float64) {
	samples, costs := float64(rd.samples), r.codecs.rule.Costs
	loss, squares := 1+costs[r.codecs.downlink], 0.0
	for _, p := range rd.parts {
		share := float64(p.samples) / samples
		loss += share * costs[p.codec]
		squares += share * share
	}
	workers := rd.workers
	workers.Workers = max(1/squares, 1) // The scheduler may have used fewer than the recipe counted on.

	w := &r.tally.worth
	w.plan = r.Plan
	w.samples += repeats * samples
	w.rounds = append(w.rounds, roundWorth{rd.shape, workers, repeats * samples / loss})
}

// value returns how many samples one machine would need, with tiny exact steps, for the loss
// of a run that had each of w's rounds that many times.
func (w worth) value(times float64) (value float64) {
	// One pass over an epoch of just those samples tells the recipe the run's true length.
	p, epoch := w.plan, int64(min(math.Ceil(times*w.samples), 1<<62))
	p.Goal, p.MaxEpochs = recipe.Goal{Epochs: 1}, 0
	for _, rd := range w.rounds {
		value += times * rd.samples * p.Worth(rd.shape, rd.workers, epoch)
	}
	return value
}

// stretch returns how many times its rounds w needs to reach that value.
func (w worth) stretch(value float64) float64 {
	low, high := 1e-12, 1e12
	for high > 1.0001*low {
		if mid := math.Sqrt(low * high); w.value(mid) < value {
			low = mid
		} else {
			high = mid
		}
	}
	return math.Sqrt(low * high)
}

// SecondsToMatch estimates the training time in which fleet reaches the held-out loss that
// another run of the job ends at. It also returns the simulated run that came nearest to that.
func SecondsToMatch(ctx context.Context, job Job, fleet Fleet, other Outcome) (float64, Outcome, error) {
	const near = 1.25 // Within this factor of its length, a run's rounds keep their shape.
	const tries = 3
	value := other.worth.value(1)
	for try := 1; ; try++ {
		o, err := Run(ctx, job, fleet)
		if err != nil {
			return 0, o, err
		}
		x := o.worth.stretch(value)
		if x < near && x > 1/near || try == tries {
			return x * o.TrainSeconds, o, nil
		}
		switch p := &job.Plan; {
		case p.Duration > 0:
			p.Duration = time.Duration(min(x*o.TrainSeconds, 9e9)*float64(time.Second)) + 1
		case p.Epochs > 0:
			p.Epochs *= x
		default:
			p.Steps = int64(min(math.Ceil(x*float64(o.Steps)), recipe.MaxSteps))
		}
		job.Plan.MaxEpochs = 0
	}
}
