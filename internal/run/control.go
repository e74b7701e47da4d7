package run

import (
	"context"
	"errors"
	"fmt"

	"github.com/swarm/swarm/internal/watch/status"
)

var errOver = errors.New("the run is over")

// commanded is a watcher's command. The reply says that it has taken effect.
type commanded struct {
	command status.Command
	reply   chan<- error
}

// Control carries out a command from any goroutine, and returns once it has taken effect.
func (r *Run) Control(ctx context.Context, command status.Command) error {
	reply := make(chan error, 1)
	select {
	case r.commands <- commanded{command, reply}:
	case <-ctx.Done():
	case <-r.done:
	}
	select {
	case err := <-reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-r.done:
	}
	select {
	case err := <-reply: // The command may be what ended the run.
		return err
	default:
		return errOver
	}
}

func (r *Run) obey(c commanded) {
	var err error
	switch {
	case c.command == status.Stop && r.phase == saving && r.ending.saveErr != nil:
		r.giveUpSaving()
	case r.phase.over():
		err = errOver
	case c.command == status.Pause:
		r.pause()
	case c.command == status.Resume:
		r.unpause()
	case c.command == status.Stop:
		r.journal.notef("stopping, as asked")
		r.savePause(false)
		r.stop(stopped)
	case c.command != status.Checkpoint:
		err = fmt.Errorf("unknown command %q", c.command)
	case r.model == nil:
		err = errors.New("there is no model to save until a worker has supplied one")
	case r.saver.claimed || r.progress.Step == 0: // Otherwise this step's checkpoint is the one that was loaded.
		pending := r.checkpoint()
		pending.replies = append(pending.replies, c.reply)
		return
	}
	r.publish()
	c.reply <- err
}

// pause frees the workers at once. The open round is done again on resuming.
func (r *Run) pause() {
	if r.phase == gathering || r.phase == training {
		r.rounds.abandon()
		r.unpaused = r.phase
		r.setPhase(paused)
		r.journal.notef("paused at step %d", r.progress.Step)
		r.savePause(true)
	}
}

func (r *Run) savePause(paused bool) {
	if paused != r.saver.paused {
		r.saver.paused = paused
		r.saveEvents(true)
	}
}

func (r *Run) unpause() {
	if r.phase == paused {
		r.setPhase(r.unpaused)
		r.journal.notef("resumed")
		r.savePause(false)
	}
}
