package simulate

import "github.com/swarm/swarm/internal/round/schedule"

// An evaluation is the state of measuring the held-out loss.
type evaluation struct {
	due      int64 // how many the next one stands for, or 0 if none is due
	lastStep int64
}

// evaluationsDue returns how many a run would have made since that step. Left alone, that is
// ten times a run, or as often as costs a tenth of its work.
func (r *run) evaluationsDue(since int64) (due int64) {
	const forwardOnly = 3 // how many times as fast as training an evaluation is taken to go
	g, last := r.progress, r.Plan.Reached(r.progress, r.Epoch)
	switch every := max(g.Steps/10, 10*r.EvalSamples/forwardOnly/int64(g.Batch), 1); {
	case r.EvalSamples == 0:
		return 0
	case r.EvalEvery > 0:
		due = g.Step/r.EvalEvery - since/r.EvalEvery
	case g.Steps-g.Step >= every/2:
		due = min((g.Step-r.evaluation.lastStep)/every, 1)
	}
	if last {
		return max(due, 1)
	}
	return due
}

func (r *run) evaluate() { r.begin(&round{task: schedule.Evaluate, samples: int(r.EvalSamples)}) }
