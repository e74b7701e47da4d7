package status

// maxPoints bounds a trace's curve, and its evaluations.
const maxPoints = 1024

// A Trace is a run's losses from its first step, in bounded space. Its slices are only appended
// to or replaced, so statuses can share them.
type Trace struct {
	Curve       []Point
	Evaluations []Evaluation
	Elapsed     Elapsed

	stride int64 // steps in a point
	open   stretch
}

// A stretch is the steps since the curve's last point.
type stretch struct {
	steps                  int64
	loss, samples, seconds float64
}

// AddStep takes the next step, with its own samples and seconds.
func (t *Trace) AddStep(step int64, loss float64, took Elapsed) {
	t.Elapsed = Elapsed{t.Elapsed.Seconds + took.Seconds, t.Elapsed.Samples + took.Samples}
	s := &t.open
	*s = stretch{s.steps + 1, s.loss + loss, s.samples + float64(took.Samples), s.seconds + max(took.Seconds, 1e-9)}
	if s.steps < t.stride {
		return
	}
	t.Curve = append(t.Curve, Point{Step: step, Loss: s.loss / float64(s.steps), SamplesPerSecond: s.samples / s.seconds, Elapsed: t.Elapsed})
	t.stride, *s = s.steps, stretch{}
	if len(t.Curve) == maxPoints {
		t.stride *= 2
		t.Curve = halve(t.Curve, func(a, b Point) Point {
			b.Loss, b.SamplesPerSecond = (a.Loss+b.Loss)/2, (a.SamplesPerSecond+b.SamplesPerSecond)/2
			return b
		})
	}
}

// AddEvaluation takes that of the latest step.
func (t *Trace) AddEvaluation(e Evaluation) {
	t.Evaluations = append(t.Evaluations, e)
	if len(t.Evaluations) == maxPoints {
		t.Evaluations = halve(t.Evaluations, func(_, b Evaluation) Evaluation { return b })
	}
}

func halve[T any](all []T, merge func(a, b T) T) (half []T) {
	for i := 0; i+1 < len(all); i += 2 {
		half = append(half, merge(all[i], all[i+1]))
	}
	return half
}
