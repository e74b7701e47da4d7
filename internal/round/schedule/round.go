package schedule

import (
	"cmp"
	"slices"
	"time"
)

// MaxRound is the most samples in one round.
const MaxRound = 1 << 24

// notWaitedFor is the missed time of a segment for which no late lease is worth waiting.
const notWaitedFor = -Never / 2

// Work describes a round.
type Work struct {
	Samples  int
	MaxLease int // the most samples in a lease that is sized by speed
	Task     Task

	// Under StepLocally, each lease is cut into Steps, and each step costs its worker as
	// much time as StepCost samples would, beside its own.
	Steps    int
	StepCost float64

	// Begun gives the workers that have a head start, of fewer than Steps, and its samples.
	// A lease that continues it is that much sooner done.
	Begun      map[WorkerID]int
	BegunSteps int
}

// effort returns the samples' worth of time in a lease of that many samples.
func (w Work) effort(samples int) float64 { return float64(samples) + float64(w.Steps)*w.StepCost }

// saved returns the seconds by which a head start of that many samples should shorten a
// lease that w is given at now. It goes on until the lease arrives, or until it is done.
func (r *round) saved(now time.Duration, w *worker, begun int) float64 {
	if begun == 0 {
		return 0
	}
	whole := (float64(begun) + float64(r.BegunSteps)*r.StepCost) * w.train.perSample
	return min(max(now-w.aheadSince, 0).Seconds()+w.train.overhead, whole)
}

// A segment is a part of a round that no lease begins or ends within. Segments
// are split and never merged, so none is left smaller than a micro-batch.
type segment struct {
	Range
	covered bool
	lease   *Lease        // the one on it that is not late, if any
	late    []*Lease      // those that may still deliver, unless settled; shared, so never changed in place
	missed  time.Duration // when a late lease on it was expected
}

func (g *segment) unleased() bool { return !g.covered && g.lease == nil }

// cut leaves g its first n samples and returns the rest. It does nothing if
// that would be a sliver, of fewer than least.
func (g *segment) cut(n, least int) (rest segment, ok bool) {
	if g.Len()-n < least {
		return segment{}, false
	}
	rest = *g
	rest.Start += n
	g.End = rest.Start
	return rest, true
}

type round struct {
	Work
	minBatch    int
	opened      time.Duration
	divided     bool          // its first leases are out
	planned     time.Duration // how long its longest lease should take
	news        int           // events since the last pass over the workers
	nextPass    time.Duration
	interrupted bool // an outage fell within it, so its time says nothing of the fleet

	segments    []segment // in order, covering the whole round
	unleased    int       // samples neither covered nor under a timely lease
	covered     int       // samples committed or held
	volunteered int       // samples committed or held from volunteers

	typical float64  // the workers' usual score; 0 if unknown
	held    []*Lease // delivered, and judged when the round is complete
	refused []*Lease // outliers that no second opinion has cleared
}

// Open begins a round. None may be open.
func (s *Scheduler) Open(now time.Duration, work Work) {
	r := &round{Work: work, minBatch: 1, opened: now, unleased: work.Samples}
	if work.Task != Evaluate {
		r.minBatch = min(s.minBatch*max(work.Steps, 1), work.Samples)
		s.training = work.Task
		r.typical, _ = s.typicalScore(nil)
	}
	r.MaxLease = max(r.MaxLease, 2*r.minBatch)
	r.segments = []segment{{Range: Range{0, work.Samples}, missed: notWaitedFor}}
	for _, w := range s.workers {
		w.failures = 0
	}
	s.round, s.replan = r, true
}

// Continued returns the leases under way that continue a head start.
func (s *Scheduler) Continued() (leases []*Lease) {
	for _, w := range s.workers {
		if w.lease != nil && w.lease.Begun > 0 {
			leases = append(leases, w.lease)
		}
	}
	return leases
}

// Abandon ends the open round, if there is one. What it committed is void.
func (s *Scheduler) Abandon() {
	if s.round == nil {
		return
	}
	for _, l := range s.round.held {
		s.settle(l, Drop)
	}
	for _, w := range s.workers {
		if w.lease != nil {
			s.settle(w.lease, Drop)
		}
	}
	s.round = nil
}

// Interrupt says that for a while nothing could train, as in a partition. The open
// round and the unanswered leases go on, but nothing is learnt from their times.
func (s *Scheduler) Interrupt() {
	if s.round != nil {
		s.round.interrupted = true
	}
	for _, l := range s.unanswered {
		l.interrupted = true
	}
}

// within returns the segments that make up rg.
func (r *round) within(rg Range) []segment {
	at := func(sample int) int {
		i, _ := slices.BinarySearchFunc(r.segments, sample, func(g segment, sample int) int { return cmp.Compare(g.Start, sample) })
		return i
	}
	return r.segments[at(rg.Start):at(rg.End)]
}

// release lets others have l's samples.
func (r *round) release(l *Lease, missed time.Duration) {
	segments := r.within(l.Range)
	for i := range segments {
		g := &segments[i]
		if g.lease == l {
			g.lease = nil
			r.unleased += g.Len()
		}
		if g.unleased() {
			g.missed = missed
		}
	}
}

// markLate lets others have l's samples, while l itself may still win.
func (s *Scheduler) markLate(l *Lease, missed time.Duration) {
	if !l.late {
		l.late, l.worker.stuck = true, l
		g := &s.round.within(l.Range)[0] // a segment under a timely lease is not cut
		g.late = append(slices.Clip(g.late), l)
	}
	s.round.release(l, missed)
	s.replan = true
}

// forfeit drops a lease that will not deliver.
func (s *Scheduler) forfeit(l *Lease) {
	if !l.settled && !l.trial {
		s.round.release(l, notWaitedFor)
	}
	s.settle(l, Drop)
}

// cover gives l's range to l, and drops its rivals. Every lease that is not
// settled has its whole range uncovered, so no sample is covered twice.
func (s *Scheduler) cover(l *Lease) {
	r := s.round
	segments := r.within(l.Range)
	for i := range segments {
		g := &segments[i]
		for _, rival := range g.late {
			if rival != l {
				s.forfeit(rival)
			}
		}
		if g.lease == nil {
			r.unleased -= g.Len()
		} else if g.lease != l {
			s.settle(g.lease, Drop)
		}
		g.covered, g.lease, g.late = true, nil, nil
	}
	r.covered += l.Len()
}

// uncover takes back what cover gave.
func (r *round) uncover(l *Lease) {
	segments := r.within(l.Range)
	for i := range segments {
		segments[i].covered, segments[i].missed = false, notWaitedFor
	}
	r.covered -= l.Len()
	r.unleased += l.Len()
}

// complete reports whether the round holds its samples: all of its own, or with
// nobody to lease them to, as many from volunteers.
func (s *Scheduler) complete() bool {
	r := s.round
	return r.covered == r.Samples || r.volunteered > 0 && r.covered+r.volunteered >= r.Samples &&
		!s.anyWorker(func(w *worker) bool { return w.active() || w.lease != nil && !w.silent })
}
