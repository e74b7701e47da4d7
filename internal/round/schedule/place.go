package schedule

import (
	"cmp"
	"slices"
	"time"
)

// maxFailures is how often one worker may fail at one round.
const maxFailures = 2

// place leases out what is unleased.
func (s *Scheduler) place(now time.Duration) {
	r := s.round

	// Those who have failed least at this round go first, even if they are busy. A
	// worker that is stuck or still catching up is not waited for, since that may
	// take any time. But the round has not failed until they too have tried it, or left.
	fewestFailures, candidates, exhausted := maxFailures-1, 0, 0
	for _, w := range s.workers {
		if w.aside || w.Tasks&r.Task == 0 {
			continue
		}
		candidates++
		if w.failures >= maxFailures {
			exhausted++
		} else if w.available() {
			fewestFailures = min(fewestFailures, w.failures)
		}
	}
	if candidates > 0 && exhausted == candidates {
		s.Abandon()
		s.emit(Action{Kind: Fail})
		return
	}
	bids := make([]bid, 0, candidates)
	for _, w := range s.workers {
		if w.available() && w.Tasks&r.Task != 0 && w.failures == fewestFailures {
			bids = append(bids, r.bid(now, w))
		}
	}

	switch first := !r.divided; {
	case len(bids) == 0:
		s.callReserves(now)
		return
	case s.policy == Even:
		s.placeEvenly(now, bids)
	case s.policy == Profile && first && r.Task != Evaluate && s.Quota() == r.Samples:
		for i := range bids {
			bids[i].share = bids[i].worker.Quota
		}
		s.hand(now, bids)
	default:
		t := divide(bids, r.unleased, r.minBatch)
		if at := r.worthRedoing(t); at > now {
			s.wakeAt(at)
			return
		}
		kept := 0.0
		if first && r.Task == Train { // Local steps on a few leftover samples would be mostly noise.
			kept = reserve(bids, t)
		}
		for i := range bids {
			b := &bids[i]
			b.share = min(b.share, r.MaxLease, max(b.share-int(kept*float64(b.share)), r.minBatch))
		}
		r.keepHeadStarts(bids)
		s.hand(now, bids)
		if s.policy == Balanced && first && r.Task != Evaluate {
			s.review(now, bids, t)
		}
	}
	r.divided = true
}

// bid returns what w offers the round at now. A head start counts only in its first division.
func (r *round) bid(now time.Duration, w *worker) bid {
	b := bid{worker: w, cost: *w.cost(r.Task)}
	if !r.divided {
		b.begun = r.Begun[w.id]
	}
	b.free = r.effort(0)*b.cost.perSample - r.saved(now, w, b.begun)
	if w.lease != nil {
		b.free += max(w.lease.expected-now, time.Millisecond).Seconds()
	}
	return b
}

// leastAfter returns the smallest lease that can continue a head start of that many samples.
func (r *round) leastAfter(begun int) int {
	return begun + ceilDiv(r.minBatch*(r.Steps-r.BegunSteps), r.Steps)
}

// keepHeadStarts raises each share that is too small to continue its head start, as far as
// the largest share can spare the samples.
func (r *round) keepHeadStarts(bids []bid) {
	if len(r.Begun) == 0 {
		return
	}
	largest := &bids[0]
	for i := range bids {
		if bids[i].share > largest.share {
			largest = &bids[i]
		}
	}
	for i := range bids {
		b := &bids[i]
		lacks := r.leastAfter(b.begun) - b.share
		if b.begun > 0 && b.share > 0 && lacks > 0 && largest.share-lacks >= max(r.leastAfter(largest.begun), r.minBatch) {
			b.share += lacks
			largest.share -= lacks
		}
	}
}

// reserve returns the part of a round of t seconds to keep back for whoever
// finishes early. That evens out unsteady workers at the price of more gradients,
// so it is done only where a gradient costs the round next to nothing.
func reserve(bids []bid, t float64) float64 {
	const cheap, most = 0.025, 0.2 // of the round
	largest, spread := &bids[0], 0.0
	for i := range bids {
		if b := &bids[i]; b.share > 0 {
			spread = max(spread, b.cost.spread)
			if b.share > largest.share {
				largest = b
			}
		}
	}
	if overhead := largest.cost.overhead; len(bids) == 1 || overhead > cheap*t || spread < 2*overhead {
		return 0
	}
	return min(2*spread/t, most)
}

// worthRedoing returns when to start on unleased samples that would take t
// seconds. A late lease gets a quarter of that to turn up first, so that a slow
// worker is not set to redo what a fast one has all but finished.
func (r *round) worthRedoing(t float64) time.Duration {
	at := Never
	for i := range r.segments {
		if g := &r.segments[i]; g.unleased() {
			at = min(at, g.missed+seconds(t/4))
		}
	}
	return at
}

// hand gives each idle bidder its share, or as much of it as one segment holds.
// The rest is placed when a worker next comes free.
func (s *Scheduler) hand(now time.Duration, bids []bid) {
	r := s.round
	ahead := r.segments
	r.segments = make([]segment, 0, len(ahead)+len(bids))
	for _, b := range bids {
		if b.share == 0 || b.worker.lease != nil {
			continue
		}
		for len(ahead) > 0 && !ahead[0].unleased() {
			r.segments, ahead = append(r.segments, ahead[0]), ahead[1:]
		}
		if len(ahead) == 0 {
			break
		}
		g := ahead[0]
		if rest, ok := g.cut(b.share, r.minBatch); ok {
			ahead[0] = rest
		} else {
			ahead = ahead[1:]
		}
		if b.begun > 0 && g.Len() < r.leastAfter(b.begun) {
			b.begun = 0
		}
		g.lease = s.grant(now, b.worker, g.Range, b.begun, false)
		r.segments, r.unleased = append(r.segments, g), r.unleased-g.Len()
	}
	r.segments = append(r.segments, ahead...)
}

// placeEvenly cuts the round once into equal segments, which then move whole,
// so that the sum is the same whoever computes its parts.
func (s *Scheduler) placeEvenly(now time.Duration, bids []bid) {
	r := s.round
	if !r.divided {
		parts := min(len(bids), r.Samples/r.minBatch)
		parts *= ceilDiv(ceilDiv(r.Samples, parts), r.MaxLease)
		parts = min(parts, r.Samples/r.minBatch)
		for i := range parts - 1 {
			g := &r.segments[i]
			rest, _ := g.cut(ceilDiv(g.Len(), parts-i), r.minBatch) // there are few enough parts
			r.segments = append(r.segments, rest)
		}
	}
	slices.SortStableFunc(bids, func(a, b bid) int { return cmp.Compare(a.worker.Name, b.worker.Name) })
	for i := range bids {
		bids[i].share = r.Samples
	}
	s.hand(now, bids)
}

func (s *Scheduler) grant(now time.Duration, w *worker, rg Range, begun int, trial bool) *Lease {
	r, c := s.round, w.cost(s.round.Task)
	effort, saved := r.effort(rg.Len()), seconds(r.saved(now, w, begun))
	s.lastLease++
	l := &Lease{
		ID: s.lastLease, Worker: w.id, Range: rg, Begun: begun, Task: r.Task, Issued: now,
		Accumulation: min(ceilDiv(rg.Len(), w.Batch), rg.Len()/r.minBatch),
		worker:       w, trial: trial, stepCost: effort/float64(rg.Len()) - 1,
		saved: saved, expected: now + seconds(c.predict(effort)) - saved, due: Never,
	}
	if trial {
		w.stuck = l
	} else {
		w.lease, r.planned = l, max(r.planned, l.expected-now)
		l.due = s.deadline(now, c, effort) // A head start that was lost is taken afresh.
		s.wakeAt(l.due)
	}
	s.unanswered[l.ID], w.owed = l, append(w.owed, l)
	s.emit(Action{Kind: Grant, Worker: w.id, Lease: l})
	return l
}

// deadline returns when a lease of that many samples counts as late.
func (s *Scheduler) deadline(now time.Duration, c *cost, samples float64) time.Duration {
	const coldStart = time.Second
	switch due := now + seconds(c.allowance(samples)); {
	case s.policy == Even: // A lease that moved could change the sum's last bits.
		return Never
	case s.policy == Profile && !c.settled():
		return due + coldStart
	default:
		return due
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
