package status

import "cmp"

// Final reports whether the run is over.
func (s State) Final() bool { return s == Finished || s == Stopped || s == Failed }

// Count returns how many workers are in a state.
func (r *Run) Count(state WorkerState) int {
	n := 0
	for i := range r.Workers {
		if r.Workers[i].State == state {
			n++
		}
	}
	return n
}

// LastEvaluation returns the newest held-out measurement, if there is one.
func (r *Run) LastEvaluation() (Evaluation, bool) {
	if len(r.Evaluations) == 0 {
		return Evaluation{}, false
	}
	return r.Evaluations[len(r.Evaluations)-1], true
}

// Batch returns the samples in each of the worker's forward passes, as far as that is known.
func (w Worker) Batch() int { return cmp.Or(w.BatchInUse, w.BatchSize) }
