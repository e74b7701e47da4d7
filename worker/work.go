package worker

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/metrics"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/wire"
)

// An assignment is a lease, with all that its work may use.
type assignment struct {
	lease    wire.Lease
	codec    compress.Codec
	batches  []engine.Batch  // micro-batches, or under local steps one batch for each step
	local    wire.LocalLease // It has no rates unless the lease is for local steps.
	begun    *headStart      // It is nil unless the lease continues one.
	model    *model
	residual *residual
	write    func(wire.Message) error // for the frames that go before the Result
}

// An outcome is what a lease's work came to, even if it failed.
type outcome struct {
	engine.Result
	computed time.Time     // when the engine had finished, and only sending remained
	ahead    time.Duration // spent on a head start, before the lease came
}

// work does the lease. Each kind of lease is a method and a case here, and has a
// handshake.Capability.
func (a assignment) work(ctx context.Context) (outcome, error) {
	switch {
	case a.lease.Evaluate:
		return a.evaluate(ctx)
	case len(a.local.Rates) > 0:
		return a.stepLocally(ctx)
	}
	return a.train(ctx)
}

// evaluate finds the loss of held-out samples.
func (a assignment) evaluate(ctx context.Context) (outcome, error) {
	done, err := a.model.compute(ctx, engine.Task{Kind: engine.Evaluate, Batches: a.batches, Seed: a.lease.Seed})
	if err == nil {
		err = metrics.Sums(done.Metrics).Validate()
	}
	return done, err
}

// train finds the gradient of the samples, and sends it.
func (a assignment) train(ctx context.Context) (outcome, error) {
	state := a.model.replica.state
	up := startUpload(ctx, a, func(p replica.Piece) []float32 { return p.Of(state.Gradient) }, state.Buffers)
	done, err := a.model.compute(ctx, engine.Task{Kind: engine.Train, Batches: a.batches, Seed: a.seed(), Finished: up.queue})
	if err != nil {
		up.abandon()
		return done, err
	}
	return done, up.finish(done.Untouched)
}

// seed is the lease's own, but for a convnet the step's. A convnet varies a picture by the seed
// and the picture's number, and must do so alike however the step was divided.
func (a assignment) seed() uint64 {
	if a.model.spec.Convnet != nil {
		return a.model.seed + uint64(a.lease.Step)*stepSeed
	}
	return a.lease.Seed
}

// compute runs one task in the engine, and takes a loss that is not finite for a failure.
func (m *model) compute(ctx context.Context, task engine.Task) (outcome, error) {
	result, err := m.run(ctx, task)
	if math.IsNaN(result.Loss) || math.IsInf(result.Loss, 0) {
		err = cmp.Or(err, compress.ErrNotFinite)
	}
	return outcome{Result: result, computed: time.Now()}, err
}
