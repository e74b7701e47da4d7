package simulate

import (
	"cmp"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
)

// These bound the decoded samples in one lease, as in package run.
const maxTrainingBytes, maxEvaluationBytes = 64 << 20, 2 << 20

// A round that needs more than leasesInARow of that size is simulated with larger ones, to
// bound the events. Beside so many samples, what each lease adds is slight.
const leasesInARow = 8

// A round is the gathering of a step's gradients, of local steps, or of an evaluation.
type round struct {
	task    schedule.Task
	samples int
	opened  float64
	covered bool // All its results are in.

	// A training round has a shape, which was made for these workers. One of local steps may
	// continue the last round's head start, and give one on the next.
	shape       recipe.Shape
	workers     recipe.Fleet
	begun, next headStart

	parts              []part                   // by machine
	uploads            map[int64]compress.Codec // by lease
	coordinatorSeconds float64
}

// A part is what one machine committed to a round.
type part struct {
	samples int
	effort
	codec compress.Codec
}

// steps returns how many the round takes the model.
func (rd *round) steps() int64 { return int64(max(rd.shape.LocalSteps, 1)) }

// begin opens a round, of which its task, its samples and any shape are set.
func (r *run) begin(rd *round) {
	rd.opened, rd.parts, rd.uploads = r.now, make([]part, len(r.machines)), make(map[int64]compress.Codec)
	r.open = rd
	limit, decoded := maxTrainingBytes, 4*max(r.Plan.Spec.Format.MaxRecord(), 16)
	if rd.task == schedule.Evaluate {
		limit = maxEvaluationBytes
	}
	maxLease := max(min(limit/decoded, handshake.MaxLease), rd.samples/leasesInARow)
	r.sched.Open(r.at(), schedule.Work{
		Task: rd.task, Samples: rd.samples, MaxLease: maxLease,
		Steps: rd.shape.LocalSteps, StepCost: recipe.StepCost, Begun: rd.begun.held(), BegunSteps: rd.begun.steps,
	})
}

// openTrainingRound begins the next step, and reports whether it could.
func (r *run) openTrainingRound() bool {
	shape, workers := r.nextShape()
	if shape.Batch == 0 {
		return false
	}
	rd := &round{task: schedule.Train, samples: shape.Batch, shape: shape, workers: workers}
	if shape.LocalSteps > 0 {
		r.planLocalSteps(rd)
	}
	r.excuse(rd.task)
	r.chooseCodecs(rd.task, rd.samples)
	r.begin(rd)
	return true
}

// planLocalSteps makes rd a round of local steps. It continues the last round's head start,
// unless that is as much as all of it.
func (r *run) planLocalSteps(rd *round) {
	g := &r.progress
	steps, rates := r.Plan.Rates(*g, rd.shape, rd.shape.Pace(rd.workers), r.Epoch)
	g.Steps = steps
	rd.next = headStart{steps: len(r.Plan.HeadStart(*g, rd.shape, rd.workers, r.Epoch)), blocks: make(map[schedule.WorkerID]*block)}
	rd.task, rd.shape.LocalSteps, rd.samples = schedule.StepLocally, len(rates), len(rates)*rd.shape.Batch
	if h := r.headStart; h.size > 0 && h.size < rd.samples && h.steps < len(rates) {
		rd.begun = h
	}
}

// excuse stands by the machines that cannot take part in a kind of round, and brings back
// those that now can.
func (r *run) excuse(task schedule.Task) {
	for _, m := range r.machines {
		if excused := m.enlisted && m.tasks()&task == 0; excused != m.excused {
			m.excused = excused
			r.feed(m)
		}
	}
}

// grant sends m a lease of the open round, with its samples.
func (r *run) grant(m *machine, l *schedule.Lease) {
	rd := r.open
	a := &assignment{Lease: l, steps: rd.shape.LocalSteps, codec: m.link.Uplink}
	rd.uploads[l.ID] = a.codec
	if l.Task == schedule.StepLocally {
		speed, _ := r.sched.Speed(m.id)
		batch := max(min(rd.shape.BatchFor(speed, rd.workers), 2*float64(l.Len())/float64(a.steps)), 1)
		a.nextSteps, a.nextSamples = rd.next.steps, rd.next.give(l, batch, rd.samples)
	}
	each := r.SampleBytes
	if m.link.Down.Slow() {
		each = r.PackedSampleBytes
	}
	m.send(frameBytes+int64(each*float64(l.Len()-l.Begun+a.nextSamples)), func(done func()) { m.work(a, done) })
}

// commit adds a result to the open round, and returns the seconds that decoding it takes.
func (r *run) commit(m *machine, l *schedule.Lease) float64 {
	if l.Task == schedule.Evaluate {
		return 0
	}
	r.open.next.commit(l)
	p, e := &r.open.parts[m.id], m.effort(l, r.open.shape.LocalSteps)
	*p = part{p.samples + l.Len(), effort{p.effort.samples + e.samples, p.steps + e.steps}, r.open.uploads[l.ID]}
	return r.coding(r.coordinator, p.codec)
}

// roundCovered acts on a round whose results are all in, and returns the seconds that
// updating the model takes.
func (r *run) roundCovered() float64 {
	r.open.covered = true
	if r.open.task == schedule.Evaluate {
		return 0
	}
	update := r.coordinator.Optimizer
	if r.open.task == schedule.StepLocally { // The coordinator only averages.
		update = r.coding(r.coordinator, exact)
	}
	update += r.coding(r.coordinator, r.codecs.downlink)
	r.restSlowLinks()
	r.sendDelta(update)
	return update
}

// closeRound ends a covered round, once the coordinator has done its part.
func (r *run) closeRound() {
	rd, seconds := r.open, r.now-r.open.opened
	r.open = nil
	if rd.task == schedule.Evaluate {
		r.tally.Evaluations += r.evaluation.due
		r.tally.EvalSeconds += float64(r.evaluation.due) * seconds
		r.evaluation = evaluation{lastStep: r.progress.Step}
		return
	}

	g, before := &r.progress, r.progress.Step
	repeats := r.repeats(rd, seconds)
	if repeats > 1 {
		r.tally.Extrapolated = true
	}
	for _, n := range []int64{repeats - 1, 1} { // The recipe judges the last as it would in a real run.
		if rd.task == schedule.Train || repeats > 1 {
			g.Steps = r.expectedSteps(rd, seconds)
		}
		g.Step += n * rd.steps()
		g.Samples += n * int64(rd.samples)
		g.TrainSeconds += float64(n) * seconds
	}
	g.Batch, r.headStart = rd.shape.Batch, rd.next
	for range rd.steps() {
		r.pace = 0.9*cmp.Or(r.pace, seconds/float64(rd.steps())) + 0.1*seconds/float64(rd.steps())
	}
	r.roundSeconds = r.pace * float64(rd.steps())
	r.shaper.observe(rd, seconds)
	r.count(rd, seconds, repeats)
	r.evaluation.due = r.evaluationsDue(before)
}

// expectedSteps returns those of the whole run, if it goes on at the recent pace.
func (r *run) expectedSteps(rd *round, seconds float64) int64 {
	steps, _ := r.Plan.Next(r.progress, recipe.Round{Samples: int64(rd.shape.Batch), Seconds: seconds / float64(rd.steps()), Pace: r.pace}, r.Epoch)
	return steps
}
