package run

import (
	"cmp"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
)

// The time left follows a change of pace over about a sixth of itself, within these bounds.
const (
	minSettling = time.Second
	maxSettling = time.Minute
)

// A countdown is the estimate of the time left. It runs down with the clock, and is only drawn
// towards what the latest pace says, so that one slow round does not make it jump.
type countdown struct {
	left float64 // seconds; 0 until there is an estimate
	at   time.Duration

	// These are the seconds that this process has spent on each, since its first step.
	training, evaluating float64
}

// update takes the seconds of training that the latest pace leaves.
func (c *countdown) update(now time.Duration, trainingLeft float64, state status.State) {
	passed := (now - c.at).Seconds()
	c.at = now
	switch {
	case trainingLeft == 0:
		c.left = 0
		return
	case c.left == 0:
		c.left = trainingLeft
		return
	case state == status.Training:
		c.training += passed
	case state == status.Evaluating:
		c.evaluating += passed
	default:
		return
	}
	// The first pace is little more than a guess, so it is soon forgotten.
	target := trainingLeft * (1 + min(c.evaluating/max(c.training, 1), 1))
	settling := max(min(target/6, c.training/4, maxSettling.Seconds()), minSettling.Seconds())
	c.left = max(c.left-passed, 0)
	c.left = max(c.left+(target-c.left)*min(passed/settling, 1), 1e-3)
}

// trainingLeft returns the seconds of training to come at the present pace, or 0 if that is not known.
func (r *Run) trainingLeft() float64 {
	g := r.progress
	if g.Step >= g.Steps || r.phase.over() || r.history.pace == 0 {
		return 0
	}
	left := float64(g.Steps-g.Step) * r.history.pace
	if r.plan.Duration > 0 { // Its steps are only a guess, unless the data is to run out first.
		left = min(left, r.plan.Duration.Seconds()-g.TrainSeconds)
	}
	if open := r.rounds.open; open != nil && open.task != schedule.Evaluate { // A round may last minutes.
		left -= min((r.clock.Now() - open.opened).Seconds(), r.feeder.pace)
	}
	return max(left, 1e-3)
}

// speedup estimates how much sooner the fleet reaches a loss than its fastest worker would alone.
// It returns nil unless several are at work.
func (r *Run) speedup(workers []status.Worker) *status.Speedup {
	var fleet recipe.Fleet
	var fastest status.Worker
	working := 0
	for _, w := range workers {
		if w.State == status.Gone || w.SamplesPerSecond == 0 {
			continue
		}
		if w.SamplesPerSecond > fastest.SamplesPerSecond {
			fastest = w
		}
		if w.Share > 0 {
			fleet.Add(recipe.Worker{Speed: w.Share}, false)
		}
		working++
	}
	var seconds, optimizer, samples float64
	for _, round := range r.history.recent {
		seconds, optimizer = seconds+round.Seconds, optimizer+round.OptimizerSeconds
		for _, lane := range round.Lanes {
			samples += float64(lane.Samples)
		}
	}
	if working < 2 || fleet.Speed == 0 || samples == 0 {
		return nil
	}
	// Alone it would wait for no link, but for the optimizer all the same.
	times := (samples/fastest.SamplesPerSecond + optimizer) / cmp.Or(seconds, 1e-9)
	if r.shaper.steps > 1 {
		times /= fleet.LocalLoss()
	}
	return &status.Speedup{Times: times, Than: fastest.Name}
}
