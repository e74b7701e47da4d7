package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// A model is an engine built for one job, and the replica in it.
type model struct {
	*replica.Map
	engine.State
	spec   modelspec.Spec
	seed   uint64
	engine engine.Engine
	ready  handshake.Ready
	data   *dataset.Data // the worker's own copy, if it has one
	owned  []func() error

	step     int64 // noReplica unless the state is whole and known to be right
	checksum uint64
	buffers  []byte // the replica's: a training task may change those in State
	version  uint64
	partial  wire.Fetch // how far a snapshot has come
	used     bool       // a snapshot has replaced the values it was built with

	// Scratch space, kept so that a round allocates nothing large.
	decoder  compress.Decoder
	encoder  compress.Encoder
	feedback *compress.Feedback
	encoded  []byte
	batches  []engine.Batch
}

func (m *model) close() {
	for _, release := range slices.Backward(m.owned) {
		_ = release()
	}
}

// prepare begins building the engine, unless the one from an earlier link fits,
// or frozen weights have to come first.
func (s *session) prepare(ctx context.Context) error {
	w := &s.welcome
	if m := s.model; m != nil && m.spec.Diff(w.Spec) == "" && m.seed == w.Seed {
		s.sendReady()
		return nil
	}
	s.dropModel()
	if !w.Spec.External() && !s.device.torch {
		if err := s.fitMemory(); err != nil {
			return complaint{err, wire.CodeRefused}
		}
	}
	if s.frozen == 0 {
		s.start(ctx, func(ctx context.Context) error { return s.build(ctx, "") })
	}
	return nil
}

// build makes the model, warms it and says so. frozen is the file of its frozen
// weights, if it has any.
func (s *session) build(ctx context.Context, frozen string) (err error) {
	m := &model{spec: s.welcome.Spec, seed: s.welcome.Seed, step: noReplica, version: 1}
	if err = s.openEngine(ctx, m, frozen); err == nil {
		err = s.warmUp(ctx, m)
	}
	if err != nil {
		m.close()
		if ctx.Err() != nil {
			return nil // the session has its own cause
		}
		if s.crashes > 0 && s.crashes < maxCrashes-1 { // what killed the last engine may pass
			s.crashes++
			return err
		}
		if s.ownModel() && (errors.As(err, new(*torch.ScriptError)) || errors.Is(err, torch.ErrExited)) {
			return complaint{err, wire.CodeModelFailed}
		}
		return complaint{err, wire.CodeRefused}
	}
	s.model = m
	s.Log.Info().Msgf("the engine is ready on %s, at about %s samples/s", m.ready.Engine.Device, status.Figure(m.ready.Speed))
	s.sendReady()
	return nil
}

func (s *session) openEngine(ctx context.Context, m *model, frozen string) (err error) {
	if s.Data != "" {
		if m.data, err = job.OpenCopy(ctx, m.spec, s.Data, s.EvalData, s.Tokenizer); err != nil {
			return err
		}
		m.owned = append(m.owned, m.data.Close)
	}
	switch {
	case s.Model != nil:
		m.engine = s.Model
	case s.device.torch:
		o := torch.Options{
			Python: s.Python, Script: s.Script, Llama: m.spec.Llama, MLP: m.spec.MLP, FrozenPath: frozen,
			Device: s.device.kind, GPUUUID: s.device.gpu.UUID, MemoryBudget: s.plan.MemoryBudget, Threads: s.threads, Seed: m.seed, Log: s.Log,
		}
		if s.device.kind != "cpu" {
			o.MemoryBudget = s.device.gpu.Budget()
		}
		m.engine, err = torch.Start(ctx, o)
	default:
		o := modelspec.EngineOptions{Threads: s.threads, Batch: s.batch, MemoryBudget: s.budget()}
		if frozen != "" {
			o.Frozen, err = m.mapFile(frozen)
		}
		if err == nil {
			m.engine, err = m.spec.NewEngine(o)
		}
	}
	if err != nil {
		return err
	}
	if s.Model == nil {
		m.owned = append(m.owned, m.engine.Close)
	}

	d := m.engine.Describe()
	if err := d.Layout.Validate(); err != nil {
		return err
	}
	m.Map, m.State = replica.NewMap(d.Layout), m.engine.State()
	if n := d.Layout.Len(engine.Trained); len(m.Weights) != n || len(m.Gradient) != n || len(m.Buffers) != d.Layout.Len(engine.Buffer) ||
		frozen == "" && len(m.Frozen) != d.Layout.Len(engine.Frozen) {
		return errors.New("the engine's State does not have the lengths that its Layout gives")
	}
	m.buffers = slices.Clone(m.Buffers)
	m.ready = handshake.Ready{Engine: d, Batch: max(s.batch, d.MinBatch), Tiers: tiers(d.Layout, s.device.kind != "cpu", frozen != ""), Warnings: s.warnings}
	if s.Script != "" && s.Model == nil {
		m.ready.Script, err = torch.Fingerprint(ctx, m.engine)
	}
	return err
}

func (m *model) run(ctx context.Context, task engine.Task) (engine.Result, error) {
	task.Version = m.version
	return m.engine.Run(ctx, task)
}

func (s *session) sendReady() {
	ready := s.model.ready
	ready.Step, ready.Checksum = s.model.step, s.model.checksum
	if address := s.gossip.Address(); address.IsValid() {
		ready.Gossip = address.String()
	}
	_ = s.send(&wire.Ready{JSON: handshake.Encode(ready)})
}
