package plan

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/swarm/swarm/internal/round/simulate"
)

// Each comparison is a simulation, so only the fastest maxKinds kinds of worker are tried.
const maxKinds = 6

// linkFactors are how many times as fast the links are tried.
var linkFactors = []float64{2, 10}

// A trial is another fleet, and its training time to the planned run's loss.
type trial struct {
	Upgrade
	fleet simulate.Fleet
}

// compare tries the job on each kind of worker alone, with one more of each, and with faster links.
func (p *planner) compare(ctx context.Context, fleet simulate.Fleet, planned simulate.Outcome) error {
	var alone, upgrades []*trial
	for _, c := range p.kinds() {
		if len(fleet.Machines) > 1 {
			lone := &trial{Upgrade{Worker: c.Name}, fleet}
			lone.fleet.Machines = []simulate.Machine{c.machine}
			alone = append(alone, lone)
		}
		upgrades = append(upgrades, &trial{Upgrade{Worker: c.Name}, p.withAnother(fleet, c.machine)})
	}
	if slices.ContainsFunc(fleet.Machines, func(m simulate.Machine) bool { return !m.Direct }) {
		for _, factor := range linkFactors {
			upgrades = append(upgrades, &trial{Upgrade{LinkFactor: factor}, withFasterLinks(fleet, factor)})
		}
	}
	if err := p.try(ctx, slices.Concat(upgrades, alone), planned); err != nil {
		return err
	}

	for _, t := range upgrades {
		if t.TrainSeconds > 0 {
			t.TimesSooner = planned.TrainSeconds / t.TrainSeconds
			p.Upgrades = append(p.Upgrades, t.Upgrade)
		}
	}
	for _, t := range alone {
		if t.TrainSeconds > 0 && (p.Alone == nil || t.TrainSeconds < p.Alone.TrainSeconds) {
			p.Alone = &Alone{Worker: t.Worker, TrainSeconds: t.TrainSeconds, TimesSooner: t.TrainSeconds / planned.TrainSeconds}
		}
	}
	p.assumed("Times to the same loss follow the recipe's rule of thumb, which was fitted to small Llamas. No loss is predicted.")
	return nil
}

// try finds the TrainSeconds of each trial. They stay 0 for a fleet that is too slow to simulate.
func (p *planner) try(ctx context.Context, trials []*trial, planned simulate.Outcome) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range trials {
		all.Go(func() (err error) {
			t.TrainSeconds, _, err = simulate.SecondsToMatch(ctx, p.work.Job, t.fleet, planned)
			if errors.Is(err, simulate.ErrTooLong) {
				return nil
			}
			return err
		})
	}
	return all.Wait()
}

// kinds returns the fastest crew of each kind that fits, the fastest first.
func (p *planner) kinds() (kinds []*crew) {
	for _, c := range slices.SortedStableFunc(slices.Values(p.crews), func(a, b *crew) int { return cmp.Compare(b.SamplesPerSecond, a.SamplesPerSecond) }) {
		alike := func(k *crew) bool { return k.kind == c.kind && k.SamplesPerSecond < 2*c.SamplesPerSecond }
		if c.fits() && !slices.ContainsFunc(kinds, alike) {
			kinds = append(kinds, c)
		}
	}
	if len(kinds) > maxKinds {
		p.leftOut("Comparisons for all but the %d fastest kinds of worker.", maxKinds)
	}
	return kinds[:min(len(kinds), maxKinds)]
}

// withAnother adds a machine like m. If m is the coordinator's own, the new one is behind the shared link.
func (p *planner) withAnother(f simulate.Fleet, m simulate.Machine) simulate.Fleet {
	if m.Direct {
		m.Link, m.Direct = simulate.Link{}, false
		f.Shared = cmp.Or(f.Shared, linkOf(defaultRate))
		p.assumed("One more machine like the coordinator's would be behind the shared link, of %s.", rateOf(f.Shared.Down))
	}
	f.Machines = append(slices.Clone(f.Machines), m)
	return f
}

func withFasterLinks(f simulate.Fleet, factor float64) simulate.Fleet {
	speedUp := func(l *simulate.Link) { l.Down, l.Up = factor*l.Down, factor*l.Up }
	speedUp(&f.Shared)
	f.Machines = slices.Clone(f.Machines)
	for i := range f.Machines {
		if m := &f.Machines[i]; !m.Direct {
			speedUp(&m.Link)
		}
	}
	return f
}
