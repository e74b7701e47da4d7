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
	next     []float32   // the residual to be, within the staged spans
	staged   map[int]int // the end of each staged piece, by its offset
}

// NewFeedback returns feedback for a flat gradient of n values, which keeps
// the share keep, 0 to 1, of the residual each round. At 0 it holds no memory
// and codes as [Encoder.Append] does.
func NewFeedback(n int, keep float32) *Feedback {
	f := &Feedback{n: n, keep: keep, staged: map[int]int{}}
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
	return f.append(e, dst, c, offset, values, seed, true)
}

// AppendAlone is Append for a further gradient of a round whose residual has gone
// out already. It codes values alone, and stages what it leaves out on top of what
// is staged at that place, or else of the residual. Pieces must be cut alike each time.
func (f *Feedback) AppendAlone(e *Encoder, dst []byte, c Codec, offset int, values []float32, seed uint64) ([]byte, error) {
	return f.append(e, dst, c, offset, values, seed, false)
}

func (f *Feedback) append(e *Encoder, dst []byte, c Codec, offset int, values []float32, seed uint64, withResidual bool) ([]byte, error) {
	if offset < 0 || offset > f.n-len(values) {
		return dst, fmt.Errorf("%d values at offset %d lie outside a gradient of %d", len(values), offset, f.n)
	}
	if f.keep == 0 {
		return e.Append(dst, c, values, seed)
	}
	if err := checkPiece(c, len(values)); err != nil {
		return dst, err
	}
	end := offset + len(values)
	wanted := resize(&e.piece, len(values))
	if withResidual {
		for i, r := range f.residual[offset:end] {
			if magnitude(r) < floorBits {
				r = 0 // or it would decay into the subnormals, which are slow
			}
			wanted[i] = values[i] + float32(f.keep*r) // the conversion forbids fusing
		}
	} else {
		copy(wanted, values)
	}
	out, err := e.encode(dst, c, wanted, nearest)
	if err != nil {
		return dst, err
	}
	next := f.next[offset:end]
	if !withResidual {
		earlier := f.residual[offset:end]
		if f.staged[offset] == end {
			earlier = next
		}
		for i, r := range earlier {
			wanted[i] += r
		}
	}
	must(e.mirror.Decode(next, out[len(dst):]))
	kernel.Subtract(next, wanted, next)
	f.staged[offset] = end
	return out, nil
}

// Commit makes what the staged pieces left out the residual at their places.
func (f *Feedback) Commit() {
	for start, end := range f.staged {
		copy(f.residual[start:end], f.next[start:end])
	}
	f.Discard()
}

// Discard forgets the staged pieces.
func (f *Feedback) Discard() { clear(f.staged) }

// Reset forgets the staged pieces and the residual.
func (f *Feedback) Reset() {
	clear(f.residual)
	f.Discard()
}
