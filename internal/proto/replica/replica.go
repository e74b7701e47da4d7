// Package replica is what both ends agree on about a model's copy: how it is cut
// into pieces, and how two copies are compared.
package replica

import (
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/wire"
)

// MaxPieceFrame bounds the payload of a Piece, a Buffer or a Chunk.
var MaxPieceFrame = max(compress.MaxEncoded(wire.PieceValues), wire.ChunkBytes) + 16

// A Piece is values [Start, End) of the weights, all of one tensor.
type Piece struct{ Tensor, Start, End int }

// Of returns the piece's part of the weights, or of anything shaped like them.
func (p Piece) Of(values []float32) []float32 { return values[p.Start:p.End] }

// A Map is a layout with its pieces numbered. It never changes.
type Map struct {
	Layout engine.Layout
	Spans  []engine.Span
	Pieces []Piece
	first  []int // each tensor's first piece, and then len(Pieces)
}

// NewMap cuts a valid layout into pieces.
func NewMap(layout engine.Layout) *Map {
	m := &Map{Layout: layout, Spans: layout.Spans()}
	for i, span := range m.Spans {
		m.first = append(m.first, len(m.Pieces))
		for at := span.Start; at < span.End && layout[i].Role == engine.Trained; at += wire.PieceValues {
			m.Pieces = append(m.Pieces, Piece{i, at, min(at+wire.PieceValues, span.End)})
		}
	}
	m.first = append(m.first, len(m.Pieces))
	return m
}

// PiecesOf returns the numbers [first, end) of a tensor's pieces.
func (m *Map) PiecesOf(tensor int) (first, end int) { return m.first[tensor], m.first[tensor+1] }

// WriteBuffer writes one buffer tensor of buffers as frames.
func (m *Map) WriteBuffer(write func(wire.Message) error, tensor int, buffers []byte) error {
	span := m.Spans[tensor]
	for at := span.Start; at < span.End; at += wire.ChunkBytes {
		if err := write(&wire.Buffer{Offset: at, Data: buffers[at:min(at+wire.ChunkBytes, span.End)]}); err != nil {
			return err
		}
	}
	return nil
}

// Size returns the bytes in a replica of that layout: its weights and buffers.
func Size(layout engine.Layout) int64 {
	return 4*int64(layout.Len(engine.Trained)) + int64(layout.Len(engine.Buffer))
}

// Checksum identifies a replica's bits.
func Checksum(weights []float32, buffers []byte) uint64 {
	return xxh3.Hash(raw.Bytes(weights)) ^ bits.RotateLeft64(xxh3.Hash(buffers), 1)
}
