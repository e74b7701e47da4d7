// Package plan answers before a run: whether it fits, how long it takes, what limits it,
// which machines help, and what more would bring.
//
//	workload.go   the job, as work and bytes
//	fleet.go      the workers and the coordinator, from one of these three:
//	  group.go      --profiles, with link.go and assume.go
//	  measure.go    this machine
//	  live.go       a coordinator's status
//	memory.go     what fits
//	forecast.go   the simulated run
//	compare.go    the same job on other fleets
//	limit.go      what holds the run back
//	report.go     the answer, which text.go puts in words
package plan

import (
	"context"
	"fmt"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/internal/tool/preview"
	"github.com/swarm/swarm/internal/watch/status"
)

// Options say what to plan. With neither Groups nor Live, the fleet is this machine.
type Options struct {
	Job    coordinator.Config // Its MinWorkers is 0 for all of them.
	Groups []Group
	Live   *status.Run
	Link   simulate.Link // that all workers share; the zero Link is one that was not given
}

// workers counts those that the options name.
func (o Options) workers() (n int) {
	for _, g := range o.Groups {
		n += g.count
	}
	if o.Live != nil {
		for _, w := range o.Live.Workers {
			if w.State != status.Gone {
				n++
			}
		}
	}
	return n
}

// An OptionError is the fault of the flags.
type OptionError string

func (e OptionError) Error() string { return string(e) }

func optionErrorf(format string, args ...any) error { return OptionError(fmt.Sprintf(format, args...)) }

// A planner is one plan in the making.
type planner struct {
	Options
	*Report
	work workload

	crews       []*crew
	shared      simulate.Link
	coordinator simulate.Costs
	host        *host // It is nil unless this machine is among the workers.
}

// Make returns the plan. A job that does not fit is an answer, and no error.
func Make(ctx context.Context, o Options) (*Report, error) {
	p, err := newPlanner(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := p.forecast(ctx); err != nil {
		return nil, err
	}
	for _, c := range p.crews {
		p.Workers = append(p.Workers, c.Worker)
	}
	return p.Report, nil
}

// newPlanner returns one that knows the job and the fleet, and what fits.
func newPlanner(ctx context.Context, o Options) (*planner, error) {
	if n := o.workers(); n > simulate.MaxMachines {
		return nil, optionErrorf("the fleet has %d workers, and a plan can have up to %d", n, simulate.MaxMachines)
	}
	if o.Live != nil {
		if err := adoptLiveModel(&o.Job, o.Live); err != nil {
			return nil, err
		}
	}
	config, err := preview.Open(ctx, o.Job)
	if err != nil {
		return nil, err
	}
	defer config.Job.Close()

	p := &planner{Options: o, Report: &Report{Measured: []string{}, Assumed: []string{}, LeftOut: []string{}}}
	if err := p.describeWork(config); err != nil {
		return nil, err
	}
	if err := p.gatherFleet(ctx); err != nil {
		return nil, err
	}
	p.sizeCoordinator(config.Job)
	return p, nil
}
