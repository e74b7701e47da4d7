package simulate

import (
	"cmp"
	"math"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/schedule"
)

// An Outcome is what a run came to.
type Outcome struct {
	// These follow each other, apart from the evaluations, which lie between training rounds.
	StartSeconds, TrainSeconds, EvalSeconds float64

	Steps, Samples, Rounds, Evaluations int64
	Capped                              bool // The limit on passes over the data ended it before its goal.

	// Extrapolated says that the SimulatedRounds stand for more training rounds than they are.
	Extrapolated    bool
	SimulatedRounds int64

	// These describe the kind of round that trained most of the samples.
	Rate             float64 // the peak learning rate
	Batch            float64 // the mean samples in a step
	LocalSteps       float64 // the mean in a round; 0 if rounds are synchronous
	Uplink, Downlink compress.Kind

	Time  Split
	Roles []Role // by machine

	worth worth
}

// A Split divides the training time, in seconds, as the busiest machine of each round saw it.
type Split struct {
	Samples     float64 // computing them
	Steps       float64 // what each step costs it, however small: above all its optimizer
	Coordinator float64 // waiting for that to add up results and update the model
	Link        float64 // the rest, which is transfers and their codecs
}

// A Role is what one machine did.
type Role struct {
	Share  float64 // of the samples
	Active float64 // the share of the training time in whose rounds it had a part
	Idle   Reason  // why it last had none
}

// A Reason says why a machine has no part in rounds.
type Reason uint8

// The reasons.
const (
	NotNeeded Reason = iota // The others took all the samples.
	TooSlow                 // The others finish a round before it would finish its smallest lease.
	Traffic                 // Its traffic adds more to a round than its work saves.
	SlowLink                // Its link cannot keep up with the deltas.
	Drift                   // Its changes reach the others so late that they cost more than its samples bring.
	NoMemory                // It cannot hold the optimizer that local steps need.
	Joining                 // The run ended before it had fetched the weights.
)

// standBy takes the scheduler's word that m has no part. Without a shortfall, it was the run
// that rested m, and gave the reason.
func (m *machine) standBy(s schedule.Shortfall) {
	m.standby = true
	if s.TrafficCost > 0 && s.Needs < s.Round {
		m.idle = Traffic
	} else if s.Needs > 0 {
		m.idle = TooSlow
	}
}

// A tally adds up an Outcome. Until the end its Roles hold samples and seconds, and not shares.
type tally struct {
	Outcome
	sync, local kindTally
}

// A kindTally adds up the rounds of one kind.
type kindTally struct {
	rounds, steps, samples float64
	uplinks, downlinks     [compress.Coarse + 1]float64 // samples, by codec
}

// count enters so many training rounds like rd.
func (r *run) count(rd *round, seconds float64, repeats int64) {
	t, n := &r.tally, float64(repeats)
	t.SimulatedRounds++
	t.Rounds += repeats
	r.addWorth(rd, n)

	k := &t.sync
	if rd.task == schedule.StepLocally {
		k = &t.local
	}
	k.rounds += n
	k.steps += n * float64(rd.steps())
	k.samples += n * float64(rd.samples)
	k.downlinks[r.codecs.downlink.Kind] += n * float64(rd.samples)

	var busiest effort
	for id, p := range rd.parts {
		if p.samples == 0 {
			continue
		}
		k.uplinks[p.codec.Kind] += n * float64(p.samples)
		t.Roles[id].Share += n * float64(p.samples)
		t.Roles[id].Active += n * seconds
		if p.effort.samples+p.steps > busiest.samples+busiest.steps {
			busiest = p.effort
		}
	}
	// Jitter can end a round before its machines' mean effort is spent.
	scale := min(seconds/(busiest.samples+busiest.steps), 1)
	waiting := max(seconds-busiest.samples-busiest.steps, 0)
	coordinator := min(rd.coordinatorSeconds, waiting)
	t.Time.Samples += n * scale * busiest.samples
	t.Time.Steps += n * scale * busiest.steps
	t.Time.Coordinator += n * coordinator
	t.Time.Link += n * (waiting - coordinator)
}

func (r *run) outcome() Outcome {
	o, g, k := r.tally.Outcome, r.progress, r.tally.sync
	o.TrainSeconds, o.Steps, o.Samples, o.Rate = g.TrainSeconds, g.Step, g.Samples, r.Plan.LR
	o.Capped = r.Plan.MaxEpochs > 0 && float64(g.Samples) >= math.Ceil(r.Plan.MaxEpochs*float64(r.Epoch))
	if local := r.tally.local; local.samples > k.samples {
		k = local
		o.LocalSteps = k.steps / k.rounds
	}
	o.Batch, o.Uplink, o.Downlink = k.samples/k.steps, commonest(k.uplinks[:]), commonest(k.downlinks[:])
	for id, m := range r.machines {
		role := &o.Roles[id]
		role.Share /= float64(g.Samples)
		role.Active /= g.TrainSeconds
		role.Idle = m.idle
		if m.excused {
			role.Idle = NoMemory
		} else if m.snapshotTook == 0 {
			role.Idle = cmp.Or(m.idle, Joining)
		}
	}
	return o
}

func commonest(samples []float64) (kind compress.Kind) {
	for k, n := range samples {
		if n > samples[kind] {
			kind = compress.Kind(k)
		}
	}
	return kind
}
