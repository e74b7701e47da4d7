package run

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/follow"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	// A last save that has failed is tried again after this long, or after several
	// times as long as it took.
	saveRetry = 2 * time.Second

	sayRetryingEvery = time.Minute
)

// An Abort, as the cause of a context's end, makes a run fail with its error. Any other
// cause stops it.
type Abort struct{ Err error }

func (a Abort) Error() string { return a.Err.Error() }

// An Outcome is what a run came to.
type Outcome struct {
	Summary status.Summary
	Status  *status.Run

	// Repeated says that the run had finished before, so that nothing was done.
	Repeated bool

	// Interrupted says that the workers wait for the run to resume, and Superseded that
	// another coordinator has resumed it already.
	Interrupted, Superseded bool

	// Diverged says that the run must be resumed from no later than LastGood.
	Diverged bool
	LastGood int64
}

// An ending is how a run ends, and how far it has come with that.
type ending struct {
	state       status.State
	err         error // why it has failed
	keepWorkers bool  // They should wait for the run to resume.

	// A run that is cut short gets grace, which lasts until deadline, to evaluate its last step.
	grace, deadline time.Duration

	// While the last save fails, it is tried again at retryAt until retrying ends.
	saveErr                  error
	triedAt, retryAt, saidAt time.Duration
	retrying                 context.Context

	outcome Outcome
}

var (
	finished = ending{state: status.Finished}
	stopped  = ending{state: status.Stopped, grace: 30 * time.Second}
	signaled = ending{state: status.Stopped, grace: 4 * time.Second, keepWorkers: true}
)

func (r *Run) interrupt(cause error) {
	if abort, ok := errors.AsType[Abort](cause); ok {
		r.catchUp() // A worker's last words may say more.
		r.fail(abort.Err)
	} else if errors.Is(cause, follow.ErrSuperseded) {
		r.standDown()
	} else {
		r.stop(signaled)
	}
}

// stop cuts the run short. It takes a checkpoint first, and evaluates if there is time.
func (r *Run) stop(how ending) {
	switch {
	case r.phase.over():
	case r.phase == stopping:
		r.end(r.ending)
	case r.progress.Step == r.origin.summary.Steps:
		r.end(how)
	default:
		r.rounds.abandon()
		r.checkpoint()
		seconds := float64(r.evalSamples()) / (forwardOnly * r.history.speed)
		r.evaluation.due = r.health.usable() && r.evaluation.lastTried != r.progress.Step && seconds > 0 && seconds < how.grace.Seconds()
		how.deadline = r.clock.Now() + how.grace
		r.ending = how
		r.setPhase(stopping)
	}
}

func (r *Run) fail(err error) {
	if !r.phase.over() {
		r.end(ending{state: status.Failed, err: err})
	}
}

// diverged ends a run whose loss has gone wrong, so that it resumes from before that.
func (r *Run) diverged(how error) {
	s, step := r.config.Store, r.progress.Step
	r.health.broken = true
	switch {
	case step == 0 && !errors.Is(how, learner.ErrOverflow):
		r.fail(fmt.Errorf("the model cannot take its first step: %w; check its loss and its data", how))
		return
	case !r.saver.claimed && step > 0:
		r.fail(fmt.Errorf("the model cannot go on from step %d: %w. Nothing in %s has changed. Check what is new in the script or its data; if nothing is, move %s away to resume from the checkpoint before it",
			step, how, s.Root, s.CheckpointPath(step)))
		return
	}

	from := "the start"
	if s.FindModel() != "" {
		from += ", which also takes --overwrite"
	}
	if r.saver.claimed {
		r.plan.Diverged = true
		s.Write(rundir.Job, rundir.JSON(r.plan))
		s.RollBack(r.health.LastGood)
		s.Flush()
		if _, kept := s.Steps(); kept > 0 {
			from = fmt.Sprintf("the last good checkpoint, at step %d", kept)
		}
	}
	r.fail(fmt.Errorf("the model has diverged at step %d: %w; run again with a lower --lr and --out %s to go on from %s", step+1, how, s.Root, from))
}

// end stops the rounds, and saves what the run has earned.
func (r *Run) end(how ending) {
	if how.state == status.Finished && !r.health.usable() {
		r.diverged(r.health.complaint(r.progress.Loss))
		return
	}
	r.rounds.abandon()
	r.writeLine()
	r.ending = how
	r.setPhase(saving)
	r.fleet.saveSpeeds()
	if r.hasResult() {
		r.saveResult()
	} else {
		r.conclude()
	}
}

// hasResult reports whether the run has a model that its folder lacks.
func (r *Run) hasResult() bool {
	onDisk, _ := r.config.Store.Steps()
	switch {
	case r.progress.Step == 0 || !r.health.usable():
		return false
	case r.saver.claimed:
		return true
	}
	return r.ending.err == nil && (onDisk != r.progress.Step || r.ending.state == status.Finished && r.origin.lastEnding != status.Finished)
}

// saveResult writes the last checkpoint, the last model and the best one.
func (r *Run) saveResult() {
	r.ending.triedAt, r.ending.retryAt = r.clock.Now(), 0
	result := store.Result{Checkpoint: r.collect(), Exporter: r.exporter()}
	if r.best.Best != nil && r.best.Step == r.progress.Step {
		result.Best = r.best.Best
	}
	r.config.Store.SaveResult(result, func(err error) { r.post(resultEnded{err}) })
}

// resultEnded concludes the run if its last save has worked. Otherwise this process holds
// the only copy of the work, so it keeps trying until it is told to give up.
func (r *Run) resultEnded(err error) {
	e, now := &r.ending, r.clock.Now()
	if err == nil {
		if e.saveErr != nil {
			r.journal.notef("the save has now worked")
		}
		e.saveErr = nil
		r.conclude()
		return
	}

	if e.retrying == nil { // A Ctrl-C must be heard from the moment that the log offers it.
		e.retrying = r.config.RetrySave()
	}
	if e.saveErr == nil || now-e.saidAt >= sayRetryingEvery {
		e.saidAt = now
		r.journal.incident(status.CountFailedSave, "%v. Step %d is held in memory, and saving is tried again until it works. Free some room, or give up with Ctrl-C or swarm stop", err, r.progress.Step)
	}
	if e.saveErr == nil { // The summary should be true even if this process is now killed.
		summary := r.describe().Summary()
		summary.State, summary.Error = string(status.Failed), err.Error()
		r.config.Store.SaveSummary(summary, func(status.Summary, error) {})
	}
	e.saveErr, e.retryAt = err, now+max(saveRetry, 4*(now-e.triedAt))
	r.publish()
}

// giveUpSaving ends the retries. One that is under way may still work.
func (r *Run) giveUpSaving() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	r.ending.retrying = ctx
}

// tickEnding does what is due by the clock in a run that is ending.
func (r *Run) tickEnding() {
	switch e, now := &r.ending, r.clock.Now(); {
	case r.phase == stopping && (now >= e.deadline || r.fleet.waiting.reason != ""):
		r.end(*e)
	case r.phase != saving || e.retryAt == 0:
	case e.retrying.Err() != nil:
		e.state, e.err = status.Failed, errors.Join(e.err, fmt.Errorf("gave up saving step %d: %w", r.progress.Step, e.saveErr))
		r.conclude()
	case now >= e.retryAt:
		r.saveResult()
	}
}

// conclude writes the report and the summary, and only then tells watchers how the run
// has ended. A run that has not claimed its folder leaves any earlier work's as they are.
func (r *Run) conclude() {
	s, e := r.config.Store, &r.ending
	s.Flush()
	r.setPhase(ended)
	last := r.describe()
	e.outcome = Outcome{Summary: last.Summary(), Status: last, Repeated: !r.saver.claimed && e.state == status.Finished, Interrupted: e.keepWorkers}
	e.outcome.Diverged, e.outcome.LastGood = r.plan.Diverged, r.health.LastGood
	e.outcome.Summary.ModelStep, e.outcome.Summary.CheckpointStep = s.Steps()
	if last.Result != nil && last.Result.Best != "" {
		e.outcome.Summary.BestEvalLoss, e.outcome.Summary.BestStep = &last.Best.Loss, last.Best.Step
	}
	if e.err != nil {
		e.outcome.Summary.Error = last.Reason
	}
	if r.ownsFolder() {
		s.SaveSummary(e.outcome.Summary, func(written status.Summary, err error) {
			e.outcome.Summary, e.err = written, errors.Join(e.err, err)
		})
		var report bytes.Buffer
		if err := dashboard.WriteReport(&report, last); err == nil {
			s.Write(rundir.Report, report.Bytes())
		}
		r.saveEvents(false)
		s.Flush()
		for range len(r.own) { // These say what could not be written.
			r.handle(<-r.own)
		}
	}
	r.status.Store(r.describe())
}
