package run

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// maxRememberedPeers is how many workers' gossip addresses are kept for a restart.
const maxRememberedPeers = 16

// join takes in a worker that the server has admitted.
func (r *Run) join(w *peer.Worker) {
	m := r.fleet.add(w, r.progress.Step)
	m.Send(r.progressOrder())
	if r.phase == dismissing {
		r.sendHome(m)
	}
	r.raiseReserves()
	if !r.config.Job.Spec.External() { // A built-in model's engine is built on its frozen tensors.
		r.feeder.join(m)
	}
}

// ready takes m's word that its engine is warm.
func (r *Run) ready(m *member, ready *handshake.Ready) error {
	switch d := ready.Engine; {
	case m.ready != nil:
		return errors.New("it said twice that it was ready")
	case r.config.Job.Spec.External() && (d.TrainSamples < 1 || d.EvalSamples < 0):
		r.fleet.refuse(m, errors.New("its training set is empty"))
	case r.model == nil:
		r.fleet.setReady(m, ready)
		r.askForModel()
	default:
		r.fleet.setReady(m, ready)
		r.enlist(m)
	}
	return nil
}

// enlist starts sending weights to a ready member, if its model is the run's.
func (r *Run) enlist(m *member) {
	if err := r.model.admit(m, r.journal); err != nil {
		r.fleet.refuse(m, err)
		return
	}
	m.ready.Engine.Layout, m.ready.Script = nil, nil // The model has them, and they are large.
	m.Send(peer.Enlist{Model: r.model.Map})
	r.fleet.enlist(m)
	r.feeder.start(m)
	r.rememberPeers()
}

// rememberPeers saves where some workers gossip, so that a coordinator that comes back
// at another address can find them.
func (r *Run) rememberPeers() {
	addresses := r.fleet.ledger.gossipAddresses(maxRememberedPeers)
	if r.saver.claimed && len(addresses) > 0 && !slices.Equal(addresses, r.saver.peers) {
		r.saver.peers = addresses
		r.config.Store.Write(rundir.Peers, rundir.JSON(addresses))
	}
}

// rememberNames saves which worker has which name, so that each keeps its row after a restart.
func (r *Run) rememberNames(names []byte) {
	r.saver.names = names
	if names != nil && r.ownsFolder() {
		r.config.Store.Write(rundir.Names, names)
	}
}

// leave takes m out of the run.
func (r *Run) leave(m *member, cause error) {
	m.Close(cause)
	if errors.As(cause, new(peer.Breach)) {
		r.journal.counts[status.CountBreach]++
	}
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the link closed")
	}
	r.rounds.leave(m)
	r.feeder.leave(m)
	r.fleet.remove(m, status.LastLine(status.PrintableLines(cause.Error())))
	if r.phase.over() {
		return
	}

	complaint, gaveUp := errors.AsType[*wire.Error](cause)
	if errors.Is(cause, peer.ErrLeft) {
		r.journal.notef("%s left", m.Name)
	} else {
		r.journal.warnf("lost %s: %s", m.Name, r.journal.describe(cause))
		if !gaveUp {
			r.farewell.expectDial(r.clock.Now())
		}
	}
	if gaveUp && complaint.Code == wire.CodeModelFailed {
		r.modelFailed(m, cause)
	}
	if r.origin.supplier == m {
		r.origin.supplier = nil
		r.askForModel()
	}
	r.checkTakers()
	r.checkOutage()
	r.fleet.reviewWaiting(r.started())
}

// modelFailed ends the run if the user's code has now brought down every worker.
func (r *Run) modelFailed(m *member, cause error) {
	r.fleet.brokenEngines++
	if len(r.fleet.members) == 0 && r.fleet.brokenEngines >= r.config.MinWorkers {
		r.fail(fmt.Errorf("the model's code failed on every worker; on %s: %s", m.Name, r.journal.describe(cause)))
	}
}
