package simulate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
)

// settled is so many steps that a run's first rounds do not count in its mean.
const settled = 1_000_000

func speed(o Outcome) float64 { return float64(o.Samples) / o.TrainSeconds }

// A round is its samples' compute; a delta and the samples down; a gradient up; a round trip;
// and the coordinator's decoding, update and encoding.
func TestLoneMachineMatchesArithmetic(t *testing.T) {
	job, lowBit := synchronous(t, settled, 512), compress.Codec{Kind: compress.LowBit}
	o := mustRun(t, job, fleetOf(uplink, desktop))
	coded, coding := float64(lowBit.Estimate(job.Values)), 1e-9*codingCost[lowBit.Kind]*float64(job.Values)
	want := 512*desktop.Sample + (coded+512*job.SampleBytes)/uplink.Down + coded/uplink.Up + uplink.RoundTrip + 2*coding + laptop.Optimizer
	near(t, "a round's seconds", o.TrainSeconds/settled, want, 0.03)
	near(t, "the first weights' seconds", o.StartSeconds, 4*float64(job.Values)/uplink.Down+warmUpSeconds+1.5*uplink.RoundTrip, 0.01)
	if o.Uplink != lowBit.Kind || o.Downlink != lowBit.Kind {
		t.Errorf("the codecs are %v and %v, want lowbit", o.Uplink, o.Downlink)
	}
}

// A fleet that stood everyone by would never be slower, so it must also gain where it can.
func TestMoreMachinesHelpWhereTheyCanAndCostLittleElsewhere(t *testing.T) {
	const trials = 0.93 // Trying the idle machines again costs some time.
	for i, c := range []struct {
		link      Link
		batch     int
		few, more []Machine
		least     float64 // of the speed of the few
	}{
		{wifi, 32, many(1, server), mixed, trials},
		{uplink, 32, many(1, server), mixed, trials},
		{uplink, 512, many(1, server), mixed, trials},
		{uplink, 512, many(4, desktop), many(40, desktop), trials},
		{wifi, 512, many(1, desktop), many(40, desktop), 2.5},
		{wifi, 4096, many(1, server), mixed, 2.5},
		{cable, 4096, many(4, desktop), many(40, desktop), 3.5},
		{wifi, 512, many(10, desktop), many(400, desktop), trials},
	} {
		job := synchronous(t, settled, c.batch)
		few, more := speed(mustRun(t, job, fleetOf(c.link, c.few...))), speed(mustRun(t, job, fleetOf(c.link, c.more...)))
		if more < c.least*few {
			t.Errorf("case %d: %d machines do %.0f samples/s, and %d of them %.0f", i, len(c.more), more, len(c.few), few)
		}
	}
}

func TestHeadStartsHideTheLink(t *testing.T) {
	job := jobOf(t, schedule.Balanced, recipe.Choices{Goal: recipe.Goal{Steps: 2000}, GlobalBatch: 128, LocalSteps: 20})
	fleet := fleetOf(slow, many(8, pi)...)
	with := mustRun(t, job, fleet)
	job.Plan.Overlaps = false
	without := mustRun(t, job, fleet)

	computing := 2000 * (128/8*pi.Sample + pi.Optimizer)
	near(t, "the training time with head starts", with.TrainSeconds, 1.04*computing, 0.05)
	if with.Time.Link > without.Time.Link/2 || with.Samples != without.Samples {
		t.Errorf("%d samples wait %.0f s for the link, and without head starts %d wait %.0f s", with.Samples, with.Time.Link, without.Samples, without.Time.Link)
	}
}

func TestWhyMachinesStandBy(t *testing.T) {
	snail, small, far := pi, laptop, laptop
	snail.Sample *= 100
	small.StepsLocally = false
	far.Link = Link{Down: mbit / 10, Up: mbit / 10}
	local := jobOf(t, schedule.Balanced, recipe.Choices{Goal: recipe.Goal{Steps: 2000}, LocalSteps: 10})
	unwaiting := synchronous(t, 20, 32)
	unwaiting.MinWorkers = 1
	for name, c := range map[string]struct {
		job  Job
		last Machine
		want []Reason
	}{
		"slow cores":           {synchronous(t, 2000, 32), snail, []Reason{TooSlow}},
		"slow link":            {synchronous(t, 2000, 32), far, []Reason{TooSlow, SlowLink}},
		"slow link, own steps": {jobOf(t, schedule.Balanced, recipe.Choices{}), far, []Reason{Drift, SlowLink}},
		"little memory":        {local, small, []Reason{NoMemory}},
		"still fetching":       {unwaiting, far, []Reason{Joining}},
	} {
		role := mustRun(t, c.job, fleetOf(cable, laptop, c.last)).Roles[1]
		if role.Share > 0.01 || !slices.Contains(c.want, role.Idle) {
			t.Errorf("%s: the machine's role is %+v, want no share for a reason of %v", name, role, c.want)
		}
	}
}

func TestEvenScheduleWaitsForTheSlowest(t *testing.T) {
	job := jobOf(t, schedule.Even, recipe.Choices{Goal: recipe.Goal{Steps: 100}, LR: 2e-3, GlobalBatch: 256})
	o := mustRun(t, job, fleetOf(cable, server, pi))
	near(t, "the slow machine's share", o.Roles[1].Share, 0.5, 0)
	near(t, "the training time", o.TrainSeconds, 100*128*pi.Sample, 0.03)
}

func TestEvaluations(t *testing.T) {
	job := synchronous(t, 1000, 32)
	job.EvalSamples, job.EvalEvery = 3000, 300
	o := mustRun(t, job, fleetOf(cable, pi))
	if o.Evaluations != 5 {
		t.Errorf("there are %d evaluations, want three and one at each end", o.Evaluations)
	}
	near(t, "their time", o.EvalSeconds, 5*3000*pi.HeldOut, 0.05)
}

func TestRunEndsAtTheCapOnPasses(t *testing.T) {
	job := jobOf(t, schedule.Balanced, recipe.Choices{Goal: recipe.Goal{Duration: time.Hour}})
	job.Epoch, job.Plan.MaxEpochs = 10_000, 3
	o := mustRun(t, job, fleetOf(cable, laptop))
	near(t, "the samples", float64(o.Samples), 30_000, 0.01)
	if !o.Capped {
		t.Error("the outcome does not say that the cap ended it")
	}
}

func TestExtrapolationKeepsThePace(t *testing.T) {
	fleet := fleetOf(cable, laptop, laptop, desktop)
	short, long := mustRun(t, synchronous(t, 500, 512), fleet), mustRun(t, synchronous(t, recipe.MaxSteps, 512), fleet)
	if short.Extrapolated || !long.Extrapolated || long.Steps != recipe.MaxSteps || long.SimulatedRounds > 3*maxRounds {
		t.Errorf("%d of %d steps and %d of %d were simulated", short.SimulatedRounds, short.Steps, long.SimulatedRounds, long.Steps)
	}
	near(t, "the long run's speed", speed(long), speed(short), 0.03)
}

// A real run cuts such a round into thousands of leases.
func TestLargestRoundsStayWithinTheBounds(t *testing.T) {
	job := synchronous(t, 100_000, schedule.MaxRound)
	job.EvalSamples = schedule.MaxRound
	near(t, "the speed", speed(mustRun(t, job, fleetOf(cable, server))), 1/server.Sample, 0.03)
}

func TestRunGivesUp(t *testing.T) {
	snail := pi
	snail.Costs = pi.Times(1e9)
	if _, err := Run(t.Context(), synchronous(t, 100, 32), fleetOf(cable, snail)); !errors.Is(err, ErrTooLong) {
		t.Errorf("rounds of many years gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, synchronous(t, 100, 32), fleetOf(cable, pi)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled simulation gave %v", err)
	}
}

// randomCase returns any job on any small fleet.
func randomCase(t *testing.T, seed uint64) (Job, Fleet) {
	rng := rand.New(rand.NewPCG(seed, 0))
	policy := oneOf(rng, schedule.Balanced, schedule.Balanced, schedule.Balanced, schedule.Even, schedule.Profile)
	job := jobOf(t, policy, recipe.Choices{
		Goal: oneOf(rng, recipe.Goal{Steps: 1 + rng.Int64N(300)}, recipe.Goal{Duration: time.Duration(1+rng.IntN(300)) * time.Second}, recipe.Goal{Epochs: 1e-4}),
		LR:   oneOf(rng, 0, 0, 2e-3), GlobalBatch: oneOf(rng, 0, 0, 0, 1, 500, recipe.FleetBatch), LocalSteps: oneOf(rng, 0, 0, 1, 7),
	})
	job.EvalSamples, job.EvalEvery, job.CheckpointEvery = oneOf[int64](rng, 0, 1, 500), oneOf[int64](rng, 0, 0, 25), oneOf[int64](rng, 0, 0, 11)
	job.FrozenBytes, job.MinWorkers = oneOf[int64](rng, 0, 1e7), rng.IntN(3)
	fleet := fleetOf(oneOf(rng, cable, wifi, uplink, slow))
	for range 1 + rng.IntN(9) {
		m := oneOf(rng, pi, pi, laptop, desktop, server)
		m.Link, m.Direct, m.StepsLocally = oneOf(rng, Link{}, Link{}, uplink, Link{Down: mbit, Up: mbit}), rng.IntN(8) == 0, rng.IntN(8) > 0
		fleet.Machines = append(fleet.Machines, m)
	}
	return job, fleet
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func TestAnyRunReachesItsGoalAndAddsUp(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			job, fleet := randomCase(t, seed)
			o := mustRun(t, job, fleet)
			switch goal := job.Plan.Goal; {
			case goal.Steps > 0 && o.Steps != goal.Steps, float64(o.Samples) < goal.Epochs*float64(job.Epoch), o.Steps == 0:
				t.Errorf("the goal is %+v, and it ends after %d steps and %d samples", goal, o.Steps, o.Samples)
			case (o.Evaluations > 0) != (job.EvalSamples > 0):
				t.Errorf("there are %d evaluations of %d samples", o.Evaluations, job.EvalSamples)
			}

			var shares, fastest float64
			for i, role := range o.Roles {
				shares += role.Share
				fastest += 1 / fleet.Machines[i].Sample / (1 - jitter)
			}
			near(t, "the shares' sum", shares, 1, 1e-9)
			near(t, "the parts of the time", o.Time.Samples+o.Time.Steps+o.Time.Link+o.Time.Coordinator, o.TrainSeconds, 1e-9)
			// A head start goes on until an evaluation's lease arrives, which is outside the training time.
			if speed := float64(o.Samples) / (o.TrainSeconds + o.EvalSeconds); speed > fastest {
				t.Errorf("it does %.0f samples/s, on machines that can do %.0f", speed, fastest)
			}
			if seed < 20 && !reflect.DeepEqual(o, mustRun(t, job, fleet)) {
				t.Error("a second simulation differs")
			}
		})
	}
}

func TestDurationIsFilled(t *testing.T) {
	for _, length := range []time.Duration{3 * time.Minute, 1000 * time.Hour} {
		for _, localSteps := range []int{0, 1} {
			job := jobOf(t, schedule.Balanced, recipe.Choices{Goal: recipe.Goal{Duration: length}, LocalSteps: localSteps})
			o := mustRun(t, job, fleetOf(slow, many(8, pi)...))
			near(t, fmt.Sprintf("the training time with --local-steps %d", localSteps), o.TrainSeconds, length.Seconds(), 0.05)
		}
	}
}

func TestSecondsToMatch(t *testing.T) {
	match := func(job Job, fleet Fleet, o Outcome) float64 {
		t.Helper()
		seconds, _, err := SecondsToMatch(t.Context(), job, fleet, o)
		if err != nil {
			t.Fatal(err)
		}
		return seconds
	}
	half := pi
	half.Costs = pi.Times(2)
	for _, goal := range []recipe.Goal{{Steps: 750}, {Duration: 10 * time.Minute}, {Epochs: 2e-4}} {
		job, one, eight := jobOf(t, schedule.Balanced, recipe.Choices{Goal: goal}), fleetOf(cable, pi), fleetOf(slow, many(8, pi)...)
		alone, together := mustRun(t, job, one), mustRun(t, job, eight)
		near(t, fmt.Sprintf("%+v, the same fleet", goal), match(job, one, alone), alone.TrainSeconds, 0.001)
		near(t, fmt.Sprintf("%+v, half its speed", goal), match(job, fleetOf(cable, half), alone), 2*alone.TrainSeconds, 0.05)

		// A fleet's samples are worth less than one machine's, so it gains less than its speed.
		if sooner, faster := match(job, one, together)/together.TrainSeconds, speed(together)/speed(alone); sooner < 1 || sooner >= faster {
			t.Errorf("%+v: eight machines have %.2f times the speed of one, and reach a loss %.2f times sooner", goal, faster, sooner)
		}
	}
}
