package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/metrics"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/wire"
)

// maxCrashes is how often in a row the Python process may die before the worker
// gives up on it.
const maxCrashes = 3

func (s *session) startLocalLease(ctx context.Context, m *model, lease wire.LocalLease) error {
	unusable := func(rate float32) bool { return !(rate >= 0 && rate <= math.MaxFloat32) }
	switch steps := len(lease.Rates); {
	case !slices.Contains(optim.Names(), lease.Optimizer):
		return complaint{fmt.Errorf("this swarm lacks the optimizer %q; upgrade it", lease.Optimizer), wire.CodeRefused}
	case m.stepper == nil || lease.Evaluate || steps == 0 || !(lease.Momentum >= 0 && lease.Momentum < 1) || !(lease.Carry >= 0 && lease.Carry <= 1) ||
		slices.ContainsFunc(slices.Concat(lease.Rates, lease.NextRates), unusable):
		return fmt.Errorf("a lease of %d samples asks for %d local steps that this worker cannot take", lease.Samples, steps)
	case lease.Continues && m.stepper.head == nil:
		return errors.New("a lease continues a head start that was not given")
	}
	return s.startLease(ctx, m, lease)
}

// startLease sees to it that a lease gets its one Result, at once or from a task. A lease
// with no rates is a plain one.
func (s *session) startLease(ctx context.Context, m *model, local wire.LocalLease) error {
	lease := local.Lease
	codec := compress.Codec{Kind: compress.Kind(lease.Codec), Bits: int(lease.Bits), Ratio: lease.Ratio}
	if err := codec.Validate(); err != nil {
		return complaint{fmt.Errorf("this swarm lacks the coordinator's codec; upgrade it: %w", err), wire.CodeRefused}
	}
	if lease.Accumulation < 1 || lease.Accumulation > lease.Samples || !(lease.Feedback >= 0 && lease.Feedback <= 1) {
		return fmt.Errorf("a lease has %d samples in %d micro-batches, and feedback %v", lease.Samples, lease.Accumulation, lease.Feedback)
	}
	a := assignment{lease: lease, local: local, codec: codec, model: m, residual: &s.member.residual, write: s.out.write}
	fresh := lease.Samples
	switch {
	case local.Continues:
		a.begun = m.takeHeadStart(local.Carry)
		fresh -= a.begun.samples
	case lease.Evaluate:
		m.reclaim()
	default:
		m.dropHeadStart()
	}
	if fresh < len(local.Rates) || local.NextSamples < len(local.NextRates) || local.NextSamples > handshake.MaxLease {
		return fmt.Errorf("a lease has %d samples for %d steps, and %d for the %d after", fresh, len(local.Rates), local.NextSamples, len(local.NextRates))
	}

	began := time.Now()
	s.latestLease, s.busy = lease.Lease, 0
	all, err := s.pile.Take(fresh+local.NextSamples, m.source(lease.Evaluate))
	if errors.Is(err, samples.ErrNotCached) { // The next link begins by saying what is held.
		return err
	}
	if err != nil {
		_ = s.out.send(&wire.Result{Ticket: lease.Ticket, Outcome: wire.Failed, Failure: handshake.Clip("reading its samples: " + err.Error())})
		return nil
	}
	if lease.Lease <= s.latestDropped || lease.Step != m.replica.step || lease.Incarnation != s.welcome.Incarnation {
		_ = s.out.send(&wire.Result{Ticket: lease.Ticket, Outcome: wire.Cancelled})
		return nil
	}

	s.member.record.leased(lease)
	m.batches = samples.Split(m.batches[:0], all[:fresh], cmp.Or(len(local.Rates), lease.Accumulation))
	a.batches = m.batches
	if len(local.NextRates) > 0 {
		m.stepper.head = newHeadStart(local, all[fresh:])
		s.pile.Keep()
	}
	s.start(ctx, func(taskCtx context.Context) error {
		done, err := a.work(taskCtx)
		result := s.result(taskCtx, lease, began, done, err)
		leaving := ctx.Err() != nil // A worker that is leaving has nothing to answer for.
		if leaving || s.out.send(result) != nil || err != nil {
			a.residual.settle(lease.Lease, dropped)
		}
		return s.checkEngine(err)
	})
	return nil
}

// result puts the outcome of a lease's work, and its error, as the coordinator wants them.
func (s *session) result(ctx context.Context, lease wire.Lease, began time.Time, done outcome, err error) *wire.Result {
	m := s.member
	result := &wire.Result{
		Ticket: lease.Ticket, Samples: done.Samples, Terms: done.Terms, Loss: done.Loss, Classified: done.Classified, Correct: done.Correct,
		MaxBatch: done.MaxBatch, Compute: done.ahead + done.computed.Sub(began), Upload: time.Since(done.computed),
	}
	switch {
	case err == nil:
		m.crashes = 0
		if lease.Evaluate {
			result.Failure = metrics.Sums(done.Metrics).Encode()
		} else {
			s.speed.Store(int64(float64(done.Samples) / max(result.Compute.Seconds(), 1e-6)))
		}
	case ctx.Err() != nil || errors.Is(err, errLink):
		result.Outcome = wire.Cancelled
	case errors.Is(err, compress.ErrNotFinite):
		result.Outcome = wire.NotFinite
		s.log.Warn().Msgf("the loss or gradient of step %d is not finite", lease.Step+1)
	default:
		result.Outcome, result.Failure = wire.Failed, handshake.Clip(err.Error())
		if err.Error() != m.lastFailure { // A traceback is worth reading once.
			s.log.Error().Msgf("step %d failed: %v", lease.Step+1, err)
		}
		m.lastFailure = err.Error()
	}
	return result
}

// checkEngine ends the session if a lease's error means that the engine has died.
func (s *session) checkEngine(err error) error {
	if !errors.Is(err, torch.ErrExited) {
		return nil
	}
	m := s.member
	m.dropModel() // The next link builds another.
	m.crashes++
	if m.crashes >= maxCrashes {
		return complaint{err, wire.CodeModelFailed}
	}
	return err
}

// settle takes the coordinator's word on a lease, and stops work that is no longer wanted.
func (s *session) settle(m wire.Settle) error {
	s.member.record.settled(m)
	if m.Committed {
		s.member.residual.settle(m.Lease, committed)
		return nil
	}
	s.member.residual.settle(m.Lease, dropped)
	s.latestDropped = max(s.latestDropped, m.Lease)
	if m.Lease == s.latestLease {
		s.cancelTask()
	}
	return nil
}
