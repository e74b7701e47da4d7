package coordinator

import (
	"cmp"
	"context"
	"runtime"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/watch/status"
)

// evalSamples returns how many held-out samples each evaluation covers.
func (r *run) evalSamples() int64 {
	eval := r.shape.Load().eval
	if eval == nil {
		return 0
	}
	return min(eval.Len(), cmp.Or(r.EvalSamples, r.job.Defaults.EvalSamples))
}

// wantsEvaluation reports whether the step just taken is to be evaluated. Left
// alone, that is ten times a run, or as often as costs a tenth of its work.
func (r *run) wantsEvaluation() bool {
	g, samples := r.progress, r.evalSamples()
	switch {
	case samples == 0:
		return false
	case r.reachedGoal():
		return true
	case r.EvalEvery > 0:
		return g.Step%r.EvalEvery == 0
	}
	const forwardOnly = 3 // times as fast as training
	every := max(g.Steps/10, 10*samples/forwardOnly/int64(g.Batch), 1)
	return g.Step-r.history.lastEvaluation().Step >= every && g.Steps-g.Step >= every/2
}

// evaluated records an evaluation of the present step.
func (r *run) evaluated(t totals) {
	e := status.Evaluation{Step: r.model.Step, Loss: t.loss / max(t.terms, 1)}
	if t.classified > 0 {
		e.Accuracy = new(float64(t.correct) / float64(t.classified))
	}
	r.history.addEvaluation(e)
	r.display.Evaluated(e)
	if r.line != nil {
		r.line.EvalLoss, r.line.EvalAccuracy = &e.Loss, e.Accuracy
	}
	r.evalDue = false
	r.writeLine()
}

// evaluateHere evaluates on the coordinator, for a fleet of version 1 workers,
// which cannot.
func (r *run) evaluateHere() {
	t, err := r.evaluateLocally()
	switch {
	case err != nil:
		r.fail(err)
	case !finite(t.loss):
		r.roundFailed(errNotFinite)
	default:
		r.evaluated(t)
	}
}

func (r *run) evaluateLocally() (t totals, err error) {
	const size = 32
	e, err := r.job.Spec.NewEngine(modelspec.EngineOptions{Threads: runtime.GOMAXPROCS(0), Batch: size})
	if err != nil {
		return t, err
	}
	defer e.Close()
	copy(e.State().Weights, r.model.Weights)

	set, batch, record := r.shape.Load().eval, make(engine.Batch, size), []byte(nil)
	for at, n := int64(0), r.evalSamples(); at < n; at += size {
		batch = batch[:min(size, n-at)]
		for i := range batch {
			if record, err = set.Append(record[:0], set.Draw(0, at+int64(i))); err == nil {
				err = r.job.Spec.Format.Decode(&batch[i], record)
			}
			if err != nil {
				return t, err
			}
		}
		res, err := e.Run(context.Background(), engine.Task{Kind: engine.Evaluate, Batches: []engine.Batch{batch}, Version: 1})
		if err != nil {
			return t, err
		}
		t.add(res.Terms, res.Loss, res.Classified, res.Correct)
	}
	return t, nil
}
