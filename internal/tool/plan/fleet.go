package plan

import (
	"cmp"
	"context"
	"math"

	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

const (
	minSpeed, maxSpeed = 1e-4, 1e9 // of a worker, in samples per second
	maxCores           = 1024
)

// A crew is some equal workers: their row of the report, and each one's simulated machine.
type crew struct {
	Worker
	machine simulate.Machine
	kind    string // Crews of one kind and a like speed are tried only once in comparisons.
}

// fits reports whether the crew's workers could join the run.
func (c *crew) fits() bool { return c.Memory == nil || c.Memory.Fits }

func newCrew(name string, count int, p profile.Profile, costs simulate.Costs, source Source) *crew {
	return &crew{
		Worker:  Worker{Name: name, Count: count, SamplesPerSecond: 1 / costs.Sample, SpeedSource: source},
		machine: simulate.Machine{Costs: costs, Batch: p.Batch(), Quota: p.Batch() * p.Accumulation(), StepsLocally: true},
		kind:    name,
	}
}

// gatherFleet finds the workers, their links and the coordinator.
func (p *planner) gatherFleet(ctx context.Context) error {
	p.shared = p.Link
	p.coordinator = p.work.costsAt(classes[coordinatorProfile].gflops)
	if p.Live != nil {
		return p.gatherLive()
	}
	return p.gatherGroups(ctx)
}

// gatherGroups takes the fleet from --profiles, or else is this machine alone.
func (p *planner) gatherGroups(ctx context.Context) error {
	groups := p.Groups
	if len(groups) == 0 {
		groups = []Group{{name: thisMachine, count: 1, this: true, local: p.Link == simulate.Link{}}}
	}
	remote := false
	for _, g := range groups {
		c, err := p.crewOf(ctx, g)
		if err != nil {
			return err
		}
		c.machine.Link, c.machine.Direct = g.link, g.local
		if g.local {
			c.machine.Link = loopback
		}
		remote = remote || !g.local
		p.crews = append(p.crews, c)
	}

	if remote {
		p.shared = cmp.Or(p.Link, linkOf(defaultRate))
		p.assumeSharedLink()
	}
	if h := p.host; h != nil && h.threads > 0 {
		p.coordinator = h.costs[h.threads]
		p.assumed("The coordinator is this machine, on %s.", plural(int64(h.threads), "thread"))
	} else {
		p.assumeCoordinator()
	}
	return nil
}

func (p *planner) assumeSharedLink() {
	p.assumed("The workers share %s each way, of which %.0f%% is payload, with a round trip of %g ms and no other traffic.",
		rateOf(p.shared.Down), 100*payloadShare, 1e3*p.shared.RoundTrip)
}

func (p *planner) assumeCoordinator() {
	p.assumed("The coordinator is a machine of its own, as fast as a %v.", coordinatorProfile)
}

// crewOf returns a group's workers, less their link.
func (p *planner) crewOf(ctx context.Context, g Group) (*crew, error) {
	class := classes[g.profile]
	memory, threads := class.plan(), class.threads
	if g.this {
		if p.host == nil {
			p.host = detectHost(ctx)
		}
		memory, g.profile, threads = p.host.plan, p.host.plan.Profile, cmp.Or(int(math.Ceil(g.cores)), p.host.plan.Threads)
	}

	var costs simulate.Costs
	source := Given
	switch {
	case g.speed > 0:
		costs = p.work.costs(1 / g.speed)
	case g.gflops > 0:
		costs = p.work.costsAt(g.gflops)
	case g.this:
		var err error
		costs, source, err = p.measureHost(ctx, threads)
		if err != nil {
			return nil, err
		}
		if g.cores > 0 && g.cores < float64(threads) {
			costs, source = costs.Times(float64(threads)/g.cores), Scaled
		}
	default:
		costs, source = p.work.costsAt(class.gflops), Guessed
		p.assumed("Each %v sustains %s GFLOP/s. That is a guess; give speed= as swarm profile measures it there, or plan on a live run.", g.profile, status.Figure(class.gflops))
	}

	switch {
	case g.memory > 0:
		memory = profile.Plan{MemoryBudget: g.memory, MappedBudget: g.memory}
	case !g.this:
		p.assumed("Each %v has %d GiB of memory, and %d%% of it is free.", g.profile, class.memoryGiB, freePercent)
	case memory.MemoryBudget == 0:
		p.leftOut("This machine's memory, which could not be read.")
	default:
		p.measured("This machine has %s of memory free.", size(p.host.hardware.FreeBytes))
		if g.count > 1 || len(p.Groups) > 1 {
			p.assumed("Each worker that is like this machine has its cores and all that memory to itself.")
		}
	}
	c := newCrew(g.name, g.count, g.profile, costs, source)
	p.work.allot(c, threads, memory)
	return c, nil
}

// fleet returns the crews that fit, as the simulator takes them.
func (p *planner) fleet() simulate.Fleet {
	f := simulate.Fleet{Shared: p.shared, Coordinator: p.coordinator}
	for _, c := range p.crews {
		for i := 0; i < c.Count && c.fits(); i++ {
			f.Machines = append(f.Machines, c.machine)
		}
	}
	return f
}
