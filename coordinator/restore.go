package coordinator

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/store/checkpoint"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/watch/status"
)

// restore resumes from the folder's newest checkpoint, or else starts the job.
func (r *run) restore() (err error) {
	var earlier *plan
	if p := new(plan); r.dir.ReadJSON(rundir.Job, p) == nil {
		earlier = p
	}
	var lastEval *status.Evaluation
	err = r.store.Load(func(c *checkpoint.Checkpoint) error {
		var s saved
		if err := json.Unmarshal(c.State, &s); err != nil {
			return fmt.Errorf("reading a checkpoint: %w", err)
		}
		if earlier != nil { // job.json is the newer word on these
			s.Plan.LR, s.Plan.Diverged = earlier.LR, earlier.Diverged
		}
		earlier, lastEval = &s.Plan, s.LastEval
		return r.resume(c, s)
	}, func(err error) { r.warnf("%v; trying the one before", err) })
	if err == nil && r.model == nil {
		err = r.begin(earlier)
	}
	if err != nil {
		return err
	}

	if r.resumed = earlier != nil; r.resumed {
		r.dialsDue = r.now() + dialFarewell
	}
	if r.plan.Steps > 0 {
		r.progress.Steps = r.plan.Steps
	}
	if r.metrics, err = r.dir.OpenMetrics(r.progress.Step, r.history.replay); err != nil {
		return err
	}
	if lastEval != nil && lastEval.Step > r.history.lastEvaluation().Step {
		r.history.addEvaluation(*lastEval)
	}
	r.evalDue = r.model != nil && r.reachedGoal() && r.evalSamples() > 0 && r.history.lastEvaluation().Step != r.progress.Step
	return nil
}

func (r *run) begin(earlier *plan) (err error) {
	if r.plan, err = r.makePlan(earlier); err != nil || r.job.Spec.External() {
		return err
	}
	layout := r.job.Spec.Layout()
	if err := checkRoom(layout); err != nil {
		return err
	}
	model := learner.New(layout, r.optimizer)
	if err := r.job.Initial(model.Weights, r.Seed); err != nil {
		return err
	}
	model.Start()
	return r.define(model, engine.Description{Layout: layout})
}

func (r *run) resume(c *checkpoint.Checkpoint, s saved) (err error) {
	if r.plan, err = r.makePlan(&s.Plan); err != nil {
		return err
	}
	layout := s.Engine.Layout
	if err := layout.Validate(); err != nil || replica.Size(layout) > c.Size() {
		return errors.Join(errors.New("the checkpoint does not hold the model that it describes"), err)
	}
	if err := checkRoom(layout); err != nil {
		return err
	}
	model := learner.New(layout, r.optimizer)
	if err := c.Fill(model.Sections()); err != nil {
		return fmt.Errorf("reading the checkpoint: %w", err)
	}
	model.Resume(s.Progress.Step)
	if err := r.define(model, s.Engine); err != nil {
		return err
	}
	if frozen := r.shape.Load().frozen; frozen != nil && string(frozen.ID[:]) != string(s.Frozen) {
		return errors.New("the frozen weights are not those that the checkpoint was trained on")
	}

	if s.Progress.Counts == nil {
		s.Progress.Counts = r.progress.Counts
	}
	r.progress, r.health = s.Progress, s.Health
	r.saver.saved, r.saver.begun = model.Step, model.Step
	if r.plan.Duration > s.Plan.Duration {
		r.progress.Steps = max(r.progress.Steps, model.Step+1) // there is time to fill
	}
	for _, w := range s.Workers {
		row := r.roster.add(w.Given, w.Name)
		row.Profile, row.Samples, row.BatchSize, row.AccumulationSteps = w.Profile, w.Samples, w.BatchSize, w.AccumulationSteps
	}
	if usage, err := os.Open(r.dir.Path(rundir.Usage)); err == nil {
		defer usage.Close()
		model.Heat.AddCounts(io.LimitReader(usage, 64<<20))
	}
	r.notef("resuming %s from step %d", r.dir.Root, model.Step)
	return nil
}
