package worker

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/train/optim"
)

// localBytes is the memory that local steps take for each weight: a copy of the replica,
// the optimizer's two moments, and at most as much again as one of them for its scratch space.
const localBytes = 16

// A stepper is what a worker needs to take optimizer steps of its own. Its momentum lasts
// from lease to lease, and is not worth saving: a joiner starts from zero.
type stepper struct {
	threads   int
	kind      optim.Kind
	optimizer *optim.Optimizer // It is nil until a lease asks for one.

	replica []float32 // the weights as they were before the lease
	batches []engine.Batch
}

// forgetMomentum drops what another run has left. It does nothing to a nil model.
func (m *model) forgetMomentum() {
	if m != nil && m.stepper != nil {
		m.stepper.optimizer = nil
	}
}

// stepLocally takes a step on each batch, and sends how far they moved the weights.
func (a assignment) stepLocally(ctx context.Context) (outcome, error) {
	r, s := a.model.replica, a.model.stepper
	if kind := optim.Kind(a.local.Optimizer); s.optimizer == nil || s.kind != kind {
		s.kind, s.optimizer = kind, optim.New(kind, r.Layout, s.threads)
	}
	weights, delta := r.state.Weights, r.state.Gradient
	s.replica = append(s.replica[:0], weights...)
	done, err := a.takeSteps(ctx)

	// The coordinator divides what it is sent by the terms behind it, as it does a gradient.
	scale := float32(done.Terms)
	for i, start := range s.replica {
		delta[i], weights[i] = scale*(start-weights[i]), start
	}
	r.version++
	done.computed = time.Now()
	if err != nil {
		return done, err
	}
	return done, startUpload(ctx, a, delta).finish(done.Untouched)
}

// takeSteps moves the weights. Its outcome's Untouched lists the tensors that no step touched.
func (a assignment) takeSteps(ctx context.Context) (total outcome, err error) {
	m, s := a.model, a.model.stepper
	state, d := m.replica.state, m.ready.Engine
	for i, batch := range a.batches {
		count := min((len(batch)+m.ready.Batch-1)/m.ready.Batch, len(batch)/max(d.MinBatch, 1))
		s.batches = samples.Split(s.batches[:0], batch, max(count, 1))
		step, err := a.compute(ctx, engine.Task{Kind: engine.Train, Batches: s.batches, Seed: a.lease.Seed + uint64(i)*0x94D049BB133111EB})
		total.Samples += step.Samples
		total.Terms += step.Terms
		total.Loss += step.Loss
		total.MaxBatch = step.MaxBatch
		if err != nil {
			return total, err
		}
		if i == 0 {
			total.Untouched = slices.Clone(step.Untouched)
		}
		total.Untouched = slices.DeleteFunc(total.Untouched, func(tensor int) bool { return !slices.Contains(step.Untouched, tensor) })
		if step.Terms == 0 {
			continue
		}

		for _, tensor := range step.Untouched {
			if span := m.replica.Spans[tensor]; d.Layout[tensor].Role == engine.Trained {
				clear(state.Gradient[span.Start:span.End])
			}
		}
		// A gradient that is not finite would spoil the momentum for good.
		norm := math.Sqrt(kernel.SumSquares(state.Gradient))
		if math.IsNaN(norm) || math.IsInf(norm, 0) {
			return total, compress.ErrNotFinite
		}
		terms := float64(step.Terms)
		s.optimizer.ApplyAll(optim.Step{
			Rate: float64(a.local.Rates[i]), Momentum: float64(a.local.Momentum), Scale: optim.Clip(norm/terms) / terms,
			Weights: state.Weights, Gradient: state.Gradient,
		}, step.Untouched)
		m.replica.version++
	}
	return total, nil
}
