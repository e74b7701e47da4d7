package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// register says hello, and reads the job.
func (s *session) register() error {
	m, c, hardware := s.member, s.member.config, s.member.machine.describe()
	_ = s.out.send(&wire.Register{
		ID: m.name, Version: wire.Version2, Profile: uint32(m.machine.plan.Profile), Cores: uint32(hardware.Cores),
		MemoryMB: uint64(hardware.MemoryBytes >> 20), SuggestedBatch: uint32(c.BatchSize),
		Tail: handshake.Encode(handshake.Hello{
			Session: m.id, Machine: m.access.machine, Hardware: hardware, Playing: c.Profile != "", Threads: m.device.threads,
			Capabilities: handshake.Capabilities(), OwnModel: c.ownModel(), OwnData: c.Data != "",
		}),
	})
	t, _, err := s.in.Next()
	if err != nil {
		return fmt.Errorf("no answer from a coordinator at %v: %w", s.conn.RemoteAddr(), err)
	}
	if t == wire.TypeError {
		return s.refusal()
	}
	if t == wire.TypeStanding {
		return cmp.Or(s.hearStanding(), fmt.Errorf("the coordinator at %v only follows another", s.conn.RemoteAddr()))
	}
	var ack wire.RegisterAck
	if err := s.in.Decode(&ack, handshake.MaxJSON); err != nil {
		return err
	}
	if !ack.Accepted || len(ack.Tail) == 0 {
		return fatal{errors.New("the coordinator does not speak protocol version 2; use swarm coordinator")}
	}
	var w handshake.Welcome
	if err := json.Unmarshal(ack.Tail, &w); err != nil {
		return fatal{fmt.Errorf("reading the job: %w", err)}
	}
	if err := cmp.Or(w.Spec.Validate(), w.Cacheable.Validate()); err != nil || ack.Batch < 1 || ack.Batch > handshake.MaxBatch {
		return fatal{errors.Join(errors.New("this swarm cannot do the coordinator's job; upgrade it"), err)}
	}
	s.accept(w, int(ack.Batch))
	return nil
}

// accept takes on the job that a valid welcome describes.
func (s *session) accept(w handshake.Welcome, batch int) {
	m := s.member
	w.Name = cmp.Or(w.Name, m.name)
	w.Timeout = max(w.Timeout, minTimeout)
	s.welcome = w
	d := m.device
	if d.torch && w.Spec.Convnet != nil {
		s.log.Info().Msg("training on the CPU, since the convnet has only the native engine")
		d = device{kind: "cpu", threads: d.threads}
	}
	s.blueprint = blueprint{config: m.config, seed: w.Seed, demand: demand{
		spec: w.Spec, device: d, batch: batch, feedback: w.Feedback, local: w.LocalSteps, mayRound: w.MayRound, quantize: m.config.QuantizeBase,
	}}
	s.pile.Format, s.pile.Compact = w.Spec.Format, !d.torch
	s.conn.SetTimeout(w.Timeout)

	m.route.arrived(w)
	another, older := m.record.update(w)
	if another {
		m.residual.forget()
		m.model.forgetMomentum()
	}
	if older {
		s.log.Warn().Msg("this coordinator is older than one that this worker has served in the same run; was the run restored from a backup?")
	}
	if w.Over {
		return
	}
	s.log.Info().Msgf("joined the run at %v, which trains %s, as %s", s.conn.RemoteAddr(), status.Printable(w.Spec.Name), status.Printable(w.Name))
	key := s.gossipKey
	if w.Insecure {
		key = nil
	} else if key == nil {
		key = w.GossipKey
	}
	m.joinGossip(s.conn, w.GossipPort, key)
}

// hearStanding reads where the run's other coordinator is.
func (s *session) hearStanding() error {
	standing, err := handshake.DecodeStanding(s.in)
	if err == nil {
		s.member.route.hear(standing)
	}
	return err
}

// refusal reads an ERROR frame.
func (s *session) refusal() error {
	var m wire.Error
	if err := s.in.Decode(&m, handshake.MaxControl); err != nil {
		return err
	}
	err := errors.New(status.PrintableLines(m.Error()))
	if m.Message == link.ErrNoToken.Error() {
		return tokenError{err}
	}
	return fatal{err}
}

// prepare begins building the model, unless none is needed, the one from an earlier
// link serves, or frozen weights have to come first.
func (s *session) prepare(ctx context.Context) error {
	m := s.member
	if s.welcome.Over {
		return nil
	}
	if m.model != nil && m.model.serves(s.welcome) {
		s.sendReady()
		return nil
	}
	m.dropModel()
	if err := s.allot(false); err != nil {
		return complaint{err, wire.CodeRefused}
	}
	if s.welcome.Spec.Layout().Len(engine.Frozen) > 0 {
		s.blueprint.frozen = &m.frozen
		return nil
	}
	m.frozen.close()
	s.start(ctx, s.build)
	return nil
}

// allot fits the job to the memory budget. See demand for unmapped.
func (s *session) allot(unmapped bool) (err error) {
	s.blueprint.unmapped = unmapped
	s.blueprint.memory, err = s.blueprint.fit(s.member.machine.plan)
	s.blueprint.allotCache(s.welcome.Cacheable)
	return err
}

// build is the task that makes the model, and says that it is ready.
func (s *session) build(ctx context.Context) error {
	m := s.member
	built, err := s.blueprint.build(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return nil // The session has its own cause.
	case m.crashes > 0 && m.crashes < maxCrashes-1: // What killed the last engine may pass.
		m.crashes++
		return err
	case m.config.ownModel() && (errors.As(err, new(*torch.ScriptError)) || errors.Is(err, torch.ErrExited)):
		return complaint{err, wire.CodeModelFailed}
	default:
		return complaint{err, wire.CodeRefused}
	}
	if warning := s.blueprint.baseWarning(s.blueprint.memory); warning != "" {
		s.log.Warn().Msg(warning)
		built.ready.Warnings = []string{warning}
	}
	s.blueprint.addCache(built)
	m.model = built
	weights := len(built.replica.state.Weights)
	m.residual.reset(weights, int64(weights) <= s.blueprint.memory.maxResidual)
	s.log.Info().Msgf("the engine is ready on %s, at about %s samples/s", built.ready.Engine.Device, status.Figure(built.ready.Speed))
	s.sendReady()
	return nil
}

func (s *session) sendReady() {
	m := s.member
	ready := m.model.ready
	ready.Step, ready.Checksum = m.model.replica.step, m.model.replica.checksum
	ready.Warnings = slices.Concat(ready.Warnings, m.machine.warnings)
	if cache := m.model.cache; cache != nil {
		ready.Cache = cache.Begin(s.welcome.Cacheable)
	}
	if address := m.gossip.Address(); address.IsValid() {
		ready.Gossip = address.String()
	}
	_ = s.out.send(&wire.Ready{JSON: handshake.Encode(ready)})
}
