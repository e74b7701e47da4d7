package run

import (
	"cmp"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

const maxRounds = 12

// history is what the run has been through, in bounded space. Its slices are
// only appended to or replaced, so published statuses can share them.
type history struct {
	status.Trace
	pace, speed float64 // of recent steps, in seconds and in samples per second

	first  *status.Evaluation // before training; it may be nil
	recent []status.Round
}

// addStep takes a step's line, which has its evaluation only if it is from before the run was resumed.
func (h *history) addStep(line rundir.Line) {
	samples := smooth(h.speed*h.pace, float64(line.Samples))
	h.pace = smooth(h.pace, max(line.Seconds, 1e-9))
	h.speed = samples / h.pace
	line.AddTo(&h.Trace)
}

// smooth moves a running mean, which is 0 at first, towards x.
func smooth(mean, x float64) float64 { return 0.9*cmp.Or(mean, x) + 0.1*x }

// lastEvaluation returns one at step 0 if there has been none.
func (h *history) lastEvaluation() (e status.Evaluation) {
	if n := len(h.Evaluations); n > 0 {
		e = h.Evaluations[n-1]
	}
	return e
}

func (h *history) addRound(round status.Round) { h.recent = lastOf(append(h.recent, round), maxRounds) }

func lastOf[T any](all []T, n int) []T { return all[max(0, len(all)-n):] }
