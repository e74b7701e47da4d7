package worker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

func (s *session) register() error {
	h := s.describeHardware()
	_ = s.send(&wire.Register{
		ID: s.name, Version: wire.Version2, Profile: uint32(s.plan.Profile), Cores: uint32(h.Cores),
		MemoryMB: uint64(h.MemoryBytes >> 20), SuggestedBatch: uint32(s.BatchSize),
		Tail: handshake.Encode(handshake.Hello{
			Session: s.id, Hardware: h, Playing: s.Profile != "", Threads: s.threads, OwnModel: s.ownModel(), OwnData: s.Data != "",
			Capabilities: handshake.Capabilities(),
		}),
	})
	t, _, err := s.in.Next()
	if err != nil {
		return fmt.Errorf("no answer from a coordinator at %v: %w", s.conn.RemoteAddr(), err)
	}
	if t == wire.TypeError {
		return s.refusal()
	}
	var ack wire.RegisterAck
	if err := s.in.Decode(&ack, handshake.MaxJSON); err != nil {
		return err
	}
	if !ack.Accepted || len(ack.Tail) == 0 {
		return fatal{errors.New("the coordinator does not speak protocol version 2; use swarm coordinator")}
	}
	w := &s.welcome
	if err := json.Unmarshal(ack.Tail, w); err != nil {
		return fatal{fmt.Errorf("reading the job: %w", err)}
	}
	if err := w.Spec.Validate(); err != nil || ack.Batch < 1 || ack.Batch > handshake.MaxBatch {
		return fatal{errors.Join(errors.New("this swarm cannot do the coordinator's job; upgrade it"), err)}
	}
	s.batch, s.pile.Format, w.Timeout = int(ack.Batch), w.Spec.Format, max(w.Timeout, minTimeout)
	s.frozen = int64(w.Spec.Layout().Len(engine.Frozen))
	s.conn.SetTimeout(w.Timeout)
	w.Name = cmp.Or(w.Name, s.name)
	another, older := s.record.update(*w)
	if another && s.model != nil {
		s.model.feedback = nil
	}
	if older {
		s.Log.Warn().Msg("this coordinator is older than one that this worker has served in the same run; was the run restored from a backup?")
	}
	if w.Over {
		return nil
	}
	s.Log.Info().Msgf("joined the run at %v, which trains %s", s.conn.RemoteAddr(), status.Printable(w.Spec.Name))

	var key []byte
	if s.token != nil && !w.Insecure {
		key = s.token.GossipKey()
	}
	s.joinGossip(s.conn, w.GossipPort, key)
	return nil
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
