package compress

import (
	"fmt"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// Feedback remembers what a lossy uplink left out of a gradient, and adds it
// to the next. The residual changes only on Commit, so a gradient that is
// refused or cancelled leaves no trace. It takes 8 bytes a value, and is not
// safe for concurrent use.
type Feedback struct {
	n        int
	keep     float32
	residual []float32
	next     []float32 // the residual to be, within the staged spans
	staged   []span
}

type span struct{ start, end int }

// NewFeedback returns feedback for a flat gradient of n values, which keeps
// the share keep, 0 to 1, of the residual each round. At 0 it holds no memory
// and codes as [Encoder.Append] does.
func NewFeedback(n int, keep float32) *Feedback {
	f := &Feedback{n: n, keep: keep}
	if keep != 0 {
		f.residual, f.next = make([]float32, n), make([]float32, n)
	}
	return f
}

// Append appends one piece that codes values plus the kept residual at offset,
// and stages what that piece leaves out. On an error it stages nothing.
//
// QSGD and LowBit round to nearest here, as they do on the downlink: the error
// of unbiased rounding can exceed its input, and fed back it would grow without end.
func (f *Feedback) Append(e *Encoder, dst []byte, c Codec, offset int, values []float32, seed uint64) ([]byte, error) {
	if offset < 0 || offset > f.n-len(values) {
		return dst, fmt.Errorf("%d values at offset %d lie outside a gradient of %d", len(values), offset, f.n)
	}
	if f.keep == 0 {
		return e.Append(dst, c, values, seed)
	}
	if err := checkPiece(c, len(values)); err != nil {
		return dst, err
	}
	s := span{offset, offset + len(values)}
	wanted := resize(&e.piece, len(values))
	for i, r := range f.residual[s.start:s.end] {
		if magnitude(r) < floorBits {
			r = 0 // or it would decay into the subnormals, which are slow
		}
		wanted[i] = values[i] + float32(f.keep*r) // the conversion forbids fusing
	}
	out, err := e.encode(dst, c, wanted, nearest)
	if err != nil {
		return dst, err
	}
	next := f.next[s.start:s.end]
	must(e.mirror.Decode(next, out[len(dst):]))
	kernel.Subtract(next, wanted, next)
	f.staged = append(f.staged, s)
	return out, nil
}

// Commit makes what the staged pieces left out the residual at their places.
func (f *Feedback) Commit() {
	for _, s := range f.staged {
		copy(f.residual[s.start:s.end], f.next[s.start:s.end])
	}
	f.Discard()
}

// Discard forgets the staged pieces.
func (f *Feedback) Discard() { f.staged = f.staged[:0] }
