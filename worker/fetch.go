package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/wire"
)

// A transfer is offered content on its way to its place.
type transfer struct {
	to   io.Writer
	left int64        // bytes
	done func() error // runs once they have all come
}

// offered fetches whatever part of the content this worker lacks.
func (s *session) offered(ctx context.Context, offer wire.Offer) error {
	s.wait()
	s.member.model.reclaim()
	var t *transfer
	var err error
	switch m := s.member.model; {
	case offer.Frozen && m == nil:
		t, err = s.fetchBuiltInFrozen(ctx, offer)
	case m == nil:
		err = errors.New("a snapshot came before the engine was ready")
	case offer.Frozen:
		t, err = fetchScriptFrozen(m, offer)
	default:
		t, err = s.fetchSnapshot(m.replica, offer)
	}
	if err != nil {
		return err
	}
	s.transfer = t
	_ = s.out.send(&wire.Fetch{ID: offer.ID, Offset: offer.Size - t.left})
	return s.chunk(nil) // This ends a transfer that has nothing to fetch.
}

func (s *session) chunk(data []byte) error {
	t := s.transfer
	if t == nil || int64(len(data)) > t.left {
		return errors.New("more came than was fetched")
	}
	if _, err := t.to.Write(data); err != nil {
		return err
	}
	t.left -= int64(len(data))
	if t.left > 0 {
		return nil
	}
	s.transfer = nil
	return t.done()
}

// fetchBuiltInFrozen gets a built-in model's frozen weights, and then builds the engine on them.
func (s *session) fetchBuiltInFrozen(ctx context.Context, offer wire.Offer) (*transfer, error) {
	if want := int64(s.welcome.Spec.Layout().Len(engine.Frozen)); offer.Size != want || want == 0 {
		return nil, fmt.Errorf("the frozen weights have %d bytes, not %d", offer.Size, want)
	}
	store := &s.member.frozen
	have, err := store.open(ctx, offer, func() error { return s.allot(true) })
	return &transfer{to: store, left: offer.Size - have, done: func() error {
		err := store.verify()
		store.release()
		if err == nil {
			s.start(ctx, s.build)
		}
		return err
	}}, err
}

// fetchScriptFrozen gives a script's frozen tensors the first worker's values.
func fetchScriptFrozen(m *model, offer wire.Offer) (*transfer, error) {
	frozen := m.replica.state.Frozen
	t := &transfer{to: filler{[][]byte{frozen}, new(int64)}, done: func() error {
		m.replica.version++
		return nil
	}}
	switch {
	case !m.spec.External(): // A built-in model was built on them.
	case offer.Size != int64(len(frozen)):
		return nil, fmt.Errorf("the frozen tensors have %d bytes, not %d", offer.Size, len(frozen))
	case sha256.Sum256(frozen) != offer.ID:
		t.left = offer.Size
	}
	return t, nil
}

func (s *session) fetchSnapshot(r *localReplica, offer wire.Offer) (*transfer, error) {
	to, have, err := r.openSnapshot(offer)
	return &transfer{to: to, left: offer.Size - have, done: func() error {
		began := time.Now()
		r.endSnapshot(offer.Step)
		s.acknowledge(offer.Step, r.checksum, began)
		return nil
	}}, err
}

func (s *session) endDelta(r *localReplica, end wire.DeltaEnd) error {
	began := time.Now()
	if !r.endDelta(end) {
		s.log.Warn().Msgf("this copy of the weights differs from the coordinator's at step %d", end.Step)
	}
	s.acknowledge(end.Step, r.checksum, began)
	return nil
}

// acknowledge tells the coordinator what the replica now is, which it began to work out at began.
func (s *session) acknowledge(step int64, checksum uint64, began time.Time) {
	s.step.Store(step)
	_ = s.out.send(&wire.Replica{Step: step, Checksum: checksum, Busy: s.busy + time.Since(began)})
	s.busy = 0
}

// supply sends the model's first values to a coordinator that has none.
func (s *session) supply(ctx context.Context, r *localReplica) error {
	if r.replaced && s.member.config.Model == nil {
		s.member.dropModel() // The next link builds another.
		return errors.New("it has begun a new run, which needs the script's first weights")
	}
	s.member.model.reclaim()
	s.start(ctx, func(context.Context) error {
		for _, part := range append(r.parts(), r.state.Frozen) {
			for chunk := range slices.Chunk(part, wire.ChunkBytes) {
				if s.out.send(&wire.Chunk{Data: chunk}) != nil {
					return nil // The reader reports a broken link.
				}
			}
		}
		return nil
	})
	return nil
}
