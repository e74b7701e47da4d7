package coordinator

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/console"
	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// Bounds on the waits for workers to hear that the run is over: those that are
// dialling, and those whose links are still busy with something else.
const (
	dialFarewell = 3 * time.Second // outlasts their longest pause
	linkFarewell = 30 * time.Second
)

// An ending is how a run ends.
type ending struct {
	state status.State
	err   error // if it failed

	// A run that is cut short gets this long to evaluate its last step.
	grace, deadline time.Duration

	keepWorkers bool // they should wait for the run to resume
}

var (
	finished    = ending{state: status.Finished}
	stopped     = ending{state: status.Stopped, grace: 30 * time.Second}
	interrupted = ending{state: status.Stopped, grace: 4 * time.Second, keepWorkers: true}
)

// stop cuts the run short. It saves first, and evaluates if there is time.
func (r *run) stop(how ending) {
	if r.ending != nil || r.over {
		r.finishNow()
		return
	}
	r.abandonRound()
	how.deadline = r.now() + how.grace
	r.ending = &how
	if !r.started || r.model.Step == 0 {
		r.finishNow()
		return
	}
	if r.health.bad == 0 {
		r.save()
	}
	seconds := float64(r.evalSamples()) / (3 * r.history.speed)
	r.evalDue = r.history.lastEvaluation().Step != r.model.Step && seconds > 0 && seconds < how.grace.Seconds()
}

func (r *run) fail(err error) {
	if !r.over {
		r.ending = &ending{state: status.Failed, err: err}
		r.finishNow()
	}
}

func (r *run) finishNow() {
	if r.ending == nil && r.health.bad > 0 {
		r.diverged(r.health.complaint(r.progress.Loss))
		return
	}
	r.abandonRound()
	r.ending, r.over = cmp.Or(r.ending, &finished), true
}

// conclude writes the run's files, and sends the workers home.
func (r *run) conclude(e ending) (Summary, error) {
	r.writeLine()
	r.readers.Wait()
	r.catchUp()
	for _, p := range r.peers {
		r.speeds.remember(p, r.sched)
	}
	r.speeds.save()

	err := e.err
	if r.model != nil && r.model.Step > 0 && !r.plan.Diverged && r.health.bad == 0 {
		sv := r.save()
		<-sv.done
		r.saveEnded(sv)
		err = errors.Join(err, sv.err, r.export())
	}
	r.written = true
	r.publish()
	last, summary := r.status.Load(), r.summary()
	err = errors.Join(err, r.dir.WriteJSON(rundir.Summary, summary),
		atomicfile.Write(r.dir.Path(rundir.Report), 0o644, func(w io.Writer) error { return dashboard.WriteReport(w, last) }))
	r.display.Close()
	if r.Output != nil && e.err == nil {
		console.Report(r.Output, last, r.dir.Path(rundir.Model))
	}

	if !e.keepWorkers {
		r.dismissing = true
		for _, p := range r.peers {
			r.sendHome(p)
		}
		until, expected := r.now()+linkFarewell, max(r.MinWorkers, len(r.roster.rows))
		r.loop(func() bool {
			return (r.sentHome >= expected || r.now() >= r.dialsDue) && !r.anyoneListening() || r.now() >= until
		})
	}
	return summary, err
}

// anyoneListening reports whether a worker may yet read that the run is over.
func (r *run) anyoneListening() bool {
	for _, p := range r.peers {
		if p.legacy == nil && p.conn.Quiet() < min(r.HeartbeatTimeout/6, 5*time.Second) || p.legacy != nil && !p.legacy.toldOver.Load() {
			return true
		}
	}
	return false
}

func (r *run) sendHome(p *peer) {
	r.sentHome++
	switch shutdown := wire.Empty(wire.TypeShutdown); {
	case p.legacy != nil:
		p.afterWeights(parcel{send: func(w *sender) error {
			err := errors.Join(w.write(shutdown), w.flush())
			time.AfterFunc(time.Second, func() { p.legacy.toldOver.Store(true) }) // it need not hang up
			return err
		}})
	case r.ending.err != nil:
		p.out.urgent(handshake.Error(wire.CodeRunFailed, "the run has failed: "+r.ending.err.Error()))
	default:
		p.out.urgent(shutdown)
	}
}

// export writes the model as other tools load it. That is the replica, on which
// the held-out loss was measured, not the master weights a rounding away.
func (r *run) export() error {
	state := engine.State{Weights: r.model.Weights, Buffers: r.model.Buffers}
	if frozen := r.shape.Load().frozen; frozen != nil && r.job.Spec.External() {
		state.Frozen = make([]byte, frozen.Size)
		if _, err := frozen.data.ReadAt(state.Frozen, 0); err != nil {
			return err
		}
	}
	return r.job.Export(r.dir.Root, r.model.Layout, state)
}
