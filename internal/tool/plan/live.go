package plan

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/synthetic"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

var errNoLiveModel = errors.New("the live run has no model yet; ask again once a worker has joined it")

// adoptLiveModel makes a job that names no model and no data one of the live run's model.
func adoptLiveModel(c *coordinator.Config, live *status.Run) error {
	switch {
	case c.Model != "" || c.Data != "" || c.Text != nil:
	case slices.Contains(job.Models(), live.Model):
		c.Model = live.Model
	default:
		return optionErrorf("the live run trains %q; give that model's folder as --model", status.Label(live.Model))
	}
	return nil
}

// liveWork returns the workload that the live run's speeds were measured on. Its status names
// the model and counts its trained weights, but does not give the length of a sample.
func (p *planner) liveWork() (w workload, same bool, err error) {
	live, w := p.Live, p.work
	same = live.Model == w.spec.Name && live.Parameters == int64(w.Values)
	if same {
		p.assumed("The live run's samples are as long as this job's.")
	} else {
		w = workload{}
		if slices.Contains(job.Models(), live.Model) { // Any other name would be opened as a folder.
			w.spec, err = job.Shape(job.Options{Model: live.Model})
		}
		w.Values = w.spec.Layout().Len(engine.Trained)
		if err != nil || w.spec.External() || int64(w.Values) != live.Parameters {
			return w, false, optionErrorf("the live run trains %q with %d trained weights, and that does not tell its operations a sample, so its speeds "+
				"cannot be scaled to this job; give the model flags that it has, or give speeds by --profiles", status.Label(live.Model), live.Parameters)
		}
		w.sampleOps = sampleOps(w.spec, synthetic.Samples(w.spec, 1)[0])
		p.assumed("The live run has the usual samples of %s, and this job's take %s times their operations, and so their time.", live.Model, status.Figure(p.work.sampleOps/w.sampleOps))
	}
	w.optimizerOps = optimizerOps(w.spec, optim.Kind(live.Optimizer))
	return w, same, nil
}

// gatherLive takes the fleet from a coordinator's status.
func (p *planner) gatherLive() error {
	was, same, err := p.liveWork()
	if err != nil {
		return err
	}
	var workers []status.Worker
	unused := 0
	for _, w := range p.Live.Workers {
		switch timed := w.SamplesPerSecond >= minSpeed && w.SamplesPerSecond <= maxSpeed; {
		case w.State == status.Gone:
		case w.State == status.Silent || w.State == status.SetAside || w.Protocol == 1 || !timed:
			unused++
		default:
			workers = append(workers, w)
		}
	}
	if len(workers) == 0 {
		return errors.New("the live run has no worker whose speed it has measured; ask again once one has joined, or give --profiles")
	}
	if unused > 0 {
		p.leftOut("%s of the live run, for being silent, set aside, not yet timed or of protocol version 1.", plural(int64(unused), "worker"))
	}

	p.measured("The live run has timed each worker, and has its free memory as it joined.")
	for _, w := range workers {
		c := p.liveCrew(w, was, same)
		c.machine.Link, c.machine.Direct = p.liveLink(w, workers)
		p.crews = append(p.crews, c)
	}
	if same && p.Live.LocalSteps == 1 && p.Live.Optimizer == string(p.work.Plan.Optimizer) && len(p.Live.Rounds) > 0 {
		var seconds []float64
		for _, round := range p.Live.Rounds {
			seconds = append(seconds, max(round.OptimizerSeconds, 0))
		}
		p.coordinator.Optimizer = median(seconds)
		p.measured("The live coordinator's update takes %s.", span(p.coordinator.Optimizer))
	} else {
		p.assumeCoordinator()
	}
	return nil
}

// liveCrew returns a worker that has been measured on the workload was.
func (p *planner) liveCrew(w status.Worker, was workload, same bool) *crew {
	sample, source := p.liveSample(w, was), Measured
	if !same {
		sample, source = sample*p.work.sampleOps/was.sampleOps, Scaled
	}
	if w.Samples == 0 {
		source = WarmUp
		p.assumed("A worker that has trained on nothing yet keeps the speed of its warm-up or its trial. That is rough; a few rounds would measure it.")
	}

	class, _ := profile.Parse(w.Profile) // One that this version lacks is Unknown.
	c := newCrew(status.Label(w.Name), 1, class, p.work.costs(sample), source)
	c.kind = fmt.Sprint(w.Profile, w.Hardware.Name, w.Hardware.Cores, w.Device)
	if w.BatchSize > 0 { // Sizing the memory takes time in proportion to the batch.
		c.machine.Batch = min(w.BatchSize, profile.Server.Batch())
	}
	switch h := w.Hardware; {
	case p.work.spec.External():
	case w.Tiers.GPUTensors > 0:
		p.leftOut("The memory of workers that train on a GPU; swarm doctor --model says on each whether it fits.")
	default:
		use := profile.SafeUse(profile.Hardware{Cores: min(max(h.Cores, 1), c.machine.Batch), MemoryBytes: h.MemoryBytes, FreeBytes: h.FreeBytes})
		p.work.allot(c, max(use.Threads, 1), use)
		p.assumed("No worker has a --max-memory, which a live run does not tell.")
	}
	return c
}

// liveSample returns the seconds that w takes over a sample of the workload was. Its speed in
// the status also covers what it pays for each step, which the scheduler takes to be
// recipe.StepCost under local steps, and otherwise nothing.
func (p *planner) liveSample(w status.Worker, was workload) float64 {
	sample, batch := 1/w.SamplesPerSecond, min(w.Share, 1)*float64(p.Live.GlobalBatch)
	if batch < 1 {
		return sample
	}
	c := was.costs(sample)
	fixed, allowed := c.Gradient, 0.0
	if p.Live.LocalSteps > 1 {
		fixed, allowed = fixed+c.Optimizer, recipe.StepCost
	}
	return sample * (batch + allowed) * sample / (batch*sample + fixed)
}

// liveLink returns w's own link, and whether its traffic bypasses the shared one.
func (p *planner) liveLink(w status.Worker, all []status.Worker) (own simulate.Link, direct bool) {
	if p.Link == (simulate.Link{}) {
		own = linkOf(defaultRate)
		if w.DownBytesPerSecond <= 0 {
			p.assumed("A link that has not been timed yet has %s.", rateOf(own.Down))
			return own, false
		}
		bounded := func(rate float64) float64 { return min(max(rate, minRate/8), maxRate/8) }
		own.Down, own.Up = bounded(w.DownBytesPerSecond), bounded(cmp.Or(w.UpBytesPerSecond, w.DownBytesPerSecond))
		p.measured("The live run has timed each worker's link.")
		p.assumed("Each link keeps its rate, whatever the others carry. If the workers share one, give its rate as --link.")
		return own, false
	}

	// Where every worker seems to be beside the coordinator, --link asks what if they were not.
	p.assumeSharedLink()
	outruns := func(w status.Worker) bool { return w.DownBytesPerSecond > 4*p.Link.Down }
	remote := func(w status.Worker) bool { return !onLoopback(w) }
	crosses := func(w status.Worker) bool { return w.DownBytesPerSecond > 0 && w.DownBytesPerSecond < 2*p.Link.Down }
	if onLoopback(w) && slices.ContainsFunc(all, remote) || outruns(w) && slices.ContainsFunc(all, crosses) {
		p.assumed("%s is beside the coordinator, so its traffic does not cross that link.", status.Label(w.Name))
		return loopback, true
	}
	return own, false
}

func onLoopback(w status.Worker) bool {
	address, err := netip.ParseAddrPort(w.Address)
	return err == nil && address.Addr().IsLoopback()
}
