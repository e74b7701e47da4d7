package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/wire"
)

// maxCrashes is how often in a row the Python process may die before the worker
// gives up on it.
const maxCrashes = 3

func (s *session) startLease(ctx context.Context, lease wire.Lease) error {
	m, began := s.model, time.Now()
	codec := compress.Codec{Kind: compress.Kind(lease.Codec), Bits: int(lease.Bits), Ratio: lease.Ratio}
	if err := codec.Validate(); err != nil {
		return complaint{fmt.Errorf("this swarm lacks the coordinator's codec; upgrade it: %w", err), wire.CodeRefused}
	}
	if lease.Accumulation < 1 || lease.Accumulation > lease.Samples || !(lease.Feedback >= 0 && lease.Feedback <= 1) {
		return fmt.Errorf("a lease has %d samples in %d micro-batches, and feedback %v", lease.Samples, lease.Accumulation, lease.Feedback)
	}
	var own dataset.Set
	if m.data != nil {
		if own = m.data.Train; lease.Evaluate {
			own = m.data.Eval
		}
	}
	all, err := s.pile.Take(lease.Samples, own)
	s.lease, s.busy = lease.Lease, 0
	if err != nil {
		_ = s.send(&wire.Result{Ticket: lease.Ticket, Outcome: wire.Failed, Failure: handshake.Clip("reading its samples: " + err.Error())})
		return nil
	}
	if lease.Lease <= s.dropped || lease.Step != m.step || lease.Incarnation != s.welcome.Incarnation {
		_ = s.send(&wire.Result{Ticket: lease.Ticket, Outcome: wire.Cancelled})
		return nil
	}
	if !lease.Evaluate {
		s.unsettled[lease.Lease] = lease.Samples
	}
	m.batches = samples.Split(m.batches[:0], all, lease.Accumulation)
	s.start(ctx, func(taskCtx context.Context) error {
		result, err := s.work(taskCtx, lease, codec, began)
		if ctx.Err() == nil { // a worker that is leaving has nothing to answer for
			_ = s.send(result)
		}
		return s.checkEngine(err)
	})
	return nil
}

// settle cancels a lease that has lost, or commits the residual of one that won.
func (s *session) settle(m wire.Settle) error {
	if m.Committed {
		s.record.samples += int64(s.unsettled[m.Lease])
	}
	delete(s.unsettled, m.Lease)
	switch {
	case !m.Committed:
		if s.dropped = max(s.dropped, m.Lease); m.Lease == s.lease {
			s.cancel()
		}
	case m.Lease == s.lease:
		if s.wait(); s.model != nil && s.model.feedback != nil {
			s.model.feedback.Commit()
		}
	}
	return nil
}

// work does a lease. It returns the answer, and the error behind any failure.
func (s *session) work(ctx context.Context, lease wire.Lease, codec compress.Codec, began time.Time) (*wire.Result, error) {
	m := s.model
	task := engine.Task{Kind: engine.Evaluate, Batches: m.batches, Seed: lease.Seed}
	up := s.newUpload(ctx, lease, codec)
	if !lease.Evaluate {
		task.Kind, task.Finished = engine.Train, up.queue
	}
	done, err := m.run(ctx, task)
	computed := time.Now()
	if err == nil && (math.IsNaN(done.Loss) || math.IsInf(done.Loss, 0)) {
		err = compress.ErrNotFinite
	}
	if uploadErr := up.finish(err == nil && !lease.Evaluate, done.Untouched); err == nil {
		err = uploadErr
	}
	m.restoreBuffers()

	result := &wire.Result{
		Ticket: lease.Ticket, Samples: done.Samples, Terms: done.Terms, Loss: done.Loss, Classified: done.Classified, Correct: done.Correct,
		MaxBatch: done.MaxBatch, Compute: computed.Sub(began), Upload: time.Since(computed),
	}
	switch {
	case err == nil:
		if s.crashes = 0; !lease.Evaluate {
			s.speed.Store(int64(float64(done.Samples) / max(result.Compute.Seconds(), 1e-6)))
		}
	case ctx.Err() != nil || errors.Is(err, errLink):
		result.Outcome = wire.Cancelled
	case errors.Is(err, compress.ErrNotFinite):
		result.Outcome = wire.NotFinite
		s.Log.Warn().Msgf("the loss or gradient of step %d is not finite", lease.Step+1)
	default:
		result.Outcome, result.Failure = wire.Failed, handshake.Clip(err.Error())
		if err.Error() != s.lastFailure { // a traceback is worth reading once
			s.Log.Error().Msgf("step %d failed: %v", lease.Step+1, err)
		}
		s.lastFailure = err.Error()
	}
	return result, err
}

// checkEngine ends the session if a lease's error means that the engine has died.
func (s *session) checkEngine(err error) error {
	if !errors.Is(err, torch.ErrExited) {
		return nil
	}
	s.dropModel() // the next link builds another
	if s.crashes++; s.crashes >= maxCrashes {
		return complaint{err, wire.CodeModelFailed}
	}
	return err
}
