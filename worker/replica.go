package worker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/wire"
)

// noStep is the step of a replica that is not whole, or not known to be right.
const noStep = -1

// A localReplica is this worker's copy of the run's weights and buffers. Only a snapshot
// or a delta moves it. It lies in the engine's own memory, except during local steps.
type localReplica struct {
	*replica.Map
	state engine.State

	// weights are those of state, or spare while the replica lies aside. Until it is brought
	// back, a delta touches neither state nor version, so local steps may run beside it.
	weights, spare []float32
	aside          bool

	// buffers are the replica's own, since a training task may change those in state.
	buffers []byte

	step     int64
	checksum uint64
	version  uint64     // see engine.Task.Version
	partial  wire.Fetch // how far a snapshot has come
	replaced bool       // A snapshot has replaced the values that the engine was built with.
	decoder  compress.Decoder
}

func newLocalReplica(layout engine.Layout, state engine.State) *localReplica {
	return &localReplica{Map: replica.NewMap(layout), state: state, weights: state.Weights, buffers: slices.Clone(state.Buffers), step: noStep, version: 1}
}

// setAside moves the replica out of the engine, unless it is out already.
func (r *localReplica) setAside() {
	if !r.aside {
		r.spare = append(r.spare[:0], r.weights...)
		r.weights, r.aside = r.spare, true
	}
}

// depart sets the replica aside, and moves the engine's weights by share times way.
func (r *localReplica) depart(way []float32, share float32) {
	r.setAside()
	for i, step := range way {
		r.state.Weights[i] += share * step
	}
	r.version++
}

// bringBack undoes whatever tasks have changed in the engine.
func (r *localReplica) bringBack() {
	if r.aside {
		copy(r.state.Weights, r.weights)
		r.weights, r.aside = r.state.Weights, false
		r.version++
	}
	if !bytes.Equal(r.state.Buffers, r.buffers) {
		copy(r.state.Buffers, r.buffers)
		r.version++
	}
}

// parts returns the memory that a snapshot fills, in the snapshot's order.
func (r *localReplica) parts() [][]byte { return [][]byte{raw.Bytes(r.weights), r.buffers} }

// openSnapshot returns a writer straight into the replica, and how many bytes it has
// taken already: a snapshot that a link left unfinished resumes if it is offered again.
func (r *localReplica) openSnapshot(offer wire.Offer) (w io.Writer, have int64, err error) {
	if want := replica.Size(r.Layout); offer.Size != want {
		return nil, 0, fmt.Errorf("a snapshot has %d bytes, not %d", offer.Size, want)
	}
	r.step, r.replaced = noStep, true
	if r.partial.ID != offer.ID {
		r.partial = wire.Fetch{ID: offer.ID}
	}
	return filler{r.parts(), &r.partial.Offset}, r.partial.Offset, nil
}

func (r *localReplica) applyPiece(piece wire.Piece) error {
	r.step, r.partial = noStep, wire.Fetch{}
	if piece.Index >= len(r.Pieces) {
		return fmt.Errorf("a delta has piece %d of %d", piece.Index, len(r.Pieces))
	}
	return r.decoder.ApplyDelta(r.Pieces[piece.Index].Of(r.weights), piece.Data)
}

func (r *localReplica) applyBuffer(b wire.Buffer) error {
	r.step, r.partial = noStep, wire.Fetch{}
	if b.Offset > len(r.buffers) || len(b.Data) > len(r.buffers)-b.Offset {
		return errors.New("a delta reaches past the buffers' end")
	}
	copy(r.buffers[b.Offset:], b.Data)
	return nil
}

// endSnapshot takes the replica to be at step. The coordinator judges its checksum.
func (r *localReplica) endSnapshot(step int64) {
	r.step, r.partial = step, wire.Fetch{}
	r.checksum = replica.Checksum(r.weights, r.buffers)
	if !r.aside {
		copy(r.state.Buffers, r.buffers)
		r.version++
	}
}

// endDelta reports whether the delta gave the checksum that it should have. A
// replica that differs takes no lease, and is sent a snapshot.
func (r *localReplica) endDelta(end wire.DeltaEnd) bool {
	r.endSnapshot(end.Step)
	if r.checksum != end.Checksum {
		r.step = noStep
	}
	return r.checksum == end.Checksum
}

// changedBuffers returns the buffer tensors in which now differs from the replica.
func (r *localReplica) changedBuffers(now []byte) (tensors []int) {
	for i, span := range r.Spans {
		if r.Layout[i].Role == engine.Buffer && !bytes.Equal(now[span.Start:span.End], r.buffers[span.Start:span.End]) {
			tensors = append(tensors, i)
		}
	}
	return tensors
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
		n += copy(part[from:], p[n:])
		skip -= from
	}
	*f.offset += int64(n)
	return n, nil
}
