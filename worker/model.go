package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/samples"
)

// A blueprint is all that decides how a model is built.
type blueprint struct {
	config Config
	demand
	memory allotment
	seed   uint64
	frozen *frozenStore // nil unless a built-in model has frozen weights

	cacheBytes int64 // for samples; 0 keeps none
}

// A model is an engine built for one job, and the replica in it.
type model struct {
	spec   modelspec.Spec
	seed   uint64
	torch  bool
	demand demand // what it was built for

	slowdown float64 // see Config

	engine  engine.Engine
	replica *localReplica
	stepper *stepper // It is nil unless the job may ask for local steps, and they fit.
	ready   handshake.Ready
	data    *dataset.Data  // the worker's own copy, if it has one
	cache   *samples.Cache // It is nil unless samples are kept.
	owned   []func() error // what close must release

	// Scratch space is kept, so that a round allocates nothing large.
	encoder compress.Encoder
	encoded []byte
	batches []engine.Batch
}

// build returns a model that is warm.
func (b blueprint) build(ctx context.Context) (*model, error) {
	m := &model{spec: b.spec, seed: b.seed, torch: b.device.torch, demand: b.demand, slowdown: b.config.Slowdown}
	err := b.assemble(ctx, m)
	if err == nil {
		err = m.warmUp(ctx, b.device.threads)
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func (b blueprint) assemble(ctx context.Context, m *model) (err error) {
	c := b.config
	if c.Data != "" {
		m.data, err = job.OpenCopy(ctx, m.spec, c.Data, c.EvalData, c.Tokenizer)
		if err != nil {
			return err
		}
		m.owned = append(m.owned, m.data.Close)
	}
	switch {
	case c.Model != nil:
		m.engine = c.Model
	case b.device.torch:
		m.engine, err = b.torchEngine(ctx)
	default:
		m.engine, err = b.nativeEngine(ctx)
	}
	if err != nil {
		return err
	}
	if c.Model == nil {
		m.owned = append(m.owned, m.engine.Close)
	}

	d, state := m.engine.Describe(), m.engine.State()
	if err := d.Layout.Validate(); err != nil {
		return err
	}
	if n := d.Layout.Len(engine.Trained); len(state.Weights) != n || len(state.Gradient) != n || len(state.Buffers) != d.Layout.Len(engine.Buffer) ||
		b.frozen == nil && len(state.Frozen) != d.Layout.Len(engine.Frozen) {
		return errors.New("the engine's State does not have the lengths that its Layout gives")
	}
	m.replica = newLocalReplica(d.Layout, state)
	m.ready = handshake.Ready{Engine: d, Batch: max(b.memory.batch, d.MinBatch), Tiers: tiers(d.Layout, b.device.isGPU(), b.frozen != nil && !b.unmapped)}
	if b.local && int64(len(state.Weights)) <= b.memory.maxLocal {
		m.stepper = &stepper{threads: b.device.threads}
	} else {
		m.ready.Declines = []handshake.Capability{handshake.CanStepLocally}
	}
	if c.Script != "" && c.Model == nil {
		m.ready.Script, err = torch.Fingerprint(ctx, m.engine)
	}
	return err
}

func (b blueprint) nativeEngine(ctx context.Context) (_ engine.Engine, err error) {
	o := modelspec.EngineOptions{
		Threads: b.device.threads, Batch: b.memory.batch, MemoryBudget: b.memory.engine, MayRound: b.mayRound, Quantized: b.memory.quantized,
	}
	switch {
	case o.Quantized:
		o.Frozen, err = b.frozen.quantized(ctx, b.spec.Layout())
	case b.frozen != nil:
		o.Frozen, err = b.frozen.bytes()
	}
	if err != nil {
		return nil, err
	}
	return b.spec.NewEngine(o)
}

func (b blueprint) torchEngine(ctx context.Context) (engine.Engine, error) {
	c, d := b.config, b.device
	o := torch.Options{
		Python: c.Python, Script: c.Script, Llama: b.spec.Llama, MLP: b.spec.MLP,
		Device: d.kind, GPUUUID: d.gpu.UUID, MemoryBudget: b.memory.engine, BudgetAdvice: b.memory.advice,
		Threads: d.threads, Seed: b.seed, Log: c.Log,
	}
	if d.isGPU() {
		o.MemoryBudget = b.gpuBudget()
	}
	o.ReservePerWeight = b.extraBytes()
	if b.frozen != nil {
		o.FrozenPath = b.frozen.path
	}
	e, err := torch.Start(ctx, o)
	if err == nil && b.frozen != nil && b.unmapped {
		copy(e.State().Frozen, b.frozen.memory)
		b.frozen.close()
	}
	return e, err
}

// serves reports whether the model was built for the job that a coordinator describes.
func (m *model) serves(w handshake.Welcome) bool {
	return m.spec.Diff(w.Spec) == "" && m.seed == w.Seed && m.demand.mayRound == w.MayRound &&
		(m.demand.feedback || !w.Feedback) && (m.demand.local || !w.LocalSteps)
}

// ownSamples returns the worker's copy of the samples that a lease numbers, or nil.
func (m *model) ownSamples(heldOut bool) dataset.Set {
	switch {
	case m.data == nil:
		return nil
	case heldOut:
		return m.data.Eval
	}
	return m.data.Train
}

func (m *model) run(ctx context.Context, task engine.Task) (engine.Result, error) {
	task.Version = m.replica.version
	began := time.Now()
	result, err := m.engine.Run(ctx, task)
	if m.slowdown > 1 {
		sleep(ctx, time.Duration((m.slowdown-1)*float64(time.Since(began))))
	}
	return result, err
}

func (m *model) close() {
	for _, release := range slices.Backward(m.owned) {
		_ = release()
	}
}
