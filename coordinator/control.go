package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

var errOver = errors.New("the run is over")

// Status returns the run's last published state, to any goroutine.
func (r *run) Status() *status.Run { return r.status.Load() }

// Control carries out a command from any goroutine, and returns once it has
// taken effect.
func (r *run) Control(ctx context.Context, command status.Command) error {
	var sv *saving
	err := errOver
	r.call(func() {
		if !r.over {
			sv, err = r.obey(command)
			r.publish()
		}
	})
	if sv == nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-sv.done:
		r.call(func() { r.saveEnded(sv); r.publish() })
		return sv.err
	}
}

func (r *run) obey(command status.Command) (*saving, error) {
	switch command {
	case status.Pause:
		r.setPaused(true)
	case status.Resume:
		r.setPaused(false)
	case status.Stop:
		r.notef("stopping, as asked")
		r.stop(stopped)
	case status.Checkpoint:
		if r.model == nil {
			return nil, errors.New("there is no model to save until a worker has supplied one")
		}
		return r.save(), nil
	default:
		return nil, fmt.Errorf("unknown command %q", command)
	}
	return nil, nil
}

// setPaused frees the workers at once: the open round is done again on resuming.
func (r *run) setPaused(paused bool) {
	if r.paused == paused || r.ending != nil {
		return
	}
	r.paused = paused
	order := wire.TypeResume
	if paused {
		r.abandonRound()
		r.notef("paused at step %d", r.progress.Step)
		order = wire.TypePause
	} else {
		r.notef("resumed")
	}
	for _, p := range r.peers {
		p.order(order)
		r.feed(p)
	}
}
