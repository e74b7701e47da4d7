package schedule

import (
	"cmp"
	"slices"
	"time"
)

const (
	// Workers are woken or stood by if that should shorten rounds by this share,
	// and by this many seconds.
	leastGain    = 0.05
	leastSeconds = 0.002

	// Measuring again those who stand by may cost this share of the run's time.
	retryBudget = 0.01
)

// A change is a change in which workers get weights.
type change struct {
	in, out []*worker
	speed   float64 // of all who would get weights
	saves   float64 // seconds per round
}

// bestChange adds each of the candidates who would save a round more than its traffic cost, and
// then takes out each worker in use who saves less. Both come fastest first. A
// worker's own overhead counts only where it speaks for leaving it as it is.
func (c *crowd) bestChange(r *round, inUse, candidates []*worker) (plan change) {
	samples := float64(r.Samples)
	plan.speed = summedSpeed(inUse)
	for _, w := range candidates {
		speed := plan.speed + 1/w.train.perSample
		saves := samples/plan.speed - samples/speed - c.trafficCost*max(w.weight, 1)
		fits := float64(r.minBatch)*w.train.perSample < samples/speed
		// The fleet at most doubles, since the traffic cost may be wrong and snapshots are dear.
		if saves > 0 && fits && len(plan.in) < max(len(inUse), 2) {
			plan.in, plan.speed, plan.saves = append(plan.in, w), speed, plan.saves+saves
		}
	}
	for _, w := range slices.Backward(inUse[1:]) {
		speed := plan.speed - 1/w.train.perSample
		if saves := c.trafficCost*min(w.weight, 1) - (samples/speed - samples/plan.speed); saves > 0 {
			plan.out, plan.speed, plan.saves = append(plan.out, w), speed, plan.saves+saves
		}
	}
	return plan
}

// affords reports whether gaining that share of the time since the last waking
// would have paid for it.
func (c *crowd) affords(now time.Duration, gain float64) bool {
	return (now-c.wokeAt).Seconds()*gain >= c.harm
}

// resize acts on a reading. It uses the workers who make rounds shortest or, if it
// does already, tries one who stands by.
func (s *Scheduler) resize(now time.Duration, r *round, inUse, reserves []*worker) {
	c, onTrial := &s.crowd, s.crowd.onTrial
	c.onTrial = nil
	// What a worker costs local steps does not show in their rounds' length. So one that was
	// stood by for another reason than the crowd comes back to them only on trial.
	candidates := slices.DeleteFunc(slices.Clone(reserves), func(w *worker) bool { return !w.crowded && (now < w.retryAt || r.Task == StepLocally) })
	plan := c.bestChange(r, inUse, candidates)
	if !c.affords(now, plan.saves/c.last.round) {
		plan = c.bestChange(r, inUse, nil)
	}

	switch {
	case plan.saves >= max(leastGain*c.last.round, leastSeconds):
		c.anchor, c.moved = c.last, true
		for _, w := range reserves {
			w.crowded = w.crowded || len(plan.out) > 0 // what was measured of it was measured in a crowd
		}
		for _, w := range plan.out {
			s.crowdOut(now, r, w, plan.speed)
		}
		s.admit(now, plan.in...)
	case c.measured && slices.Contains(plan.out, onTrial):
		s.crowdOut(now, r, onTrial, plan.speed)
	default:
		c.onTrial = c.nextTrial(now, r, inUse, reserves)
		if c.onTrial != nil {
			s.admit(now, c.onTrial)
		}
	}
}

// nextTrial returns the worker to try next, if any is due and affordable: one that
// would do better in the place of the slowest, or else whose turn it is.
func (c *crowd) nextTrial(now time.Duration, r *round, inUse, reserves []*worker) *worker {
	due := slices.DeleteFunc(reserves, func(w *worker) bool { return now < w.retryAt })
	if len(due) == 0 {
		return nil
	}
	speed := summedSpeed(inUse)
	swapped := summedSpeed(inUse[:len(inUse)-1]) + summedSpeed(due[:1])
	if gain := float64(r.Samples) * (1/speed - 1/swapped) / c.last.round; gain >= leastGain && c.affords(now, gain) {
		return due[0]
	}
	if !c.affords(now, retryBudget) {
		return nil
	}
	// A worker that is ten times as fast is tried ten times as often.
	turn := func(w *worker) float64 { return w.backoff.Seconds() * w.train.perSample }
	return slices.MinFunc(due, func(a, b *worker) int { return cmp.Compare(turn(a), turn(b)) })
}

func summedSpeed(workers []*worker) (speed float64) {
	for _, w := range workers {
		speed += 1 / w.train.perSample
	}
	return speed
}

func (s *Scheduler) admit(now time.Duration, workers ...*worker) {
	for _, w := range workers {
		s.crowd.wokeAt, s.crowd.waking, s.crowd.harm = now, true, 0
		s.wake(w)
	}
}

// crowdOut stands w by, beside others whose speeds add up to others.
func (s *Scheduler) crowdOut(now time.Duration, r *round, w *worker, others float64) {
	c, speed := &s.crowd, 1/w.train.perSample
	batch := max(c.trafficCost*others*(others+speed)/speed, float64(r.Samples+r.minBatch))
	w.crowded, w.trials = true, 0
	s.standBy(now, w, 0, Shortfall{
		Needs: seconds(w.train.entry(r.minBatch)), Round: seconds(c.last.round), TrafficCost: max(seconds(c.trafficCost), 1),
		Batch: int(min(batch, MaxRound)), Gain: speed / (others + speed),
	})
}
