package run

import (
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/round/schedule"
)

// A phase is where a run stands in its life. Phases follow in the order below. A run
// may skip any before saving, and a pause returns to the phase that it came from.
type phase uint8

const (
	gathering  phase = iota // It waits for enough workers to hold the weights.
	training                // It runs rounds.
	paused                  // It waits for the command to resume.
	stopping                // It has been cut short, and evaluates its last step if there is time.
	saving                  // It writes its result, and tries again if that fails.
	ended                   // Its outcome is settled.
	dismissing              // It tells the workers so.
)

// over reports whether the last round has been run.
func (p phase) over() bool { return p >= saving }

// returnWait is how long a resumed run waits for --min-workers to come back, and for
// their engines. It then goes on with whoever has.
const returnWait = 10 * time.Second

func (r *Run) setPhase(p phase) {
	r.phase = p
	r.fleet.over = p.over()
	r.announceProgress()
}

func (r *Run) started() bool {
	return r.phase != gathering && (r.phase != paused || r.unpaused != gathering)
}

func (r *Run) progressOrder() peer.Progress {
	g := r.progress
	_, rate := r.plan.Next(g, recipe.Round{Samples: int64(max(g.Batch, 1)), Seconds: max(r.history.pace, 1e-3)}, r.model.epoch())
	begun := g.Step > 0 || !r.evaluation.due // A volunteer's first gradient should find a round open.
	return peer.Progress{Step: g.Step, Rate: rate, Training: r.phase == training && begun, Paused: r.phase == paused}
}

func (r *Run) announceProgress() { r.fleet.broadcast(r.progressOrder()) }

// advance carries out what the parts ask for, until there is nothing to do but wait.
func (r *Run) advance() {
	if r.clock.hasSlept() {
		r.interruptRound()
	}
	for {
		actions := r.fleet.sched.Advance(r.clock.Now())
		for _, a := range actions {
			r.carryOut(a)
		}
		if len(actions) == 0 && !r.next() {
			return
		}
	}
}

func (r *Run) carryOut(a schedule.Action) {
	switch m := r.fleet.members[a.Worker]; a.Kind { // m is nil if it has left.
	case schedule.Commit, schedule.Drop:
		if err := r.rounds.settle(m, a.Lease, a.Kind == schedule.Commit); err != nil {
			r.fail(err)
		}
	case schedule.Finish:
		r.roundCovered()
	case schedule.Fail:
		r.roundFailed()
	default:
		if m != nil {
			r.carryOutFor(m, a)
		}
	}
}

func (r *Run) carryOutFor(m *member, a schedule.Action) {
	switch a.Kind {
	case schedule.Grant:
		r.rounds.grant(m, a.Lease)
	case schedule.Overdue:
		r.fleet.checkPulse(m)
	case schedule.Outlier:
		r.rounds.refuseOutlier(m, a.Ratio)
	case schedule.StandBy:
		r.fleet.standBy(m, a.Shortfall)
		r.feeder.feed(m)
	case schedule.Wake:
		r.feeder.wake(m)
	case schedule.SetAside:
		r.fleet.setAside(m)
		r.feeder.feed(m)
	}
}

// next does whatever is due that no event brings about, and reports whether it did
// anything.
func (r *Run) next() bool {
	switch open := r.rounds.open; {
	case r.model == nil:
		return false
	case open != nil && open.covered:
		// An update must wait for the model's readers, and no new one may get ahead of it.
		if r.model.readers > 0 {
			r.trials.hurry(trialGrace)
			return false
		}
		r.step(r.rounds.finish())
	case r.feeder.wantsSnapshot():
		r.takeSnapshot()
	case open != nil || r.phase.over() || r.evaluation.here:
		return false
	case r.trials.cancel != nil && !r.evaluation.due && (r.phase == stopping || r.complete()):
		r.trials.hurry(lastTrialGrace)
		return false
	case r.phase == stopping && !r.evaluation.due:
		r.end(r.ending)
	case !r.evaluation.due && r.complete():
		if !r.plan.Reached(r.progress, r.model.epoch()) {
			r.journal.notef("ending at step %d, since %d evaluations have brought none better than step %d's (--patience)", r.progress.Step, r.best.misses, r.best.Step)
		}
		r.end(finished)
	case r.phase == gathering:
		return r.start()
	case r.phase == paused:
		return false
	case r.evaluation.due:
		return r.evaluate()
	default:
		return r.openTrainingRound()
	}
	return true
}

// complete reports whether the run has had all its steps, or all that --patience allows.
func (r *Run) complete() bool {
	return r.plan.Reached(r.progress, r.model.epoch()) || r.outOfPatience()
}

// start begins training if enough workers hold the weights.
func (r *Run) start() bool {
	waited := r.origin.resumed && r.clock.Now() > r.origin.opened+returnWait && r.fleet.count((*member).building) == 0
	if n := r.fleet.count((*member).holdsWeights); n == 0 || n < r.config.MinWorkers && !waited {
		return false
	}
	if r.config.Started != nil {
		r.config.Started()
	}
	if r.plan.GlobalBatch == recipe.FleetBatch {
		r.fleet.chooseCodecs(schedule.Train, 1)
		r.plan.GlobalBatch = max(r.fleet.sched.FleetBatch(), r.config.Recipe.Defaults.GlobalBatch)
		r.journal.notef("the global batch is %d, which uses every worker", r.plan.GlobalBatch)
	}
	if least := r.model.description.MinBatch; r.plan.GlobalBatch > 0 && r.plan.GlobalBatch < least {
		r.fail(SettingError(fmt.Sprintf("--global-batch is %d, and this model's batch statistics need at least %d", r.plan.GlobalBatch, least)))
		return true
	}
	if r.config.Patience > 0 && r.evalSamples() == 0 {
		r.fail(SettingError("--patience needs held-out data, and this job has none"))
		return true
	}
	r.evaluation.due = r.evaluation.due || r.progress.Step == 0 && r.evalSamples() > 0
	r.saver.lastBegan = r.clock.Now()
	r.setPhase(training)
	r.fleet.reviewWaiting(true)
	return true
}

// A SettingError is a setting that has turned out unable to work.
type SettingError string

func (e SettingError) Error() string { return string(e) }
