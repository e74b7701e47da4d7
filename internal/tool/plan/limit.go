package plan

import (
	"fmt"
	"math"

	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/round/simulate"
)

const (
	// Computing is the useful part of a run, so another counts as its limit from this share of it.
	overheadShare = 0.35

	// The recipe hides a slow link by changing the rounds, at a cost in loss. So a link is
	// also the limit if a faster one would gain this much.
	linkGain = 1.25

	// A fleet whose gain over its best machine is under this share of its gain in speed
	// is limited by its steps.
	leastEfficiency = 0.5
)

// limit says what holds the run back. It follows compare.
func (p *planner) limit(fleet simulate.Fleet, o simulate.Outcome) Limit {
	t := o.Time
	l := Limit{SampleSeconds: t.Samples, StepSeconds: t.Steps, LinkSeconds: t.Link, CoordinatorSeconds: t.Coordinator}
	var faster Upgrade
	for _, u := range p.Upgrades {
		if u.LinkFactor > faster.LinkFactor {
			faster = u
		}
	}
	sum, best, worst := 0.0, 0.0, math.Inf(1)
	for _, m := range fleet.Machines {
		sum, best, worst = sum+1/m.Sample, max(best, 1/m.Sample), min(worst, 1/m.Sample)
	}
	inefficient := p.Alone != nil && p.Alone.TimesSooner < leastEfficiency*sum/best

	switch large := overheadShare * o.TrainSeconds; {
	case t.Coordinator >= large && t.Coordinator >= t.Link:
		l.Kind, l.Text = CoordinatorLimit, fmt.Sprintf("The coordinator: the workers wait for it for %s of the time.", percent(t.Coordinator/o.TrainSeconds))
	case t.Link >= large:
		l.Kind, l.Text = LinkLimit, fmt.Sprintf("The link: transfers and their codecs take %s of the time.", percent(t.Link/o.TrainSeconds))
	case faster.TimesSooner >= linkGain:
		l.Kind, l.Text = LinkLimit, fmt.Sprintf("The link: rounds are made long to spare it, and so do less for the loss. One %g times as fast would reach that loss %s times sooner.",
			faster.LinkFactor, times(faster.TimesSooner))
	case t.Steps >= large:
		l.Kind, l.Text = StepsLimit, fmt.Sprintf("The steps in a row: what each costs a worker, however small its batch, takes %s of the time.", percent(t.Steps/o.TrainSeconds))
	case inefficient && p.work.Policy != schedule.Balanced && worst < leastEfficiency*best:
		l.Kind, l.Text = CoresLimit, fmt.Sprintf("The slowest worker's cores: under --schedule %s every round waits for it, which --schedule balanced would not.", p.work.Policy)
	case inefficient:
		l.Kind, l.Text = StepsLimit, fmt.Sprintf("The steps in a row: the fleet has %s times its fastest machine's speed, but a loss needs its count of steps, "+
			"and machines can only share the work of each.", times(sum/best))
	default:
		l.Kind, l.Text = CoresLimit, fmt.Sprintf("The cores: computing takes %s of the time.", percent((t.Samples+t.Steps)/o.TrainSeconds))
	}
	return l
}
