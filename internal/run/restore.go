package run

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/store/checkpoint"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// maxUsageBytes is above the heat map's counts for the most tensors that a model may have.
const maxUsageBytes = 64 << 20

// An origin is what a run began from.
type origin struct {
	opened     time.Duration
	resumed    bool           // The folder has trained this job before, so workers may be looking for it.
	replaces   bool           // The folder holds another run, or another's model, which is to be overwritten.
	copied     bool           // The last step was another coordinator's, and none has been taken here.
	lastEnding status.State   // as the folder's summary had it
	summary    status.Summary // of the checkpoint that the run resumed from, if any

	supplier *member // the worker that is sending a new model
}

// ownsFolder reports whether the run may write in its folder. Earlier work there must outlive
// a run that fails to take a step.
func (r *Run) ownsFolder() bool {
	return r.saver.claimed || r.origin.summary.Steps == 0 && !r.origin.replaces
}

// restore resumes from the folder's newest checkpoint, or else starts the job.
func (r *Run) restore() error {
	s, request := r.config.Store, r.config.Recipe
	earlier := new(recipe.Plan)
	if s.ReadJSON(rundir.Job, earlier) != nil {
		earlier = nil
	}
	r.origin.lastEnding = s.LastEnding()

	if best := s.FindForeignBest(); best != "" && !r.config.Overwrite {
		return fmt.Errorf("%s was not written by a run, and this run's best model would replace it; move it away, or give another --out", best)
	}

	var err error
	switch model := s.FindModel(); {
	case r.config.Overwrite && !r.repeatsOverwrite(earlier):
		r.plan = request.New()
		r.origin.replaces = earlier != nil || model != "" || s.HasCheckpoint()
		r.plan.Overwrote = r.origin.replaces
		err = r.begin()
	case s.HasCheckpoint():
		err = s.Load(func(c *checkpoint.Checkpoint) error { return r.resume(c, earlier) },
			func(err error) { r.journal.warnf("%v; trying the one before", err) })
	case model != "":
		return fmt.Errorf("%s holds a model, and there is no checkpoint to resume it from; give --overwrite to replace it, or another --out", model)
	case earlier != nil:
		err = r.resumePlan(*earlier)
		if err == nil {
			err = r.begin()
			r.restoreBest()
		}
	default:
		r.plan = request.New()
		err = r.begin()
	}
	r.origin.opened, r.origin.copied = r.clock.Now(), r.origin.resumed && s.IsCopy()
	if r.origin.resumed {
		r.farewell.expectDial(r.origin.opened)
	}
	return err
}

// repeatsOverwrite reports whether the folder holds the unfinished work of this very
// command. It is then resumed, so that --overwrite in a service's command line does not
// cost the run at every restart.
func (r *Run) repeatsOverwrite(earlier *recipe.Plan) bool {
	ended := r.origin.lastEnding == status.Finished || earlier != nil && earlier.Diverged
	if earlier == nil || ended || !earlier.WithOverwrite || !r.config.Recipe.Repeats(*earlier) || !r.config.Store.HasCheckpoint() {
		return false
	}
	r.journal.notef("%s holds this command's own unfinished run, so --overwrite leaves it; remove the folder to start afresh", r.config.Store.Root)
	return true
}

func (r *Run) resumePlan(earlier recipe.Plan) (err error) {
	r.origin.resumed = true
	r.plan, err = r.config.Recipe.Resume(earlier)
	if err != nil {
		return fmt.Errorf("%s %w", r.config.Store.Root, err)
	}
	return nil
}

// begin starts from the job's first weights. Those of a model that workers define come later.
func (r *Run) begin() error {
	job := r.config.Job
	r.plan.WithOverwrite = r.config.Overwrite
	r.progress = r.plan.Retarget(r.progress, r.plan.Goal)
	if _, err := r.config.Store.Replay(0, nil); err != nil || job.Spec.External() {
		return err
	}
	layout := job.Spec.Layout()
	l, err := newLearner(layout, r.plan.Optimizer)
	if err != nil {
		return err
	}
	if err := job.Initial(l.Weights, r.plan.Seed); err != nil {
		return err
	}
	l.Start()
	return r.define(l, engine.Description{Layout: layout})
}

// resume starts from a checkpoint. latest is the folder's job.json, or nil.
func (r *Run) resume(c *checkpoint.Checkpoint, latest *recipe.Plan) error {
	var s saved
	if err := json.Unmarshal(c.State, &s); err != nil {
		return fmt.Errorf("reading a checkpoint: %w", err)
	}
	if latest != nil { // These change between checkpoints.
		s.Plan.LR, s.Plan.Diverged, s.Plan.Epoch = latest.LR, latest.Diverged, max(latest.Epoch, s.Plan.Epoch)
		s.Plan.ID = cmp.Or(s.Plan.ID, latest.ID)
	}
	if err := r.resumePlan(s.Plan); err != nil {
		return err
	}
	if err := r.resumeModel(c, s); err != nil {
		return err
	}

	r.progress, r.health = r.plan.Retarget(s.Progress.Progress, s.Plan.Goal), s.Health
	step := r.progress.Step
	r.health.resume(step)
	r.saver.lastStep = step
	r.journal.traffic = s.Progress.Traffic
	maps.Copy(r.journal.counts, s.Progress.Counts)
	r.fleet.ledger.restore(s.Workers)
	r.journal.notef("resuming %s from step %d", r.config.Store.Root, step)

	lost, err := r.config.Store.Replay(step, r.history.addStep)
	if lost > 0 {
		r.journal.warnf("%s is damaged or incomplete: it has no line for %d of the %d steps so far, and keeps the rest", rundir.Metrics, lost, step)
	}
	if s.LastEval != nil && s.LastEval.Step > r.history.lastEvaluation().Step {
		r.history.AddEvaluation(*s.LastEval)
	}
	r.history.first, r.best.misses = s.FirstEval, s.Misses
	r.history.Elapsed = status.Elapsed{Seconds: r.progress.TrainSeconds, Samples: r.progress.Samples}
	r.restoreBest()
	r.config.Store.ReplayWritings(step, r.trials.show)
	e := &r.evaluation
	e.lastTried, e.lastFailed = max(r.history.lastEvaluation().Step, s.FailedEval), s.FailedEval
	e.due = r.plan.Reached(r.progress, r.model.epoch()) && r.evalSamples() > 0 && e.lastTried != step
	r.origin.summary = r.describe().Summary()
	return err
}

func (r *Run) resumeModel(c *checkpoint.Checkpoint, s saved) error {
	layout := s.Engine.Layout
	if err := errors.Join(layout.Validate(), s.Script.Validate()); err != nil || replica.Size(layout) > c.Size() {
		return errors.Join(errors.New("the checkpoint does not hold the model that it describes"), err)
	}
	l, err := newLearner(layout, r.plan.Optimizer)
	if err != nil {
		return err
	}
	if err := c.Fill(l.Sections()); err != nil {
		return fmt.Errorf("reading the checkpoint: %w", err)
	}
	l.Resume(s.Progress.Step)
	l.Averaging, r.shaper.local = s.Averaging, s.Averaging
	if usage, err := os.Open(r.config.Store.Path(rundir.Usage)); err == nil {
		defer usage.Close()
		l.Heat.AddCounts(io.LimitReader(usage, maxUsageBytes))
	}
	if err := r.define(l, s.Engine); err != nil {
		return err
	}
	r.model.script = s.Script
	if frozen := r.model.frozen; frozen != nil && !bytes.Equal(frozen.ID[:], s.Frozen) {
		return errors.New("the frozen weights are not those that the checkpoint was trained on")
	}
	return nil
}
