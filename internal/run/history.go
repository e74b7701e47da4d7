package run

import (
	"cmp"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	maxPoints = 1024
	maxRounds = 12
)

// history is what the run has been through, in bounded space. Its slices are
// only appended to or replaced, so published statuses can share them.
type history struct {
	pace, speed float64 // of recent steps, in seconds and in samples per second

	elapsed status.Elapsed
	first   *status.Evaluation // before training; it may be nil

	curve       []status.Point
	stride      int64 // steps in a point
	open        stretch
	evaluations []status.Evaluation
	recent      []status.Round
}

// A stretch is the steps since the curve's last point.
type stretch struct {
	steps                  int64
	loss, samples, seconds float64
}

func (h *history) addStep(line rundir.Line) {
	seconds := max(line.Seconds, 1e-9)
	samples := smooth(h.speed*h.pace, float64(line.Samples))
	h.pace = smooth(h.pace, seconds)
	h.speed = samples / h.pace

	h.elapsed = status.Elapsed{Seconds: h.elapsed.Seconds + line.Seconds, Samples: h.elapsed.Samples + line.Samples}

	s := &h.open
	*s = stretch{s.steps + 1, s.loss + line.Loss, s.samples + float64(line.Samples), s.seconds + seconds}
	if s.steps < h.stride {
		return
	}
	h.curve = append(h.curve, status.Point{Step: line.Step, Loss: s.loss / float64(s.steps), SamplesPerSecond: s.samples / s.seconds, Elapsed: h.elapsed})
	h.stride, *s = s.steps, stretch{}
	if len(h.curve) == maxPoints {
		h.stride *= 2
		h.curve = halve(h.curve, func(a, b status.Point) status.Point {
			return status.Point{Step: b.Step, Loss: (a.Loss + b.Loss) / 2, SamplesPerSecond: (a.SamplesPerSecond + b.SamplesPerSecond) / 2, Elapsed: b.Elapsed}
		})
	}
}

// smooth moves a running mean, which is 0 at first, towards x.
func smooth(mean, x float64) float64 { return 0.9*cmp.Or(mean, x) + 0.1*x }

func halve[T any](all []T, merge func(a, b T) T) (half []T) {
	for i := 0; i+1 < len(all); i += 2 {
		half = append(half, merge(all[i], all[i+1]))
	}
	return half
}

func (h *history) addEvaluation(e status.Evaluation) {
	h.evaluations = append(h.evaluations, e)
	if len(h.evaluations) == maxPoints {
		h.evaluations = halve(h.evaluations, func(_, b status.Evaluation) status.Evaluation { return b })
	}
}

// lastEvaluation returns one at step 0 if there has been none.
func (h *history) lastEvaluation() (e status.Evaluation) {
	if n := len(h.evaluations); n > 0 {
		e = h.evaluations[n-1]
	}
	return e
}

// replay takes a step from before the run was resumed.
func (h *history) replay(line rundir.Line) {
	h.addStep(line)
	if line.EvalLoss != nil {
		h.addEvaluation(status.Evaluation{Step: line.Step, Loss: *line.EvalLoss, Accuracy: line.EvalAccuracy, Metrics: line.EvalMetrics, Elapsed: h.elapsed})
	}
}

func (h *history) addRound(round status.Round) { h.recent = lastOf(append(h.recent, round), maxRounds) }

func lastOf[T any](all []T, n int) []T { return all[max(0, len(all)-n):] }
