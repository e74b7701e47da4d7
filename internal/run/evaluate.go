package run

import (
	"context"
	"runtime"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// forwardOnly is how many times as fast as training an evaluation goes.
const forwardOnly = 3

// An evaluation is the state of measuring the held-out loss.
type evaluation struct {
	due  bool // The present step is to be evaluated before the next is taken.
	here bool // The coordinator is doing that itself.

	lastTried  int64 // step
	lastFailed int64 // the last step whose loss was not finite, or 0

	line *rundir.Line // It is the last step's, and waits for that step's evaluation.
}

// evalSamples returns how many held-out samples each evaluation covers.
func (r *Run) evalSamples() int64 {
	if r.model == nil || r.model.eval == nil {
		return 0
	}
	return min(r.model.eval.Len(), r.config.EvalSamples)
}

// wantsEvaluation reports whether the step just taken is to be evaluated. Left alone,
// that is ten times a run, or as often as costs a tenth of its work.
func (r *Run) wantsEvaluation() bool {
	g, samples := r.progress, r.evalSamples()
	switch {
	case samples == 0:
		return false
	case r.plan.Reached(g, r.model.epoch()):
		return true
	case r.config.EvalEvery > 0:
		return g.Step%r.config.EvalEvery == 0
	}
	every := max(g.Steps/10, 10*samples/forwardOnly/int64(g.Batch), 1)
	return g.Step-r.evaluation.lastTried >= every && g.Steps-g.Step >= every/2
}

// canEvaluate reports whether any worker takes such leases, or soon will.
func (f *fleet) canEvaluate() bool {
	return f.count(func(m *member) bool { return m.tasks&schedule.Evaluate != 0 && !m.aside() }) > 0
}

// evaluate begins the evaluation that is due, and reports whether it could. For a
// fleet that cannot evaluate, the coordinator does.
func (r *Run) evaluate() bool {
	m, spec, samples := r.model, r.config.Job.Spec, r.evalSamples()
	switch {
	case r.fleet.canEvaluate():
		r.rounds.begin(&round{task: schedule.Evaluate, draw: draw{data: m.eval, size: int(samples)}})
	case len(r.fleet.members) == 0 || spec.External():
		return false
	default:
		r.evaluation.here = true // No step is taken until it ends, so the weights stay as they are.
		r.helpers.Go(func() {
			t, err := evaluateNatively(spec, m.Weights, m.eval, samples, r.done)
			r.post(evaluatedHere{t, err})
		})
	}
	r.try()
	return true
}

func (r *Run) evaluatedHere(e evaluatedHere) {
	r.evaluation.here = false
	switch {
	case r.phase.over():
	case e.err != nil:
		r.fail(e.err)
	case !status.Finite(e.totals.loss):
		r.evaluationNotFinite()
	default:
		r.evaluated(e.totals)
	}
}

// evaluated records an evaluation of the present step.
func (r *Run) evaluated(t totals) {
	e := status.Evaluation{Step: r.model.Step, Loss: t.meanLoss(), RMSE: r.config.Job.RMSE(t.meanLoss()), Metrics: t.metrics.Means(),
		Noise: status.Noise(t.terms), Elapsed: r.history.Elapsed}
	if t.classified > 0 {
		e.Accuracy = new(float64(t.correct) / float64(t.classified))
	}
	r.display.Evaluated(e)
	if e.Step == 0 {
		r.history.first = &e
		r.endEvaluation()
		return
	}
	r.claim()
	r.history.AddEvaluation(e)
	if line := r.evaluation.line; line != nil {
		line.EvalLoss, line.EvalAccuracy, line.EvalRMSE, line.EvalMetrics = &e.Loss, e.Accuracy, e.RMSE, e.Metrics
	}
	r.endEvaluation()
	r.judge(e)
}

// evaluationNotFinite lets training go on, since one held-out sample can be at fault.
// If the model is, the next training round shows that.
func (r *Run) evaluationNotFinite() {
	r.journal.incident(status.CountNotEvaluated, "the held-out loss of step %d is not finite; look for a held-out sample with a NaN, or with nothing to score", r.model.Step)
	r.evaluation.lastFailed = r.model.Step
	r.endEvaluation()
}

func (r *Run) endEvaluation() {
	r.evaluation.due, r.evaluation.lastTried = false, r.model.Step
	r.writeLine()
	if r.model.Step == 0 {
		r.announceProgress()
	}
}

func (r *Run) writeLine() {
	if line := r.evaluation.line; line != nil {
		r.config.Store.AppendMetrics(*line)
		r.evaluation.line = nil
	}
}

// evaluateNatively measures the loss of a built-in model on the first samples of set.
// It gives up when done is closed.
func evaluateNatively(spec modelspec.Spec, weights []float32, set dataset.Set, samples int64, done <-chan struct{}) (t totals, err error) {
	const size = 32
	e, err := spec.NewEngine(modelspec.EngineOptions{Threads: runtime.GOMAXPROCS(0), Batch: size})
	if err != nil {
		return t, err
	}
	defer e.Close()
	copy(e.State().Weights, weights)

	batch := make(engine.Batch, size)
	for at := int64(0); at < samples; at += size {
		select {
		case <-done:
			return t, context.Canceled
		default:
		}
		batch = batch[:min(size, samples-at)]
		if err := dataset.ReadBatch(batch, set, spec.Format, func(i int) int64 { return set.Draw(0, at+int64(i)) }); err != nil {
			return t, err
		}
		res, err := e.Run(context.Background(), engine.Task{Kind: engine.Evaluate, Batches: []engine.Batch{batch}, Version: 1})
		if err != nil {
			return t, err
		}
		t.add(res.Terms, res.Loss, res.Classified, res.Correct)
	}
	return t, nil
}
