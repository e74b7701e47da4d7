package worker

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/train/optim"
)

// A stepper is what a worker needs to take optimizer steps of its own. Its momentum lasts
// from lease to lease, and is not worth saving: a joiner starts from zero.
type stepper struct {
	threads   int
	kind      optim.Kind
	optimizer *optim.Optimizer // It is nil until a lease asks for one.

	// end is the worker's own weights when its last lease ended. Once a head start has given
	// up the engine, it is the way that the head start came from there.
	end  []float32
	head *headStart // It is nil unless the last training lease came with one.

	piece   []float32
	batches []engine.Batch
}

// forgetMomentum drops what another run has left. It does nothing to a nil model.
func (m *model) forgetMomentum() {
	if m != nil && m.stepper != nil {
		m.stepper.optimizer = nil
	}
}

// A series is local steps that are taken in a row, one on each batch.
type series struct {
	batches  []engine.Batch
	rates    []float32
	momentum float32
	seed     uint64

	taken int
	total outcome // of the steps that have been taken
}

// stepSeed parts the random numbers of one step from those of the next.
const stepSeed = 0x94D049BB133111EB

// stepLocally takes the lease's steps, and sends how far they moved the weights. Any head
// start on the next lease begins before the sending does.
func (a assignment) stepLocally(ctx context.Context) (outcome, error) {
	m, r, s := a.model, a.model.replica, a.model.stepper
	if kind := optim.Kind(a.local.Optimizer); s.optimizer == nil || s.kind != kind {
		s.kind, s.optimizer = kind, optim.New(kind, r.Layout, s.threads)
	}
	steps := series{batches: a.batches, rates: a.local.Rates, momentum: a.local.Momentum, seed: a.lease.Seed}
	r.setAside()
	var err error
	if a.begun != nil {
		err = m.takeSteps(ctx, &a.begun.series, nil) // those that it had no time for
		steps.total = a.begun.total
	}
	if err == nil {
		err = m.takeSteps(ctx, &steps, nil)
	}
	done := steps.total
	done.computed = time.Now()
	if err != nil {
		return done, err
	}

	s.end = append(s.end[:0], r.state.Weights...)
	buffers := slices.Clone(r.state.Buffers)
	m.beginHeadStart(ctx)

	// The coordinator divides what it is sent by the terms behind it, as it does a gradient.
	scale := float32(done.Terms)
	change := func(p replica.Piece) []float32 {
		s.piece = append(s.piece[:0], p.Of(r.weights)...)
		for i, end := range p.Of(s.end) {
			s.piece[i] = scale * (s.piece[i] - end)
		}
		return s.piece
	}
	return done, startUpload(ctx, a, change, buffers).finish(done.Untouched)
}

// takeSteps takes the steps that are left of a series. It returns early, between two
// steps, once pause is closed.
func (m *model) takeSteps(ctx context.Context, steps *series, pause <-chan struct{}) error {
	for ; steps.taken < len(steps.batches); steps.taken++ {
		select {
		case <-pause:
			return nil
		default:
		}
		if err := m.takeStep(ctx, steps); err != nil {
			return err
		}
	}
	return nil
}

func (m *model) takeStep(ctx context.Context, steps *series) error {
	s, state, d := m.stepper, m.replica.state, m.ready.Engine
	batch := steps.batches[steps.taken]
	count := min((len(batch)+m.ready.Batch-1)/m.ready.Batch, len(batch)/max(d.MinBatch, 1))
	s.batches = samples.Split(s.batches[:0], batch, max(count, 1))
	step, err := m.compute(ctx, engine.Task{Kind: engine.Train, Batches: s.batches, Seed: steps.seed + uint64(steps.taken)*stepSeed})
	steps.total.add(step.Result)
	if err != nil || step.Terms == 0 {
		return err
	}

	for _, tensor := range step.Untouched {
		if span := m.replica.Spans[tensor]; d.Layout[tensor].Role == engine.Trained {
			clear(state.Gradient[span.Start:span.End])
		}
	}
	// A gradient that is not finite would spoil the momentum for good.
	norm := math.Sqrt(kernel.SumSquares(state.Gradient))
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		return compress.ErrNotFinite
	}
	terms := float64(step.Terms)
	s.optimizer.ApplyAll(optim.Step{
		Rate: float64(steps.rates[steps.taken]), Momentum: float64(steps.momentum), Scale: optim.Clip(norm/terms) / terms,
		Weights: state.Weights, Gradient: state.Gradient,
	}, step.Untouched)
	m.replica.version++
	return nil
}

// add takes in one more step. A tensor stays untouched only if no step has touched it.
func (o *outcome) add(step engine.Result) {
	if o.Samples == 0 {
		o.Untouched = slices.Clone(step.Untouched)
	}
	o.Untouched = slices.DeleteFunc(o.Untouched, func(tensor int) bool { return !slices.Contains(step.Untouched, tensor) })
	o.Samples += step.Samples
	o.Terms += step.Terms
	o.Loss += step.Loss
	o.MaxBatch = step.MaxBatch
}
