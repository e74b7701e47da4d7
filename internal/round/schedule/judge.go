package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// outlierRatio is how many times the others' score makes a gradient suspect.
	// A false alarm costs only the redoing of one lease.
	outlierRatio = 50

	// A worker is set aside at its third refusal, unless good results have come
	// between: each fades the count.
	maxStrikes  = 2.5
	strikeFades = 0.98
)

// Outcome is how a lease was answered.
type Outcome uint8

// The outcomes.
const (
	Done      Outcome = iota
	Cancelled         // no fault of the worker's
	Faulty            // malformed, not finite, or the engine failed
)

// A Report answers a lease.
type Report struct {
	Lease   int64
	Outcome Outcome
	Samples int           // done, even if cancelled
	Compute time.Duration // in the engine, with any head start
	Norm    float64       // of the mean gradient
}

// Owed returns the lease with that number if worker has yet to answer it.
func (s *Scheduler) Owed(worker WorkerID, lease int64) *Lease {
	if l := s.unanswered[lease]; l != nil && l.Worker == worker {
		return l
	}
	return nil
}

// Report takes the answer to a lease that is [Scheduler.Owed].
func (s *Scheduler) Report(now time.Duration, report Report) {
	l := s.unanswered[report.Lease]
	delete(s.unanswered, l.ID)
	w := l.worker
	w.owed = slices.DeleteFunc(w.owed, func(o *Lease) bool { return o == l })
	if w.stuck == l {
		w.stuck, s.replan = nil, true
	}
	if report.Outcome == Done || report.Outcome == Cancelled && l.settled {
		w.observe(l, report.Samples, report.Compute, now-l.Issued)
	}
	if l.Task == Evaluate { // It has kept the worker from its head start for that long.
		w.aheadSince += report.Compute
	} else {
		w.aheadSince = now
	}
	switch {
	case l.settled:
	case l.trial || report.Outcome != Done:
		if report.Outcome == Faulty && !l.trial {
			w.failures++
		}
		s.forfeit(l)
	default:
		s.cover(l)
		w.lease, s.replan = nil, true
		s.screen(l, report.Norm)
	}
}

// Contribute offers a volunteer's gradient to the open training round. The
// returned lease stands for it, and lies outside the round's own samples.
func (s *Scheduler) Contribute(now time.Duration, id WorkerID, samples int, norm float64) *Lease {
	r := s.round
	s.lastLease++
	l := &Lease{ID: s.lastLease, Worker: id, Range: Range{r.Samples, r.Samples + samples}, Task: Train, Issued: now, worker: s.byID[id]}
	r.volunteered += samples
	s.screen(l, norm)
	return l
}

// Blame counts a refusal, made outside any lease, against a worker.
func (s *Scheduler) Blame(id WorkerID) { s.strike(s.byID[id]) }

// score makes gradients of different sample counts comparable. A mean gradient's
// norm is constant in n where signal dominates and falls as 1/sqrt(n) where
// noise does, so the fourth root is never far off.
func score(norm float64, samples int) float64 { return norm * math.Pow(float64(samples), 0.25) }

// screen commits a result that is like earlier ones, and holds any other until
// the round's others are in.
func (s *Scheduler) screen(l *Lease, norm float64) {
	r := s.round
	l.score = score(norm, l.Len())
	if s.policy != Even && l.score <= outlierRatio*r.typical {
		s.commit(l)
	} else {
		r.held = append(r.held, l)
	}
}

func (s *Scheduler) commit(l *Lease) {
	if w := l.worker; l.Task != Evaluate {
		w.score = max(l.score, 0.9*w.score)
		w.strikes *= strikeFades
	}
	s.settle(l, Commit)
}

// typicalScore returns the lower median over workers of their recent scores and
// those of held, or 0 if there are none, and how many workers that is. Volunteers
// count only if there are no others, since their samples are their own.
func (s *Scheduler) typicalScore(held []*Lease) (typical float64, workers int) {
	latest := make(map[*worker]float64, len(held))
	for _, l := range held {
		latest[l.worker] = max(latest[l.worker], l.score)
	}
	for _, volunteers := range []bool{false, true} {
		var scores []float64
		for _, w := range s.workers {
			if score := max(w.score, latest[w]); score > 0 && w.volunteer() == volunteers && !w.aside && !w.silent {
				scores = append(scores, score)
			}
		}
		slices.Sort(scores)
		if len(scores) > 0 {
			return scores[(len(scores)-1)/2], len(scores)
		}
	}
	return 0, 0
}

// judge decides the held results of a complete round, and finishes it unless one
// is refused.
func (s *Scheduler) judge(now time.Duration) {
	r := s.round
	typical, workers := s.typicalScore(r.held)
	slices.SortStableFunc(r.held, func(a, b *Lease) int { return cmp.Compare(a.Start, b.Start) })
	earlier := r.refused
	for _, l := range r.held {
		// Between two, either may be wrong, so one that has not changed is believed.
		unchanged := workers == 2 && l.score <= outlierRatio*l.worker.score
		if confirmed(l, earlier) || typical == 0 || l.score <= outlierRatio*typical || unchanged {
			s.commit(l)
			continue
		}
		if l.worker.volunteer() {
			r.volunteered -= l.Len()
			s.strike(l.worker)
		} else {
			r.uncover(l)
		}
		l.worker.failures++
		r.refused, s.replan = append(r.refused, l), true
		s.settle(l, Drop)
		s.emit(Action{Kind: Outlier, Worker: l.Worker, Lease: l, Ratio: l.score / typical})
	}
	r.held = nil
	if !s.complete() {
		return
	}
	// Someone did the round, so those who failed at it were at fault.
	for _, w := range s.workers {
		if w.failures > 0 && !w.volunteer() {
			s.strike(w)
		}
	}
	s.Abandon()
	if s.policy == Balanced && r.Task != Evaluate && !r.interrupted {
		s.measureRound(now, r)
	}
	s.emit(Action{Kind: Finish})
}

// confirmed reports whether another worker was refused earlier for the same
// samples and a like score. Then the samples are unusual, not the workers, and
// the first is pardoned.
func confirmed(l *Lease, earlier []*Lease) bool {
	for _, first := range earlier {
		if first.worker != l.worker && first.overlaps(l.Range) && max(l.score/first.score, first.score/l.score) <= math.Sqrt(outlierRatio) {
			first.worker.failures = 0
			return true
		}
	}
	return false
}

func (s *Scheduler) strike(w *worker) {
	w.strikes++
	others := s.anyWorker(func(o *worker) bool { return o != w && !o.aside })
	if w.strikes >= maxStrikes && !w.aside && (others || w.volunteer()) {
		w.aside, s.replan = true, true
		s.emit(Action{Kind: SetAside, Worker: w.id})
	}
}
