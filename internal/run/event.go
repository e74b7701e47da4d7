package run

import (
	"errors"
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/follow"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/watch/status"
)

// An event is news from the store, or a goroutine that works for the run.
// News of workers is a [peer.Event].
type event interface{ event() }

type (
	// interrupted says that the run's context has ended.
	interrupted struct{ cause error }

	// modelRead says that one of the model's readers has finished with it.
	modelRead struct{}

	snapshotTaken struct {
		content *peer.Content
		err     error
	}

	evaluatedHere struct {
		totals totals
		err    error
	}

	checkpointEnded struct {
		*pendingSave
		err error
	}

	// tried says that a trial of the model has ended, and has let go of it.
	tried struct {
		writing   *status.Writing
		confusion *status.Confusion
		err       error
	}

	// bestExported says that an attempt to write the best model has ended.
	bestExported struct{ began time.Duration }

	// resultEnded says that an attempt at the run's last save has ended.
	resultEnded struct{ err error }

	// copyWanted asks for the run as a second coordinator keeps it.
	copyWanted struct {
		follow.Want
		reply     chan<- *follow.Copy
		abandoned <-chan struct{}
	}

	// writeFailed says that the store could not write a small file.
	writeFailed struct{ err error }
)

func (interrupted) event()     {}
func (modelRead) event()       {}
func (snapshotTaken) event()   {}
func (evaluatedHere) event()   {}
func (checkpointEnded) event() {}
func (tried) event()           {}
func (bestExported) event()    {}
func (resultEnded) event()     {}
func (copyWanted) event()      {}
func (writeFailed) event()     {}

// post queues an event, from any goroutine. It reports false if the run is gone.
func (r *Run) post(e event) bool {
	select {
	case r.own <- e:
		return true
	case <-r.done:
		return false
	}
}

// offer is post for an event that may be dropped, and so leaves room for those that
// may not.
func (r *Run) offer(e event) {
	if len(r.own) < cap(r.own)/2 {
		r.post(e)
	}
}

func (r *Run) handle(e event) {
	switch e := e.(type) {
	case interrupted:
		r.interrupt(e.cause)
	case modelRead:
		r.model.readers--
	case snapshotTaken:
		r.feeder.setSnapshot(e.content, e.err)
	case evaluatedHere:
		r.evaluatedHere(e)
	case checkpointEnded:
		r.checkpointEnded(e)
	case tried:
		r.tried(e)
	case bestExported:
		r.bestExported(e)
	case resultEnded:
		r.resultEnded(e.err)
	case copyWanted:
		r.copy(e)
	case writeFailed:
		r.journal.incident(status.CountFailedSave, "%v", e.err)
	}
}

// receive acts on news of a worker. An error from that is the worker's breach of the
// protocol, and ends its link.
func (r *Run) receive(message peer.Message) {
	switch e, m := message.Event, r.fleet.byWorker[message.From]; e := e.(type) {
	case peer.Joined:
		r.join(message.From)
	case peer.Incident:
		r.journal.incident(e.Counter, "%s", e.Text)
	case peer.News:
		r.journal.news(e.Text)
	case peer.Named:
		r.rememberNames(e.JSON)
	default:
		if m == nil { // The run has dropped it already.
			peer.Discard(e)
		} else if err := r.receiveFrom(m, message); err != nil {
			r.leave(m, peer.Breach(err.Error()))
		}
	}
	if message.Handled != nil {
		r.advance()
		close(message.Handled)
	}
}

func (r *Run) receiveFrom(m *member, message peer.Message) error {
	switch e := message.Event.(type) {
	case peer.Left:
		r.leave(m, e.Cause)
	case peer.Ready:
		m.tasks &^= e.NoRoomFor
		return r.ready(m, &e.Ready)
	case peer.Supplied:
		r.adopt(m, e.State)
	case peer.Fetched:
		return r.feeder.fetched(m, e.Offset)
	case peer.Acked:
		return r.feeder.acked(m, e.Replica, message.At)
	case peer.WantsWeights:
		return r.feeder.asked(m)
	case peer.Answered:
		return r.rounds.answered(m, e, message.At)
	case peer.Volunteered:
		r.rounds.volunteered(m, e)
	case peer.GossipedDead:
		m.gossipDeadAt = message.At
	case peer.DataFailed:
		r.fail(e.Err)
	default:
		return fmt.Errorf("%w: %T", errors.ErrUnsupported, e)
	}
	return nil
}
