// Package simulate runs a job on a fleet in simulated time. The scheduler, the rule for
// codecs, the replication of weights and the recipe are the real ones. Only the machines,
// the links and the loop between those parts are modelled:
//
//	run.go          the coordinator's loop, which does one thing at a time
//	round.go        a round from its opening to its end, with evaluate.go
//	shape.go        the shape of each round
//	headstart.go    the local steps that machines take while they wait for the link
//	codecs.go       the codecs in use
//	feed.go         the weights on their way to the machines
//	machine.go      a worker, and its handling of a lease
//	network.go      links that transfers share, in the time of clock.go
//	extrapolate.go  how a few rounds stand for many
//	outcome.go      what a run came to
//	worth.go        what its samples did for the loss
//
// Nothing fails and nothing is saved. Times are in seconds, and the same input always
// gives the same outcome.
package simulate

import (
	"context"
	"errors"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
)

const (
	// MaxMachines is the largest fleet for which [Run] is quick.
	MaxMachines = 512

	maxEvents  = 2_000_000 // This is several times what the largest fleet takes.
	maxSeconds = 3e8       // This is well within the scheduler's 1e9.
)

// ErrTooLong means that a run is past the bounds of a simulation.
var ErrTooLong = errors.New("a simulation covers up to 9 years and 2 million events, and a few of its rounds would take more")

var errStalled = errors.New("the simulated run has stalled, which is a fault in swarm")

// A Job is what a run would be given, with its defaults filled in.
type Job struct {
	Plan             recipe.Plan
	Policy           schedule.Policy
	Uplink, Downlink *compress.Codec // Each is nil if it is to be chosen from the links.
	DefaultBatch     int             // the least that a recipe.FleetBatch becomes
	MinWorkers       int             // that hold the weights before training starts; 0 is all

	Values      int   // trained weights
	FrozenBytes int64 // that each machine fetches before it builds its engine

	// Epoch is the samples in one pass over the data. It may be 0 if the plan counts no passes.
	Epoch int64

	// These are the mean bytes of a sample on a fast link, and on one where it is packed.
	SampleBytes, PackedSampleBytes float64

	EvalSamples                int64 // 0 means that nothing is evaluated.
	EvalEvery, CheckpointEvery int64 // steps; 0 leaves it to the run
}

// A Fleet is a coordinator, and from 1 to [MaxMachines] workers.
type Fleet struct {
	Machines    []Machine
	Shared      Link // between the coordinator and every machine that is not Direct
	Coordinator Costs
}

// A Machine is a worker.
type Machine struct {
	Costs
	Batch, Quota int  // as in schedule.Member
	StepsLocally bool // It has the memory for an optimizer.

	Link   Link // its own, which comes after the shared one
	Direct bool // Its traffic does not cross the shared link.
}

// Costs are the seconds that a machine takes over each kind of work on the job's model.
type Costs struct {
	Sample    float64 // the forward and backward pass of one
	Gradient  float64 // what a gradient takes beyond its samples, however many they are
	HeldOut   float64 // the forward pass of one sample
	Optimizer float64 // one step
	Value     float64 // copying or adding one weight; codecs take multiples of it
}

// Times returns the costs of a machine that takes that many times as long.
func (c Costs) Times(factor float64) Costs {
	return Costs{factor * c.Sample, factor * c.Gradient, factor * c.HeldOut, factor * c.Optimizer, factor * c.Value}
}

// A Link is a way to and from the coordinator. The zero Link takes no time.
type Link struct {
	Down, Up   float64 // in bytes per second; 0 is no limit
	HalfDuplex bool    // Both directions share Down, as on WiFi.
	RoundTrip  float64
}

// Run simulates the whole of a job. A long one is extrapolated from a bounded number of
// rounds, so the time that Run takes does not depend on the job's length.
func Run(ctx context.Context, job Job, fleet Fleet) (Outcome, error) {
	r := newRun(job, fleet)
	for events := 0; !r.ended; events++ {
		if events%1024 == 0 && ctx.Err() != nil {
			return Outcome{}, ctx.Err()
		}
		if events > maxEvents || r.now > maxSeconds {
			return Outcome{}, ErrTooLong
		}
		if !r.tick() {
			return Outcome{}, errStalled
		}
	}
	return r.outcome(), nil
}
