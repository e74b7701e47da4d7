package simulate

import (
	"math/rand/v2"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/replication"
	"github.com/swarm/swarm/internal/round/schedule"
)

// A run is the simulated coordinator. It follows package run, and its methods have the
// names that they have there.
type run struct {
	*clock
	Job
	coordinator Costs
	rng         *rand.Rand
	machines    []*machine // by id

	sched    *schedule.Scheduler
	replicas *replication.State
	codecs   codecChoice
	deltas   []delta // the one after each training round
	events   lane
	alarm    time.Duration

	started, ended bool
	progress       recipe.Progress
	shaper         shaper
	headStart      headStart // that the last training round gave
	open           *round    // It is nil between rounds.
	pace           float64   // seconds that recent steps have taken, or 0
	roundSeconds   float64   // the same for recent rounds
	evaluation     evaluation
	sampling       sampling
	tally          tally
}

// newRun returns a run that all of the fleet's machines have just dialled.
func newRun(job Job, fleet Fleet) *run {
	if job.MinWorkers == 0 || job.MinWorkers > len(fleet.Machines) {
		job.MinWorkers = len(fleet.Machines)
	}
	r := &run{
		clock: new(clock), Job: job, coordinator: fleet.Coordinator, rng: rand.New(rand.NewPCG(job.Plan.Seed, 1)),
		sched: schedule.New(job.Policy), replicas: replication.New(replication.Replica{}, exact.Estimate(job.Values), job.FrozenBytes > 0),
	}
	r.progress.Steps = job.Plan.Steps
	r.tally.Roles = make([]Role, len(fleet.Machines))
	r.defineCodecs()
	sharedDown, sharedUp := fleet.Shared.media(r.clock)
	for i, spec := range fleet.Machines {
		m := &machine{Machine: spec, run: r, id: schedule.WorkerID(i)}
		m.down = path{clock: r.clock, latency: spec.Link.RoundTrip / 2}
		if !spec.Direct {
			m.down.latency += fleet.Shared.RoundTrip / 2
		}
		m.up = m.down
		m.down.own, m.up.own = spec.Link.media(r.clock)
		if !spec.Direct {
			m.down.shared, m.up.shared = sharedDown, sharedUp
		}
		r.machines = append(r.machines, m)
	}
	for _, m := range r.machines {
		r.join(m)
	}
	return r
}

// handle has the coordinator act on an event, once it has finished with those before.
func (r *run) handle(event func()) {
	r.events.add(func(done func()) {
		event()
		r.advance(nil, done)
	})
}

// advance carries out actions, and then whatever else is due, until there is nothing to do
// but wait. Where the coordinator has to compute, it goes on after that time.
func (r *run) advance(actions []schedule.Action, done func()) {
	for {
		if len(actions) == 0 {
			actions = r.sched.Advance(r.at())
		}
		if len(actions) == 0 {
			if r.next() {
				continue
			}
			r.setAlarm()
			r.after(0, done)
			return
		}
		busy := r.carryOut(actions[0])
		actions = actions[1:]
		if busy > 0 {
			r.open.coordinatorSeconds += busy
			r.after(busy, func() { r.advance(actions, done) })
			return
		}
	}
}

// carryOut does an action, and returns the seconds that it takes the coordinator.
func (r *run) carryOut(a schedule.Action) (busy float64) {
	switch m := r.machines[a.Worker]; a.Kind {
	case schedule.Grant:
		r.grant(m, a.Lease)
	case schedule.Commit:
		return r.commit(m, a.Lease)
	case schedule.Drop:
		r.after(m.down.latency, func() { m.cancel(a.Lease) })
	case schedule.Finish:
		return r.roundCovered()
	case schedule.StandBy:
		m.standBy(a.Shortfall)
		r.feed(m)
	case schedule.Wake:
		m.standby = false
		r.replicas.Forgive(m.replicaID())
		r.feed(m)
	}
	return 0
}

// next does whatever is due that no event brings about, and reports whether it did anything.
func (r *run) next() bool {
	switch {
	case r.open != nil && r.open.covered:
		r.closeRound()
	case r.replicas.WantsSnapshot():
		r.takeSnapshot()
	case r.open != nil || r.ended:
		return false
	case !r.started:
		return r.start()
	case r.evaluation.due > 0:
		r.evaluate()
	case r.Plan.Reached(r.progress, r.Epoch):
		r.ended = true
	default:
		return r.openTrainingRound()
	}
	return true
}

// start begins training if enough machines hold the weights.
func (r *run) start() bool {
	holders := 0
	for _, m := range r.machines {
		if m.current {
			holders++
		}
	}
	if holders < r.MinWorkers {
		return false
	}
	r.evaluation.due = min(r.EvalSamples, 1) // of the untrained model
	if r.Plan.GlobalBatch == recipe.FleetBatch {
		r.chooseCodecs(schedule.Train, 1)
		r.Plan.GlobalBatch = max(r.sched.FleetBatch(), r.DefaultBatch)
	}
	r.started, r.tally.StartSeconds = true, r.now
	return true
}

func (r *run) setAlarm() {
	at := r.sched.Alarm()
	if at == r.alarm || at == schedule.Never {
		return
	}
	r.alarm = at
	wait := (at - r.at() + time.Microsecond).Seconds()
	if r.Policy == schedule.Profile && r.open != nil {
		// That policy repeats that a lease is overdue twenty times a second, which changes nothing here.
		wait = max(wait, r.now-r.open.opened)
	}
	r.after(wait, func() { r.handle(func() {}) })
}
