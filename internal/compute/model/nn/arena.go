package nn

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// An Arena allocates an engine's buffers and counts them. A dry one only
// counts, so that the code that builds an engine also predicts its memory. The
// zero Arena allocates each buffer on its own.
type Arena struct {
	Dry   bool
	Bytes int64

	slab []float32
}

// NewArena returns an arena that takes about so many bytes from one block, on
// huge pages where the system has them. A product walks dozens of small pages
// at a time, and on huge ones a training step is some 5% faster.
func NewArena(bytes int64) *Arena {
	slab := kernel.Floats(int(bytes / 4))
	adviseHugePages(slab)
	return &Arena{slab: slab}
}

// Floats returns n zeros that start on a cache line.
func (a *Arena) Floats(n int) []float32 { return a.take(int64(n)) }

// Data returns at least n bytes that start on a cache line.
func (a *Arena) Data(n int64) []byte { return raw.Bytes(a.take((n + 3) / 4)) }

// Matrix returns zeros whose rows are padded to whole vectors.
func (a *Arena) Matrix(rows, cols int) kernel.Matrix {
	stride := kernel.Stride(cols)
	return kernel.Matrix{Data: a.take(int64(rows) * int64(stride)), Rows: rows, Cols: cols, RowStride: stride, ColStride: 1}
}

func (a *Arena) take(n int64) []float32 {
	padded := (n + kernel.MaxLanes - 1) &^ (kernel.MaxLanes - 1)
	a.Bytes += 4 * padded
	switch {
	case a.Dry:
		return nil
	case padded > int64(len(a.slab)):
		return kernel.Floats(int(n))
	}
	s := a.slab[:n:n]
	a.slab = a.slab[padded:]
	return s
}
