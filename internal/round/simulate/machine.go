package simulate

import (
	"math"
	"strconv"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
)

const (
	jitter     = 0.05 // of a lease's compute time, either way
	frameBytes = 100  // a lease or a result, beside its payload

	// A gradient's tensors are sent as the last backward pass finishes them. That pass is of
	// about passTokens, or one sample if that is longer, and is backwardShare of their time.
	passTokens    = 256
	backwardShare = 2.0 / 3

	// A warm-up takes warmUpSeconds and a gradient of one sample, which it repeats if that
	// took less than coldStart.
	warmUpSeconds, coldStart = 0.05, 1
)

// A machine is a simulated worker, and the coordinator's end of its link.
type machine struct {
	Machine
	run *run
	id  schedule.WorkerID

	down, up      path
	outbox, inbox lane        // what the coordinator has yet to send it, and what it has yet to act on
	computing     *assignment // It is nil unless the machine's engine is at work on a lease.
	lead          lead

	// This is what the coordinator knows of it.
	enlisted         bool // Its engine is warm.
	current          bool // A lease sent now would find the present weights.
	standby, excused bool // The scheduler has no use for it; it cannot take the present kind of round.
	idle             Reason
	link             autocodec.Link
	tunedFor         [2]compress.Codec
	snapshotTook     time.Duration

	// trip is the seconds from the end of its local steps until it has the round's delta.
	// While onTrip, that is being measured from computedAt.
	trip       float64
	onTrip     bool
	computedAt time.Duration
}

func (m *machine) resting() bool { return m.standby || m.excused }

func (m *machine) tasks() schedule.Task {
	if m.StepsLocally {
		return schedule.Train | schedule.Evaluate | schedule.StepLocally
	}
	return schedule.Train | schedule.Evaluate
}

func (m *machine) member(speed float64) schedule.Member {
	return schedule.Member{Name: strconv.Itoa(int(m.id)), Batch: m.Batch, Quota: m.Quota, Tasks: m.tasks(), Speed: speed}
}

// send queues bytes for m, which acts on them after all that came before.
func (m *machine) send(bytes int64, act func(done func())) {
	m.outbox.add(func(done func()) {
		m.down.send(bytes, func() {
			m.run.after(m.down.latency, func() { m.inbox.add(act) })
			done()
		})
	})
}

// tell has the coordinator act on a small message from m, which arrived at that time.
func (m *machine) tell(act func(arrived time.Duration)) {
	m.run.after(m.up.latency, func() {
		arrived := m.run.at()
		m.run.handle(func() { act(arrived) })
	})
}

// warmUp has m time its engine, and say that it is ready.
func (m *machine) warmUp() {
	seconds := m.Gradient + m.Sample
	if seconds < coldStart {
		seconds *= 2
	}
	m.run.after(warmUpSeconds+seconds, func() {
		m.tell(func(time.Duration) { m.run.enlist(m, 1/(m.Sample+m.Gradient/float64(m.Batch))) })
	})
}

// An assignment is a lease as its machine sees it.
type assignment struct {
	*schedule.Lease
	steps int // under StepLocally
	codec compress.Codec

	nextSteps, nextSamples int // of the head start that comes with it

	began, seconds float64 // of its computing
	batches        int     // It can be cancelled between these.
	answer         func(schedule.Report)
}

// An effort is the seconds that a lease takes in a machine's engine.
type effort struct {
	samples float64 // This part grows with them.
	steps   float64 // This part is paid for each step, however small its batch.
}

// stepSeconds returns what a local step takes beside its samples.
func (m *machine) stepSeconds() float64 { return m.Gradient + m.Optimizer }

// effort returns that of a lease, without the jitter.
func (m *machine) effort(l *schedule.Lease, steps int) effort {
	switch n := float64(l.Len()); l.Task {
	case schedule.Evaluate:
		return effort{samples: n * m.HeldOut}
	case schedule.StepLocally: // The replica is copied before the steps, and put back after them.
		return effort{n * m.Sample, float64(steps)*m.stepSeconds() + 2*m.run.coding(m.Costs, exact)}
	default:
		return effort{n * m.Sample, m.Gradient}
	}
}

// work does a lease, once any head start has given up the engine. m acts on nothing else
// until it calls done.
func (m *machine) work(a *assignment, done func()) {
	wait := m.lead.stop(m.run.now)
	if a.Begun == 0 && a.Task != schedule.Evaluate { // The head start is dropped at once.
		wait, m.lead = 0, lead{}
	}
	m.run.after(wait, func() { m.compute(a, done) })
}

// compute does a lease in its three stages: compute, upload and answer.
func (m *machine) compute(a *assignment, done func()) {
	r, e, ahead := m.run, m.effort(a.Lease, a.steps), 0.0
	if a.Begun > 0 {
		ahead = min(m.lead.done, e.samples+e.steps)
	}
	a.began, a.seconds = r.now, (e.samples+e.steps-ahead)*(1+jitter*(2*r.rng.Float64()-1))
	a.batches = max(a.Accumulation, a.steps, 1)
	a.answer = func(report schedule.Report) {
		m.tell(func(arrived time.Duration) { r.sched.Report(arrived, report) })
		done()
	}
	if a.Settled() {
		a.answer(schedule.Report{Lease: a.ID, Outcome: schedule.Cancelled})
		return
	}

	m.computing = a
	overlap := m.overlap(a)
	r.after(a.seconds-overlap, func() {
		if m.computing != a {
			return
		}
		m.computing = nil
		report := schedule.Report{Lease: a.ID, Samples: a.Len(), Compute: duration(ahead + a.seconds)}
		if a.Task == schedule.Evaluate {
			a.answer(report)
			return
		}
		report.Norm = 1
		m.beginHeadStart(a)
		m.upload(a, overlap, func() { a.answer(report) })
	})
}

// overlap returns the seconds of a's computing that are left when its upload can begin.
func (m *machine) overlap(a *assignment) float64 {
	if a.Task != schedule.Train {
		return 0
	}
	pass := max(passTokens/float64(max(m.run.Plan.Spec.Format.Context, 1)), 1)
	return backwardShare * a.seconds * min(pass/float64(a.Len()), 1/float64(a.batches))
}

// upload sends a's result while it is encoded, and while the last seconds of it are computed.
func (m *machine) upload(a *assignment, computing float64, done func()) {
	r := m.run
	bytes, computed := a.codec.Estimate(r.Values), r.now+computing
	finished := afterBoth(func() {
		m.link.ObserveUpload(r.at(), bytes, duration(r.now-computed+m.up.latency))
		if a.Task == schedule.StepLocally && !a.Settled() && !a.Trial() {
			m.computedAt, m.onTrip = duration(computed), true
		}
		done()
	})
	encoding := r.coding(m.Costs, a.codec)
	m.lead.began += encoding
	r.after(computing+encoding, finished)
	m.up.send(frameBytes+bytes, finished)
}

// cancel stops work on l at the end of the batch in hand, if m is computing it.
func (m *machine) cancel(l *schedule.Lease) {
	a := m.computing
	if a == nil || a.Lease != l {
		return
	}
	m.computing = nil
	batches := float64(a.batches)
	share := min(math.Floor((m.run.now-a.began)/a.seconds*batches)+1, batches) / batches
	m.run.after(a.began+share*a.seconds-m.run.now, func() {
		a.answer(schedule.Report{Lease: l.ID, Outcome: schedule.Cancelled, Samples: int(share * float64(l.Len())), Compute: duration(share * a.seconds)})
	})
}
