package schedule

import (
	"slices"
	"time"
)

// A Member is what is known of a worker before it has been measured.
type Member struct {
	Name  string
	Batch int     // its largest micro-batch
	Quota int     // its samples per round under Profile
	Speed float64 // in samples per second; 0 while its engine is being built

	// Tasks are the kinds of lease that it takes. A worker that takes none is a
	// volunteer: it sends gradients of its own samples whenever it has them.
	Tasks Task
}

func (m Member) volunteer() bool { return m.Tasks == 0 }

type worker struct {
	Member
	id WorkerID

	ready  bool // a lease sent now would find the round's weights
	silent bool
	aside  bool

	owed  []*Lease // unanswered, settled or not
	lease *Lease   // unsettled and unanswered
	stuck *Lease   // late or a trial, and unanswered; nothing is queued behind it

	train, evaluate cost
	aheadSince      time.Duration // when it was free to begin a head start

	standby bool
	crowded bool    // it stands by for the others' sake, not for being slow
	weight  float64 // its overhead over the mean, when it last got weights
	arrived bool    // it has been ready since it joined or was woken
	stale   bool    // it was woken, and has neither arrived nor had its link measured
	trials  int     // since it last had a share
	backoff time.Duration
	retryAt time.Duration

	failures int     // in this round
	strikes  float64 // fade with each good result
	score    float64 // a fading maximum of its committed scores
}

// canTakeLease reports whether w can take leases, now or once it has caught up.
func (w *worker) canTakeLease() bool { return !w.volunteer() && !w.silent && !w.aside }

// getsWeights reports whether w is being sent the weights.
func (w *worker) getsWeights() bool { return w.canTakeLease() && w.Speed > 0 && !w.standby }

// active reports whether w is taking leases.
func (w *worker) active() bool { return w.canTakeLease() && w.ready && !w.standby }

// available reports whether a lease could be queued for w.
func (w *worker) available() bool { return w.active() && w.stuck == nil }

// Join adds a worker, or says more about one that has joined.
func (s *Scheduler) Join(id WorkerID, m Member) {
	w := s.byID[id]
	if w == nil {
		w = &worker{id: id, weight: 1}
		s.workers, s.byID[id] = append(s.workers, w), w
	}
	w.Member = m
	if m.Speed > 0 {
		w.train.perSample = 1 / m.Speed
		w.evaluate.perSample = w.train.perSample / forwardOnly
	}
}

// Leave removes a worker. Its lease goes to the others; results that it has
// delivered still count.
func (s *Scheduler) Leave(id WorkerID) {
	w := s.byID[id]
	if w == nil {
		return
	}
	for _, l := range w.owed {
		delete(s.unanswered, l.ID)
		s.forfeit(l)
	}
	w.aside, w.standby, w.owed, s.replan = true, false, nil, true
	delete(s.byID, id)
	if len(s.workers) > 2*len(s.byID) {
		s.workers = slices.DeleteFunc(s.workers, func(o *worker) bool { return s.byID[o.id] != o })
	}
}

// SetReady says whether a lease sent now would find the round's weights.
func (s *Scheduler) SetReady(id WorkerID, ready bool) {
	if w := s.byID[id]; w.ready != ready {
		w.ready, w.arrived, w.stale, s.replan = ready, true, false, true // it is ready, or was
	}
}

// SetSilent says whether a worker's link has gone quiet. Under every policy, a
// silent worker's samples go to others.
func (s *Scheduler) SetSilent(id WorkerID, silent bool) {
	w := s.byID[id]
	w.silent, s.replan = silent, true
	for _, l := range w.owed {
		l.interrupted = true
	}
	if silent && w.lease != nil {
		s.markLate(w.lease, notWaitedFor)
	}
	if !silent && w.standby && !w.crowded {
		s.wake(w)
	}
}

// SetAside gives a worker, which has no lease, no more.
func (s *Scheduler) SetAside(id WorkerID) { s.byID[id].aside, s.replan = true, true }

// Reinstate gives a worker that was set aside another chance. One more refusal
// sets it aside again, until good results have faded the count.
func (s *Scheduler) Reinstate(id WorkerID) {
	w := s.byID[id]
	w.aside, w.strikes, w.failures, s.replan = false, maxStrikes-0.5, 0, true
}

// SetOverhead replaces what is known of the time that a worker's leases spend
// outside its engine. Call it when the worker's codecs change.
func (s *Scheduler) SetOverhead(id WorkerID, overhead time.Duration) {
	w := s.byID[id]
	w.train.overhead, w.evaluate.overhead = overhead.Seconds(), overhead.Seconds()
	w.train.rounds, w.train.spread, w.stale = 0, 0, false
}

// SetBatch lowers a worker's largest micro-batch.
func (s *Scheduler) SetBatch(id WorkerID, batch int) { s.byID[id].Batch = batch }

// Speed returns a worker's training speed in samples per second, and whether it
// was measured on leases.
func (s *Scheduler) Speed(id WorkerID) (speed float64, measured bool) {
	if c := s.byID[id].train; c.perSample > 0 {
		return 1 / c.perSample, c.rounds > 0
	}
	return 0, false
}

// Quota returns the size of a round under Profile: the sum of the quotas of the
// workers that can take a lease, or if there are none, of the volunteers.
func (s *Scheduler) Quota() int {
	var leased, volunteered int
	for _, w := range s.workers {
		if w.available() {
			leased += w.Quota
		} else if w.volunteer() && w.ready && !w.aside {
			volunteered += w.Quota
		}
	}
	if leased > 0 {
		return leased
	}
	return volunteered
}
