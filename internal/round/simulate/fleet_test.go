package simulate

import (
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
)

// sampleGFLOP is the work of one sample of llama-small, which all of these tests train.
const sampleGFLOP = 0.334

var (
	pi, laptop, desktop, server = device(10, 8, 8), device(100, 32, 1), device(300, 64, 1), device(1000, 256, 1)

	mixed = slices.Concat(many(20, pi), many(10, laptop), many(10, desktop), many(1, server))

	cable  = Link{Down: 940 * mbit, Up: 940 * mbit, RoundTrip: 0.0005}
	wifi   = Link{Down: 100 * mbit, HalfDuplex: true, RoundTrip: 0.005}
	uplink = Link{Down: 10 * mbit, Up: 50 * mbit, RoundTrip: 0.03}
	slow   = Link{Down: 20 * mbit, Up: 20 * mbit, RoundTrip: 0.001}
)

const mbit = 1e6 / 8

// device returns a machine that takes so many nanoseconds over a value.
func device(gflops float64, batch int, nanoseconds float64) Machine {
	sample := sampleGFLOP / gflops
	return Machine{
		Costs: Costs{Sample: sample, HeldOut: sample / 3, Optimizer: 2 * sample, Value: nanoseconds * 1e-9},
		Batch: batch, Quota: 2 * batch, StepsLocally: true,
	}
}

func many(n int, m Machine) []Machine { return slices.Repeat([]Machine{m}, n) }

func fleetOf(shared Link, machines ...Machine) Fleet {
	return Fleet{Machines: machines, Shared: shared, Coordinator: laptop.Costs}
}

// jobOf returns the job that a command with those choices starts.
func jobOf(t *testing.T, policy schedule.Policy, asked recipe.Choices) Job {
	t.Helper()
	spec, err := job.Shape(job.Options{Model: "llama-small"})
	if err != nil {
		t.Fatal(err)
	}
	const epoch, batch = 100_000_000, 32
	balanced, bytes := policy == schedule.Balanced, float64(spec.Format.MaxRecord()+4)
	request := recipe.Request{
		Spec: spec, Seed: 1, EpochSize: epoch, ByProfile: policy == schedule.Profile, Overlaps: balanced, Repeatable: !balanced,
		Asked: asked, Defaults: recipe.Choices{Goal: recipe.Goal{Steps: 750}, LR: 2e-3, GlobalBatch: batch},
	}
	return Job{
		Plan: request.New(), Policy: policy, DefaultBatch: batch, Values: spec.Layout().Len(engine.Trained),
		Epoch: epoch, SampleBytes: bytes, PackedSampleBytes: bytes,
	}
}

// synchronous returns a job of AdamW's synchronous rounds.
func synchronous(t *testing.T, steps int64, batch int) Job {
	return jobOf(t, schedule.Balanced, recipe.Choices{Goal: recipe.Goal{Steps: steps}, LR: 2e-3, GlobalBatch: batch})
}

func mustRun(t *testing.T, job Job, fleet Fleet) Outcome {
	t.Helper()
	o, err := Run(t.Context(), job, fleet)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(got >= want*(1-tolerance) && got <= want*(1+tolerance)) {
		t.Errorf("%s: got %.4g, want within %g%% of %.4g", what, got, 100*tolerance, want)
	}
}
