// Package schedule decides who computes which samples of a round, and whose
// results count. It is a pure state machine with no socket, clock or goroutine:
// the caller tells it what happened, calls [Scheduler.Advance], and carries out
// the actions that it returns.
//
// Whatever the workers do, every sample of a finished round was committed
// exactly once, by a lease of that round.
package schedule

import (
	"math"
	"time"
)

// Never is a time that does not come. Times are durations since any fixed moment.
const Never = time.Duration(math.MaxInt64)

// Policy is how a round is divided.
type Policy string

// The policies.
const (
	// Balanced sizes leases by measured speed, and leases late ranges again.
	Balanced Policy = "balanced"
	// Profile gives each worker its quota, and waits for it while it lives.
	Profile Policy = "profile"
	// Even gives equal shares and commits them in order, so runs repeat exactly.
	Even Policy = "even"
)

// A Task is a kind of lease. Each is one bit, so that several make a set.
type Task uint8

// The tasks.
const (
	Train       Task = 1 << iota // compute a gradient
	Evaluate                     // compute a held-out loss
	StepLocally                  // take several optimizer steps
)

// WorkerID names a worker for the life of one link.
type WorkerID int64

// A Range is samples [Start, End) of a round.
type Range struct{ Start, End int }

// Len returns the number of samples.
func (r Range) Len() int { return r.End - r.Start }

func (r Range) overlaps(o Range) bool { return r.Start < o.End && o.Start < r.End }

// A Lease is a range given to a worker. It ends in exactly one Commit or Drop.
type Lease struct {
	ID     int64
	Worker WorkerID
	Range
	Accumulation int // micro-batches
	Begun        int // how many of its first samples are its worker's head start
	Task         Task
	Issued       time.Duration

	worker      *worker
	stepCost    float64       // of its optimizer's steps, in samples' time for each sample
	saved       time.Duration // by its head start
	expected    time.Duration // when its result should arrive
	due         time.Duration // when it counts as late
	score       float64       // of its result; see score
	trial       bool
	late        bool
	settled     bool
	interrupted bool // an outage fell within it, so its time says nothing of its worker
}

// Settled reports whether l has had its Commit or Drop.
func (l *Lease) Settled() bool { return l.settled }

// Trial reports whether l only measures its worker, and will be dropped.
func (l *Lease) Trial() bool { return l.trial }

// Kind is what an Action asks for.
type Kind uint8

// The kinds of action.
const (
	Grant    Kind = iota // send Lease to its worker
	Commit               // add Lease's result to the round
	Drop                 // cancel Lease, or discard its result
	Overdue              // Lease is late, and is waited for as long as its worker is not silent
	Outlier              // Lease, just dropped, had a gradient Ratio times the others'
	StandBy              // stop sending weights to Worker; Shortfall says why
	Wake                 // bring Worker up to date again
	SetAside             // Worker's results were refused too often
	Finish               // the round is complete
	Fail                 // no worker can do the round: each has failed at it twice
)

// An Action is something for the caller to do, in order.
type Action struct {
	Kind      Kind
	Worker    WorkerID
	Lease     *Lease
	Ratio     float64
	Shortfall Shortfall
}

// A Scheduler runs one round at a time. It is not safe for concurrent use.
type Scheduler struct {
	policy   Policy
	minBatch int
	training Task // of the last round that was no evaluation

	workers   []*worker // in the order they joined; some may have left, and are aside
	byID      map[WorkerID]*worker
	lastFound int    // where anyWorker last found one
	round     *round // nil between rounds
	crowd     crowd

	unanswered map[int64]*Lease // settled or not
	lastLease  int64

	replan  bool          // something happened that may let unleased samples be placed
	alarm   time.Duration // no deadline passes before this
	actions []Action
}

// New returns a scheduler with no workers.
func New(policy Policy) *Scheduler {
	return &Scheduler{
		policy:     policy,
		minBatch:   1,
		training:   Train,
		byID:       make(map[WorkerID]*worker),
		unanswered: make(map[int64]*Lease),
		alarm:      Never,
	}
}

// SetMinBatch sets the fewest samples in a training micro-batch.
func (s *Scheduler) SetMinBatch(n int) { s.minBatch = max(n, 1) }

// Advance returns what is to be done at now. Call it after any other method,
// and no later than [Scheduler.Alarm]. All of a round's calls together take
// time in proportion to n log n, for n workers.
func (s *Scheduler) Advance(now time.Duration) []Action {
	if now >= s.alarm {
		s.checkDeadlines(now)
	}
	if s.round != nil && s.complete() {
		s.judge(now)
	}
	if s.round != nil && s.round.unleased > 0 && s.replan {
		s.placeSoon(now)
	}
	s.replan = false
	actions := s.actions
	s.actions = nil
	return actions
}

// Alarm returns when Advance must next be called if nothing else happens.
func (s *Scheduler) Alarm() time.Duration { return s.alarm }

// checkDeadlines acts on the deadlines that have passed, and sets the alarm for the rest.
func (s *Scheduler) checkDeadlines(now time.Duration) {
	s.alarm, s.replan = Never, true
	for _, w := range s.workers {
		if l := w.lease; l != nil && !l.late {
			s.checkDeadline(now, l)
		}
		if w.standby && s.policy != Balanced { // Balanced wakes workers in resize.
			if now >= w.retryAt {
				s.wake(w)
			} else {
				s.wakeAt(w.retryAt)
			}
		}
	}
	s.alarm = max(s.alarm, now+s.pause(now))
}

// overdueEvery is how often Profile repeats that a lease is overdue.
const overdueEvery = 50 * time.Millisecond

func (s *Scheduler) checkDeadline(now time.Duration, l *Lease) {
	switch {
	case now < l.due:
		s.wakeAt(l.due)
	case s.policy == Balanced:
		s.markLate(l, l.expected)
	default:
		s.emit(Action{Kind: Overdue, Worker: l.Worker, Lease: l})
		l.due = now + overdueEvery
		s.wakeAt(l.due)
	}
}

// A pass over all the workers after every event would take quadratic time. So in
// a large fleet a pass waits until this part of the workers have had news, or this
// part of the round has gone by.
const passesPerRound = 32

// pause returns how long the next pass may wait.
func (s *Scheduler) pause(now time.Duration) time.Duration {
	r := s.round
	if r == nil || len(s.byID) <= passesPerRound {
		return 0
	}
	return max(r.planned, now-r.opened, time.Millisecond) / passesPerRound
}

func (s *Scheduler) placeSoon(now time.Duration) {
	r := s.round
	r.news++
	if now < r.nextPass && r.news*passesPerRound < len(s.byID) {
		s.wakeAt(r.nextPass)
		return
	}
	s.place(now)
	r.news, r.nextPass = 0, now+s.pause(now)
}

func (s *Scheduler) wakeAt(t time.Duration) { s.alarm = min(s.alarm, t) }

func (s *Scheduler) emit(a Action) { s.actions = append(s.actions, a) }

// settle ends a lease with Commit or Drop, unless it has ended.
func (s *Scheduler) settle(l *Lease, how Kind) {
	if l.settled {
		return
	}
	l.settled = true
	if l.worker.lease == l {
		l.worker.lease, s.replan = nil, true
	}
	s.emit(Action{Kind: how, Worker: l.Worker, Lease: l})
}

// anyWorker starts where it last succeeded, so that asking again is quick.
func (s *Scheduler) anyWorker(is func(*worker) bool) bool {
	for i := range s.workers {
		if at := (s.lastFound + i) % len(s.workers); is(s.workers[at]) {
			s.lastFound = at
			return true
		}
	}
	return false
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }
