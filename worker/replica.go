package worker

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/wire"
)

const noReplica = -1

// A fetching is offered content on its way to its place.
type fetching struct {
	left    int64
	to      io.Writer
	done    func(context.Context) error
	release func() // may be nil
}

func (f *fetching) close() {
	if f != nil && f.release != nil {
		f.release()
		f.release = nil
	}
}

// offered fetches whatever part of the content this worker lacks.
func (s *session) offered(ctx context.Context, offer wire.Offer) (err error) {
	s.wait()
	s.fetching.close()
	switch m := s.model; {
	case offer.Frozen && m == nil:
		s.fetching, err = s.fetchBase(ctx, offer)
	case m == nil:
		err = errors.New("a snapshot came before the engine was ready")
	case offer.Frozen:
		s.fetching, err = m.fetchFrozen(offer)
	default:
		s.fetching, err = s.fetchSnapshot(offer)
	}
	if err != nil {
		return err
	}
	_ = s.send(&wire.Fetch{ID: offer.ID, Offset: offer.Size - s.fetching.left})
	return s.chunk(ctx, nil)
}

func (s *session) chunk(ctx context.Context, data []byte) error {
	f := s.fetching
	if f == nil || int64(len(data)) > f.left {
		return errors.New("more came than was fetched")
	}
	if _, err := f.to.Write(data); err != nil {
		return err
	}
	if f.left -= int64(len(data)); f.left > 0 {
		return nil
	}
	defer f.close()
	s.fetching = nil
	return f.done(ctx)
}

// A filler writes into memory that is in parts, from an offset on.
type filler struct {
	parts  [][]byte
	offset *int64
}

func (f filler) Write(p []byte) (int, error) {
	n, skip := 0, *f.offset
	for _, part := range f.parts {
		from := min(skip, int64(len(part)))
		n, skip = n+copy(part[from:], p[n:]), skip-from
	}
	*f.offset += int64(n)
	return n, nil
}

// fetchSnapshot streams straight into the replica. If the link fails, the next
// one carries on from there, as long as the same snapshot is offered.
func (s *session) fetchSnapshot(offer wire.Offer) (*fetching, error) {
	m := s.model
	parts := [][]byte{raw.Bytes(m.Weights), m.buffers}
	if want := int64(len(parts[0])) + int64(len(parts[1])); offer.Size != want {
		return nil, fmt.Errorf("a snapshot has %d bytes, not %d", offer.Size, want)
	}
	if m.step, m.used = noReplica, true; m.partial.ID != offer.ID {
		m.partial = wire.Fetch{ID: offer.ID}
	}
	return &fetching{left: offer.Size - m.partial.Offset, to: filler{parts, &m.partial.Offset}, done: func(context.Context) error {
		m.partial = wire.Fetch{}
		return s.acknowledge(offer.Step, nil) // the coordinator judges a snapshot's checksum
	}}, nil
}

// fetchFrozen gives a script's frozen tensors the first worker's values.
func (m *model) fetchFrozen(offer wire.Offer) (*fetching, error) {
	f := &fetching{to: filler{[][]byte{m.Frozen}, new(int64)}, done: func(context.Context) error {
		m.version++
		return nil
	}}
	switch {
	case !m.spec.External(): // it was built on them
	case offer.Size != int64(len(m.Frozen)):
		return nil, fmt.Errorf("the frozen tensors have %d bytes, not %d", offer.Size, len(m.Frozen))
	case sha256.Sum256(m.Frozen) != offer.ID:
		f.left = offer.Size
	}
	return f, nil
}

// supply sends the model's first values to a coordinator that has none.
func (s *session) supply() error {
	for _, part := range [][]byte{raw.Bytes(s.model.Weights), s.model.buffers, s.model.Frozen} {
		for ; len(part) > 0; part = part[min(len(part), wire.ChunkBytes):] {
			if s.send(&wire.Chunk{Data: part[:min(len(part), wire.ChunkBytes)]}) != nil {
				return nil
			}
		}
	}
	return nil
}

func (m *model) applyPiece(piece wire.Piece) error {
	m.step, m.partial = noReplica, wire.Fetch{}
	if piece.Index >= len(m.Pieces) {
		return fmt.Errorf("a delta has piece %d of %d", piece.Index, len(m.Pieces))
	}
	return m.decoder.ApplyDelta(m.Pieces[piece.Index].Of(m.Weights), piece.Data)
}

func (m *model) applyBuffer(b wire.Buffer) error {
	m.step, m.partial = noReplica, wire.Fetch{}
	if b.Offset > len(m.buffers) || len(b.Data) > len(m.buffers)-b.Offset {
		return errors.New("a delta reaches past the buffers' end")
	}
	copy(m.buffers[b.Offset:], b.Data)
	return nil
}

// acknowledge ends a snapshot, or a delta that should have given the checksum
// want. A replica that differs takes no lease, and is sent a snapshot.
func (s *session) acknowledge(step int64, want *uint64) error {
	m, began := s.model, time.Now()
	copy(m.Buffers, m.buffers)
	m.step, m.checksum = step, replica.Checksum(m.Weights, m.buffers)
	m.version++
	if want != nil && *want != m.checksum {
		s.Log.Warn().Msgf("this copy of the weights differs from the coordinator's at step %d", step)
		m.step = noReplica
	}
	s.step.Store(step)
	_ = s.send(&wire.Replica{Step: step, Checksum: m.checksum, Busy: s.busy + time.Since(began)})
	s.busy = 0
	return nil
}

// changedBuffers returns the buffer tensors that the last task changed.
func (m *model) changedBuffers() (tensors []int) {
	for i, span := range m.Spans {
		if m.Layout[i].Role == engine.Buffer && !bytes.Equal(m.Buffers[span.Start:span.End], m.buffers[span.Start:span.End]) {
			tensors = append(tensors, i)
		}
	}
	return tensors
}

// restoreBuffers undoes a task's changes: only a delta moves the replica.
func (m *model) restoreBuffers() {
	if !bytes.Equal(m.Buffers, m.buffers) {
		copy(m.Buffers, m.buffers)
		m.version++
	}
}
