// Package replication decides what each worker must be sent to hold the present
// weights. It is a pure state machine with no socket, clock or bytes: the caller
// tells it what happened, and carries out the actions that it returns.
//
// A worker first gets any frozen tensors and a snapshot. From there it follows the
// log of deltas, or gets a new snapshot if the log no longer reaches back to it.
package replication

import (
	"errors"
	"time"
)

// NoReplica is the step of a worker that holds no usable weights.
const NoReplica = -1

// WorkerID names a worker for the life of one link.
type WorkerID int64

// Kind is what an Action asks for.
type Kind uint8

// The kinds of action.
const (
	OfferFrozen   Kind = iota // offer Worker the frozen tensors
	OfferSnapshot             // offer Worker the snapshot
	SendDelta                 // send Worker the delta that leads to Step
	FreeDelta                 // The delta that leads to Step will not be sent again.
	FreeSnapshot              // The snapshot will not be offered again.
)

// An Action is something for the caller to do, in order.
type Action struct {
	Kind   Kind
	Worker WorkerID
	Step   int64
}

// A Replica is one version of the weights.
type Replica struct {
	Step     int64
	Checksum uint64
}

// State is which weights each worker holds. It is not safe for concurrent use.
type State struct {
	model  Replica // the last step that is complete
	size   int64   // of a snapshot, in bytes
	frozen bool    // The model has frozen tensors.

	log       log
	snapshot  *snapshot
	wanted    bool // A worker waits for a snapshot, and there is none that would serve it.
	followers map[WorkerID]*follower
	actions   []Action
}

// New returns the state of a model that no worker holds yet.
func New(model Replica, size int64, frozen bool) *State {
	return &State{model: model, size: size, frozen: frozen, followers: make(map[WorkerID]*follower)}
}

// Actions returns what is to be done. Call it after any method that changes the state.
func (s *State) Actions() []Action {
	actions := s.actions
	s.actions = nil
	return actions
}

func (s *State) emit(kind Kind, worker WorkerID, step int64) {
	s.actions = append(s.actions, Action{kind, worker, step})
}

// A follower is how far one worker's replica has been brought.
type follower struct {
	hasFrozen bool
	hasEngine bool

	// A worker on demand takes no deltas. It gets a snapshot when it asks for one, of
	// the step at which it asked or a later one.
	onDemand bool
	askedAt  int64

	step    int64      // once everything that was sent has arrived
	offered *Transfer  // and not yet fetched
	unacked []Transfer // oldest first
	chased  int64      // bytes sent since it was last up to date
}

// A Transfer is something on its way to a worker.
type Transfer struct {
	Replica // what it leads to
	Bytes   int64

	Snapshot bool
	Offered  time.Duration // when a snapshot was

	// Sent is when its bytes could first leave, or 0 if it waited behind another
	// transfer, and so says nothing of the link.
	Sent time.Duration

	frozen bool
	delta  *delta
}

// Join adds a worker that can be sent frozen tensors, and nothing more as yet.
func (s *State) Join(id WorkerID) {
	if s.followers[id] == nil {
		s.followers[id] = &follower{step: NoReplica, askedAt: NoReplica}
	}
}

// Start says that a worker's engine is ready for weights. It keeps the replica that
// it has from an earlier link, if that is one of this run's.
func (s *State) Start(id WorkerID, has Replica, onDemand bool) {
	s.Join(id)
	f := s.followers[id]
	f.hasEngine, f.onDemand = true, onDemand
	if has == s.model || s.log.has(has) {
		f.step = has.Step
	}
}

// Leave forgets a worker.
func (s *State) Leave(id WorkerID) { delete(s.followers, id) }

// Ask notes that a worker on demand wants the present weights.
func (s *State) Ask(id WorkerID) { s.followers[id].askedAt = s.model.Step }

// maxUnacked is how many transfers may be on their way before no more are added.
const maxUnacked = 2

// Supply sends a worker whatever it next needs, if anything.
func (s *State) Supply(now time.Duration, id WorkerID) {
	switch f := s.followers[id]; {
	case f == nil || f.offered != nil:
	case s.frozen && !f.hasFrozen:
		f.offered = &Transfer{frozen: true}
		s.emit(OfferFrozen, id, 0)
	case f.onDemand:
		if f.askedAt != NoReplica {
			s.offerSnapshot(now, id, f.askedAt)
		}
	case s.Behind(id):
		deltas := s.log.since(f.step)
		if deltas == nil && len(f.unacked) == 0 {
			s.offerSnapshot(now, id, 0)
		}
		for _, d := range deltas {
			f.send(now, Transfer{Replica: Replica{Step: d.Step}, delta: d})
			s.emit(SendDelta, id, d.Step)
		}
	}
}

func (f *follower) send(now time.Duration, t Transfer) {
	if len(f.unacked) == 0 {
		t.Sent = now
	}
	f.step, f.unacked = t.Step, append(f.unacked, t)
}

// Behind reports whether Supply has weights to send to a worker that follows the deltas.
func (s *State) Behind(id WorkerID) bool {
	f := s.followers[id]
	return f != nil && f.hasEngine && !f.onDemand && f.offered == nil && len(f.unacked) < maxUnacked && f.step != s.head()
}

// Lag returns how many deltas a worker will lack once all that was sent has arrived, or
// more than the log can hold if it needs a snapshot.
func (s *State) Lag(id WorkerID) int {
	f := s.followers[id]
	if deltas := s.log.since(f.step); deltas != nil || f.step == s.head() {
		return len(deltas)
	}
	return maxDeltas + 1
}

// Chased returns how many snapshots' worth a worker has been sent since it was last up to date.
func (s *State) Chased(id WorkerID) float64 { return float64(s.followers[id].chased) / float64(s.size) }

// Forgive forgets what a worker has been sent in vain, so that it may try afresh.
func (s *State) Forgive(id WorkerID) { s.followers[id].chased = 0 }

// Current reports whether a lease sent now would find the present weights, with at
// most one delta ahead of it. A worker on demand is current once it holds any.
func (s *State) Current(id WorkerID) bool {
	f := s.followers[id]
	if f != nil && f.onDemand {
		return f.step != NoReplica
	}
	return s.HasReplica(id) && f.step == s.head() && len(f.unacked) <= 1
}

// HasReplica reports whether a worker holds weights, and has no snapshot on its way.
func (s *State) HasReplica(id WorkerID) bool {
	f := s.followers[id]
	return f != nil && f.step != NoReplica && (len(f.unacked) == 0 || !f.unacked[0].Snapshot)
}

// ErrOutOfTurn means that a worker answered something that it was not sent.
var ErrOutOfTurn = errors.New("it answered what was not sent")

// Fetched notes that what a worker was offered is on its way, but for skipped bytes.
func (s *State) Fetched(now time.Duration, id WorkerID, skipped int64) (Transfer, error) {
	f := s.followers[id]
	if f == nil || f.offered == nil {
		return Transfer{}, ErrOutOfTurn
	}
	t := *f.offered
	f.offered = nil
	if t.frozen {
		f.hasFrozen = true
	} else {
		t.Bytes -= skipped
		f.send(now, t)
	}
	return t, nil
}

// Acked takes a worker's word on its oldest transfer, and returns that. If the
// worker's replica differs, it is from then on taken to have none.
func (s *State) Acked(id WorkerID, has Replica) (t Transfer, differs bool, err error) {
	f := s.followers[id]
	if f == nil || len(f.unacked) == 0 {
		return t, false, ErrOutOfTurn
	}
	t, f.unacked = f.unacked[0], f.unacked[1:]
	if d := t.delta; d != nil {
		t.Replica, t.Bytes = d.Replica, d.size
		if t.Sent > 0 { // What left while the optimizer ran cost the round nothing.
			t.Sent = max(t.Sent, d.endedAt)
		}
	}
	f.chased += t.Bytes
	if has.Step == s.model.Step {
		f.chased = 0
	}
	if has.Checksum != t.Checksum && f.step != NoReplica {
		f.step, differs = NoReplica, true
	}
	return t, differs, nil
}
