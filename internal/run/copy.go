package run

import (
	"context"
	"io"

	"github.com/swarm/swarm/internal/follow"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/checkpoint"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// A restart raises the epoch by one, and a takeover to the next multiple of this. So the
// coordinator that was lost cannot catch up by being restarted.
const takeoverEpochs = 1000

// nextEpoch returns the epoch in which this coordinator trains.
func (r *Run) nextEpoch() int64 {
	if r.origin.copied {
		return (r.plan.Epoch/takeoverEpochs + 1) * takeoverEpochs
	}
	return r.plan.Epoch + 1
}

// beginEpoch makes the run this coordinator's, at its first step.
func (r *Run) beginEpoch() {
	if r.plan.Epoch == r.host.Job.Epoch {
		return
	}
	r.plan.Epoch, r.origin.copied = r.host.Job.Epoch, false
	r.config.Store.Own()
	if r.saver.claimed {
		r.config.Store.Write(rundir.Job, rundir.JSON(r.plan))
	}
	r.publishStanding()
}

// Standing returns the run's claim against another coordinator's, to any goroutine.
func (r *Run) Standing() handshake.Standing { return *r.standing.Load() }

func (r *Run) publishStanding() {
	r.standing.Store(&handshake.Standing{Run: r.plan.ID, Step: r.progress.Step, Epoch: r.plan.Epoch, Copy: r.origin.copied, Leading: true})
}

// Copy returns the run as a second coordinator keeps it, to any goroutine.
func (r *Run) Copy(ctx context.Context, want follow.Want) (*follow.Copy, error) {
	reply := make(chan *follow.Copy)
	select {
	case r.own <- copyWanted{want, reply, ctx.Done()}:
	case <-ctx.Done():
	case <-r.done:
	}
	select {
	case c := <-reply:
		return c, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-r.done:
		return nil, errOver
	}
}

// copy answers Copy while the round goes on. Only the next update waits, and only until the
// weights have been read. A step whose line still waits for its evaluation is not copied.
func (r *Run) copy(e copyWanted) {
	c := &follow.Copy{Small: map[string][]byte{rundir.Names: r.saver.names, rundir.Events: r.eventsFile()}}
	if len(r.saver.peers) > 0 {
		c.Small[rundir.Peers] = rundir.JSON(r.saver.peers)
	}
	hand := func() {
		select {
		case e.reply <- c:
		case <-e.abandoned:
			c.Release()
		case <-r.done:
			c.Release()
		}
	}
	m := r.model
	if !e.Weights || m == nil || r.progress.Step == e.UnlessStep || r.evaluation.line != nil || !r.health.usable() {
		r.helpers.Go(hand)
		return
	}

	r.publishStanding() // A copy must never be ahead of it.
	now := r.present()
	_, saved := r.config.Store.Steps()
	c.Step, c.LastGood, c.Saved, c.Files, c.Checkpoint = now.Step, now.LastGood, saved, now.Files, r.feeder.pool.New()
	if m.frozen != nil && r.config.Job.Spec.External() {
		c.Frozen = io.NewSectionReader(m.frozen, 0, m.frozen.Size)
	}
	records := make(chan store.Records, 1)
	r.config.Store.OpenRecords(func(opened store.Records) { records <- opened })
	m.readers++
	r.helpers.Go(func() {
		_ = checkpoint.Encode(c.Checkpoint, now.State, now.Sections) // A failure shows when the buffer is read.
		r.post(modelRead{})
		c.Records = <-records
		hand()
	})
}

// standDown ends the run in favour of another coordinator. It keeps a checkpoint of its
// last step, and writes no model, since the run's will be the other's.
func (r *Run) standDown() {
	if r.phase.over() {
		return
	}
	r.rounds.abandon()
	if r.saver.claimed && r.progress.Step > r.saver.lastStep && r.health.usable() {
		r.checkpoint()
	}
	r.config.Store.Flush()
	r.ending = ending{state: status.Following, keepWorkers: true, outcome: Outcome{Interrupted: true, Superseded: true}}
	r.setPhase(ended)
}

// Conclude, in place of Train, writes the result of a run that another coordinator has ended
// in that state.
func (r *Run) Conclude(state status.State) (Outcome, error) {
	r.claim()
	r.end(ending{state: state})
	r.loop(func() bool { return r.phase == ended })
	return r.ending.outcome, r.ending.err
}
