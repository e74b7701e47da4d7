package plan

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/round/simulate"
)

// reasons follow "stands by: ", for one worker or for several.
var reasons = map[simulate.Reason]string{
	simulate.NotNeeded: "a round has too few samples to go round",
	simulate.TooSlow:   "the others finish a round before such a worker would finish its smallest lease",
	simulate.Traffic:   "one more worker's traffic adds more to a round than its work saves",
	simulate.SlowLink:  "such a worker cannot take in the weights' changes as fast as they are made",
	simulate.Drift:     "such a worker's changes reach the others so late that they cost more than its samples bring",
	simulate.NoMemory:  "there is no memory for the optimizer that local steps need; --local-steps 1 needs none",
	simulate.Joining:   "the run ends before the weights have arrived",
}

// forecast simulates the run, if any worker could take part in it.
func (p *planner) forecast(ctx context.Context) error {
	for _, c := range p.crews {
		if !c.fits() {
			c.Reason = "the model does not fit"
		}
	}
	fleet := p.fleet()
	if len(fleet.Machines) == 0 {
		return nil
	}
	if p.Job.MinWorkers > len(fleet.Machines) {
		return optionErrorf("--min-workers is %d, and only %s could join, so the run would never start", p.Job.MinWorkers, plural(int64(len(fleet.Machines)), "worker"))
	}
	o, err := simulate.Run(ctx, p.work.Job, fleet)
	if errors.Is(err, simulate.ErrTooLong) {
		return fmt.Errorf("this job is out of the fleet's reach: %w; choose a smaller model or batch, or a faster fleet or link", err)
	} else if err != nil {
		return err
	}

	p.describeOutcome(o)
	p.noteSimulation(o, len(fleet.Machines))
	if err := p.compare(ctx, fleet, o); err != nil {
		return err
	}
	p.Limit = p.limit(fleet, o)
	return nil
}

// describeOutcome enters the simulated run in the report.
func (p *planner) describeOutcome(o simulate.Outcome) {
	plan := p.work.Plan
	f := &Forecast{
		Seconds:      o.StartSeconds + o.TrainSeconds + o.EvalSeconds,
		StartSeconds: o.StartSeconds, TrainSeconds: o.TrainSeconds, EvalSeconds: o.EvalSeconds,
		Steps: o.Steps, Samples: o.Samples, Rounds: o.Rounds, Evaluations: o.Evaluations, EndsBy: BySteps,
		Recipe: Recipe{
			Optimizer: string(plan.Optimizer), LR: o.Rate, GlobalBatch: int(math.Round(o.Batch)), LocalSteps: max(int(math.Round(o.LocalSteps)), 1),
			Compress: o.Uplink.String(), Downlink: o.Downlink.String(),
		},
		Upgrades: []Upgrade{},
	}
	if p.work.Epoch > 0 {
		f.Epochs = float64(o.Samples) / float64(p.work.Epoch)
	}
	switch {
	case o.Capped:
		f.EndsBy = ByEpochCap
	case plan.Duration > 0:
		f.EndsBy = ByDuration
	case plan.Epochs > 0:
		f.EndsBy = ByEpochs
	}
	p.Forecast = f
	p.assignRoles(o.Roles)
}

// assignRoles adds up what each crew's machines did. They come in the order of the fleet.
func (p *planner) assignRoles(roles []simulate.Role) {
	workers := len(roles)
	for _, c := range p.crews {
		if !c.fits() {
			continue
		}
		var active float64
		idlest := roles[0]
		for _, role := range roles[:c.Count] {
			c.Share += role.Share
			active += role.Active
			if role.Active < idlest.Active {
				idlest = role
			}
		}
		roles = roles[c.Count:]
		c.Working = int(math.Round(active))
		if c.Share >= 1/float64(2*workers) { // It has done a real part, if only in some of the rounds.
			c.Working = max(c.Working, 1)
		}
		if c.Working < c.Count {
			c.Reason = reasons[idlest.Idle]
		}
	}
}

func (p *planner) noteSimulation(o simulate.Outcome, workers int) {
	if workers > 1 && p.Job.MinWorkers == 0 {
		p.assumed("The workers join together, and the run waits for all of them, as with --min-workers %d.", workers)
	}
	if p.work.FrozenBytes > 0 {
		p.assumed("Each worker fetches %s of frozen weights, which it skips if an earlier run left them in its cache.", size(p.work.FrozenBytes))
	}
	if !p.work.spec.External() {
		p.assumed("Samples travel to the workers, which have no copy of the data.")
	}
	p.assumed("Codecs have their usual sizes and speeds, machines keep their pace, and nothing fails.")
	if o.Extrapolated {
		p.assumed("The run's %s go as the %s that were simulated.", plural(o.Rounds, "round"), humanize.Comma(o.SimulatedRounds))
	}
	p.leftOut("The time to read the data, to write checkpoints and to save the model.")
}
