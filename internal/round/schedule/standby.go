package schedule

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A worker without a share is measured on this many trial leases before it
	// stands by, or on one if it needs more than farTooSlow times the round.
	maxTrials  = 5
	farTooSlow = 3

	minBackoff   = 2 * time.Second
	maxFirstRest = 30 * time.Second
	maxBackoff   = 5 * time.Minute
)

// A Shortfall says why a worker has no share.
type Shortfall struct {
	Needs time.Duration // for its smallest lease
	Round time.Duration // what the others need for everything
	Batch int           // the smallest global batch that would use it
	Gain  float64       // the share of that batch that it would do

	// TrafficCost is what its traffic adds to every round, if that is the reason: it is
	// more than its work would save.
	TrafficCost time.Duration
}

// review runs once a round is divided, to take t seconds. It tries workers that
// got no share, stands them by, and wakes those that would now have one.
func (s *Scheduler) review(now time.Duration, bids []bid, t float64) {
	r := s.round
	entry := func(b bid) float64 { return max(b.free, 0) + b.cost.entry(r.minBatch) }
	slices.SortStableFunc(bids, func(a, b bid) int { return cmp.Compare(entry(a), entry(b)) })

	// In a round of n seconds, the bids so far could do n*speed - idle samples.
	var speed, idle float64
	for _, b := range bids {
		w, needs := b.worker, entry(b)
		speed, idle = speed+1/b.cost.perSample, idle+b.cost.overhead/b.cost.perSample
		switch {
		case w.lease != nil:
			w.trials, w.backoff = 0, w.backoff*9/10
		case b.share > 0: // what the others left was too small to lease
		case w.trials == 0 || w.trials < maxTrials && needs < farTooSlow*t:
			w.trials++
			samples := max(min(w.Batch, r.MaxLease, r.Samples/(4*len(bids))), r.minBatch)
			s.grant(now, w, Range{0, samples}, 0, true)
		default:
			batch := max(needs*speed-idle, float64(r.Samples+r.minBatch))
			s.standBy(now, w, 4*seconds(needs), Shortfall{
				Needs: seconds(needs), Round: seconds(t),
				Batch: int(min(batch, MaxRound)), Gain: float64(r.minBatch) / batch,
			})
		}
	}
	// Time on links is left out: if that has grown, more workers may make it worse.
	for _, w := range s.workers {
		if w.standby && w.canTakeLease() && w.trials > 0 && 2*entry(r.bid(now, w)) < float64(r.Samples)/speed {
			s.wake(w)
		}
	}
}

// Rest stands a worker by, for at least that long, because its link cannot keep
// up with the deltas. It reports false, and does nothing, if no other worker is
// taking leases, or if this one's link has not been measured since it was woken.
func (s *Scheduler) Rest(now time.Duration, id WorkerID, atLeast time.Duration) bool {
	w := s.byID[id]
	if w.stale || !s.anyWorker(func(o *worker) bool { return o != w && o.active() }) {
		return false
	}
	if s.policy == Balanced { // the link may only have been crowded, and resize rations the tries
		atLeast = min(atLeast, maxFirstRest)
	}
	w.trials = 0 // its speed is not the reason, so a longer round does not wake it
	s.standBy(now, w, atLeast, Shortfall{})
	return true
}

func (s *Scheduler) standBy(now time.Duration, w *worker, atLeast time.Duration, why Shortfall) {
	w.backoff = min(max(2*w.backoff, minBackoff, atLeast), maxBackoff)
	w.standby, w.retryAt, s.replan = true, now+w.backoff, true
	if s.policy != Balanced {
		s.wakeAt(w.retryAt)
	}
	s.emit(Action{Kind: StandBy, Worker: w.id, Shortfall: why})
}

func (s *Scheduler) wake(w *worker) {
	w.standby, w.crowded, w.trials, s.replan = false, false, 0, true
	w.arrived, w.stale = w.ready, !w.ready
	s.emit(Action{Kind: Wake, Worker: w.id})
}

// callReserves wakes those who stand by, since nobody else can take the round.
// Workers that are merely late first get a while to turn up.
func (s *Scheduler) callReserves(now time.Duration) {
	for _, w := range s.workers {
		if l := w.stuck; l != nil && w.active() {
			if at := l.expected + 2*(l.expected-l.Issued) + time.Second; at > now {
				s.wakeAt(at)
				return
			}
		}
	}
	inUse, reserves := s.bySpeed()
	if slices.ContainsFunc(reserves, func(w *worker) bool { return w.crowded }) {
		// All their snapshots would share one link. The fastest go first, and more
		// only if those are no use.
		if c := &s.crowd; c.called != nil && c.called.getsWeights() && !c.called.arrived && now < c.calledAt+maxBackoff {
			s.wakeAt(c.calledAt + maxBackoff)
			return
		}
		reserves = reserves[:min(len(reserves), max(len(inUse), 1))]
		s.crowd.called, s.crowd.calledAt = reserves[0], now
		s.wakeAt(now + maxBackoff)
	}
	for _, w := range reserves {
		s.wake(w)
	}
}

// bySpeed returns the workers that get weights and those that stand by, the fastest first.
func (s *Scheduler) bySpeed() (inUse, reserves []*worker) {
	for _, w := range s.workers {
		if w.Tasks&s.training == 0 {
			continue
		}
		if w.getsWeights() {
			inUse = append(inUse, w)
		} else if w.standby && w.canTakeLease() {
			reserves = append(reserves, w)
		}
	}
	faster := func(a, b *worker) int { return cmp.Compare(a.train.perSample, b.train.perSample) }
	slices.SortStableFunc(inUse, faster)
	slices.SortStableFunc(reserves, faster)
	return inUse, reserves
}
