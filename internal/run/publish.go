package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// Status returns the run's last published state, to any goroutine.
func (r *Run) Status() *status.Run { return r.status.Load() }

// publish makes the run's present state the one that watchers see. Workers that go home
// are no part of the run, so the state in which it ended stays.
func (r *Run) publish() {
	if r.phase < ended {
		now := r.describe()
		r.status.Store(now)
		r.publishStanding()
		r.display.Show(now)
	}
}

// describe returns the run's present state.
func (r *Run) describe() *status.Run {
	c, g, h, j := r.config, r.progress, &r.history, r.journal
	s := &status.Run{
		Model: c.Job.Spec.Name, Data: c.Data, Out: c.Store.Root, Schedule: string(c.Policy), Compress: c.Codecs.Name,
		Downlink: r.fleet.codecs.downlink.Kind.String(), GlobalBatch: cmp.Or(g.Batch, max(r.plan.GlobalBatch, 0)),
		Optimizer: string(r.plan.Optimizer), LocalSteps: max(r.shaper.steps, 1),
		Step: g.Step, Steps: g.Steps, Samples: g.Samples, Loss: g.Loss, LearningRate: g.Rate,
		SamplesPerSecond: h.speed, TrainSeconds: g.TrainSeconds, SecondsLeft: cmp.Or(r.countdown.left, r.trainingLeft()),
		Traffic: j.traffic, Counts: maps.Clone(j.counts), Events: j.events, Workers: r.fleet.describe(),
		Curve: h.Curve, Evaluations: h.Evaluations, Rounds: h.recent, Writings: r.trials.shown, Confusion: r.trials.confusion, Warnings: r.warnings(),
	}
	s.State, s.Reason = r.state()
	s.Speedup = r.speedup(s.Workers)
	r.markIdle(s)
	s.Traffic.Up += r.traffic.Read.Load()
	s.Traffic.Down += r.traffic.Written.Load()
	if r.saver.claimed || !r.origin.replaces {
		s.ModelStep, s.CheckpointStep = c.Store.Steps()
	}
	s.First = h.first
	if r.best.Best != nil {
		s.Best = &r.best.Evaluation
	}
	if r.outOfPatience() {
		s.Steps = g.Step
	}
	if r.phase.over() {
		s.SecondsLeft = 0
	}
	if r.phase >= ended && s.ModelStep > 0 {
		s.Result = r.result()
	}
	if r.model != nil {
		s.Parameters, s.Heat = int64(len(r.model.Weights)), r.heat()
	}
	return s
}

// markIdle corrects the state of workers that would be at work if the run had any for them.
func (r *Run) markIdle(s *status.Run) {
	state, reason := status.Idle, ""
	switch {
	case r.phase >= ended && !r.ending.keepWorkers:
		state = status.Done
	case r.phase >= ended:
		reason = "it waits for the run to be resumed"
	case r.phase == paused:
		reason = "the run is paused"
	case r.phase == gathering:
		reason = "the run waits for more workers"
	case r.phase != saving:
		return
	}
	for i := range s.Workers {
		if w := &s.Workers[i]; w.State == status.Working || r.phase >= ended && (w.State == status.Standby || w.State == status.Joining) {
			w.State, w.Reason = state, reason
		}
	}
}

func (r *Run) result() *status.Result {
	s := r.config.Store
	result := &status.Result{Model: s.Path(rundir.Model), Report: s.Path(rundir.Report)}
	if best := s.ExportedBest(); best != nil && r.best.Best != nil && best.Run == r.plan.ID && best.Step == r.best.Step {
		result.Best = s.Path(rundir.Best)
	}
	// Among a few held-out rows or pictures, the lowest loss is often luck, and the last model does better on new ones.
	result.Use = cmp.Or(result.Best, result.Model)
	if last := r.history.lastEvaluation(); r.config.Job.Spec.HasLabels() && last.Step == r.progress.Step && !r.best.turnedUp(last) {
		result.Use = result.Model
	}
	result.Next = r.config.Job.Use(result.Use)
	return result
}

func (r *Run) state() (status.State, string) {
	switch e := r.ending; {
	case r.phase >= ended && e.err != nil:
		return status.Failed, fmt.Sprintf("%.500s", status.Printable(status.LastLine(e.err.Error())))
	case r.phase >= ended:
		return e.state, ""
	case r.phase == saving && e.saveErr != nil:
		return status.Saving, e.saveErr.Error()
	case r.phase == saving:
		return status.Saving, ""
	case r.phase == paused:
		return status.Paused, ""
	case r.phase == gathering || r.fleet.waiting.reason != "":
		return status.Waiting, r.fleet.waiting.reason
	case r.evaluation.due:
		return status.Evaluating, ""
	}
	return status.Training, ""
}

// warnings returns the reasons to doubt the model. Its quality is judged only once it
// has had all its steps.
func (r *Run) warnings() []string {
	job, step := r.config.Job, r.progress.Step
	warnings := job.Caveats()
	if r.model == nil || !r.complete() {
		return warnings
	}
	doubt := r.health.doubt(step, job.Spec.Base == "")
	if e := r.history.lastEvaluation(); e.Accuracy != nil {
		classes := job.Spec.Format.Classes
		if script := r.model.script; script != nil {
			classes = script.Classes
		}
		doubt = cmp.Or(guessing(*e.Accuracy, r.evalSamples(), classes), doubt)
	}
	if e := r.history.lastEvaluation(); e.Step == step {
		doubt = cmp.Or(job.Doubt(e.Accuracy, e.RMSE), doubt)
	}
	for _, warning := range []string{doubt, r.overfitting()} {
		if warning != "" {
			warnings = append(slices.Clip(warnings), warning)
		}
	}
	if r.evaluation.lastFailed == step {
		warnings = append(slices.Clip(warnings), "its held-out loss is not finite, so how good it is has not been measured")
	}
	return warnings
}

// heat returns the heat map, with each tensor where most workers keep it.
func (r *Run) heat() status.Heat {
	const disk, ram, gpu = 0, 1, 2
	onGPU := r.fleet.count(func(m *member) bool { return m.row.Tiers.GPUTensors > 0 })
	return r.model.Heat.Status(func(t engine.Tensor) int {
		switch {
		case 2*onGPU > len(r.fleet.members):
			return gpu
		case t.Role == engine.Frozen && !r.config.Job.Spec.External():
			return disk
		}
		return ram
	})
}
