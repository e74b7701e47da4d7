package compress

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// The first byte of a piece. A layout never changes: a new one gets a new number.
const (
	formatExact = iota + 1
	formatHalf
	formatTopK
	formatQSGD
	formatTernary
	formatGrid
)

// rounding says what becomes of a value that lies between two codes.
type rounding bool

const (
	// unbiased picks either at random, so that errors cancel over workers and steps.
	unbiased rounding = false
	// nearest is for errors that are carried forward and sent later. Those
	// must shrink each time, and unbiased rounding to few codes makes them grow.
	nearest rounding = true
)

// An Encoder holds scratch space, and allocates nothing once that has grown.
// Its zero value is ready. It is not safe for concurrent use.
type Encoder struct {
	random  rand.PCG
	entropy entropyEncoder
	mirror  Decoder // reads back what was written, as the receiver will

	piece   []float32 // a delta, or a gradient plus its residual
	clamped [bucketSize]float32
	codes   [bucketSize]byte
	entries []uint32
	keys    []uint32
	symbols []byte
	scales  []uint32
}

// Append appends one piece that codes values. The bytes depend on c, values
// and seed alone; give each piece of each worker and step its own seed. On an
// error it returns dst as it was.
func (e *Encoder) Append(dst []byte, c Codec, values []float32, seed uint64) ([]byte, error) {
	if err := checkPiece(c, len(values)); err != nil {
		return dst, err
	}
	e.random.Seed(seed, seed)
	return e.encode(dst, c, values, unbiased)
}

// AppendDelta appends one piece that moves replica towards master, and moves
// replica as [Decoder.ApplyDelta] will. What is rounded away stays in their
// difference for a later call. Under None the piece is master itself.
//
// A weight that is not finite in master stays where it is in replica.
// AppendDelta panics if c is invalid, or the lengths differ or exceed MaxPiece.
func (e *Encoder) AppendDelta(dst []byte, c Codec, master, replica []float32) []byte {
	must(checkPiece(c, len(master)))
	if len(replica) != len(master) {
		panic(fmt.Sprintf("compress: %d master weights for a replica of %d", len(master), len(replica)))
	}
	switch c.Kind {
	case LowBit:
		return e.appendLowBitDelta(dst, master, replica, (*Encoder).snap)
	case Grid:
		return e.appendLowBitDelta(dst, master, replica, (*Encoder).snapFinely)
	case Coarse:
		return e.appendLowBitDelta(dst, master, replica, (*Encoder).snapCoarsely)
	}
	values := master
	if c.Kind != None {
		values = resize(&e.piece, len(master))
		kernel.Subtract(values, master, replica)
	}
	out, err := e.encode(dst, c, values, nearest)
	if err != nil {
		out, err = e.encode(dst, c, e.finiteDelta(c.Kind, master, replica), nearest)
		must(err)
	}
	must(e.mirror.applyChecked(replica, out[len(dst):]))
	return out
}

// finiteDelta returns what AppendDelta sends when the true values are not all finite.
func (e *Encoder) finiteDelta(kind Kind, master, replica []float32) []float32 {
	values := resize(&e.piece, len(master))
	for i, x := range master {
		w := replica[i]
		if !finite(x) {
			x = w
		}
		switch {
		case kind == None && finite(x):
			values[i] = x
		case finite(w):
			values[i] = clamp(x - w)
		default:
			values[i] = 0
		}
	}
	return values
}

// encode fails only with ErrNotFinite.
func (e *Encoder) encode(dst []byte, c Codec, values []float32, round rounding) ([]byte, error) {
	var out []byte
	var err error
	switch {
	case c.Kind == None:
		out, err = appendExact(dst, values)
	case c.Kind == FP16:
		out, err = e.appendHalf(dst, values)
	case c.Kind == TopK:
		out, err = e.appendTopK(dst, values, c.keep(len(values)))
	case c.Kind == QSGD:
		out, err = e.appendQSGD(dst, values, c.bits(), round)
	case c.Kind == Grid:
		out, err = e.appendLowBit(dst, values, grid, (*Encoder).snapFinely)
	case c.Kind == Coarse:
		out, err = e.appendLowBit(dst, values, grid, (*Encoder).snapCoarsely)
	case round == unbiased:
		out, err = e.appendLowBit(dst, values, ternary, (*Encoder).sample)
	default:
		out, err = e.appendLowBit(dst, values, grid, (*Encoder).snap)
	}
	if err != nil {
		return dst, err
	}
	return out, nil
}

func checkPiece(c Codec, n int) error {
	if n > MaxPiece {
		return fmt.Errorf("a piece of %d values is too long: cut it into pieces of at most %d", n, MaxPiece)
	}
	return c.Validate()
}

func must(err error) {
	if err != nil {
		panic("compress: " + err.Error())
	}
}

// resize gives scratch the length n, with whatever contents it had.
func resize[T any](scratch *[]T, n int) []T {
	*scratch = slices.Grow((*scratch)[:0], n)[:n]
	return *scratch
}

// extend lengthens s by n elements, and also returns those.
func extend[T any](s []T, n int) (whole, added []T) {
	whole = slices.Grow(s, n)[:len(s)+n]
	return whole, whole[len(s):]
}
