package learner

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/wire"
)

// maxNorm keeps the float32 sum of any number of uploads finite.
const maxNorm = 1e30

// An Upload is one worker's gradient and changed buffers, still encoded. It is
// filled on its link's goroutine. The first fault is kept, and the rest ignored.
type Upload struct {
	model   *replica.Map
	data    *spool.Buffer
	pieces  []extent // by number; empty where none came
	buffers []bufferUpload
	values  int64
	squares float64
	fault   error
}

// An extent is a place in the spool.
type extent struct {
	offset int64
	size   int
}

type bufferUpload struct {
	tensor int
	extent
}

// A checker is scratch space that all links share.
type checker struct {
	compress.Decoder
	values [wire.PieceValues]float32
}

var checkers = sync.Pool{New: func() any { return new(checker) }}

// NewUpload returns an empty upload, which must be released.
func NewUpload(model *replica.Map, pool *spool.Pool) *Upload {
	return &Upload{model: model, data: pool.New(), pieces: make([]extent, len(model.Pieces))}
}

// AddPiece checks and keeps a piece of the gradient.
func (u *Upload) AddPiece(index int, data []byte) {
	if u.fault != nil {
		return
	}
	if index >= len(u.pieces) || u.pieces[index].size > 0 {
		u.fault = fmt.Errorf("piece %d is repeated or past the model's end", index)
		return
	}
	piece := u.model.Pieces[index]
	c := checkers.Get().(*checker)
	defer checkers.Put(c)
	values := c.values[:piece.End-piece.Start]
	if err := c.Decode(values, data); err != nil {
		u.fault = fmt.Errorf("in tensor %q, %w", u.model.Layout[piece.Tensor].Name, err)
		return
	}
	u.squares += kernel.SumSquares(values)
	u.values += int64(len(values))
	u.pieces[index] = u.keep(data)
}

// AddBuffer keeps the next part of a changed buffer. Buffers come whole, in order.
func (u *Upload) AddBuffer(offset int, data []byte) {
	if u.fault != nil || len(data) == 0 {
		return
	}
	next := 0
	if n := len(u.buffers); n > 0 {
		last := &u.buffers[n-1]
		span := u.model.Spans[last.tensor]
		if offset == span.Start+last.size && len(data) <= span.End-offset && last.offset+int64(last.size) == u.data.Len() {
			last.size += u.keep(data).size
			return
		}
		next = last.tensor + 1
	}
	for i := next; i < len(u.model.Layout); i++ {
		if span := u.model.Spans[i]; u.model.Layout[i].Role == engine.Buffer && span.Start == offset && len(data) <= span.End-offset {
			u.buffers = append(u.buffers, bufferUpload{i, u.keep(data)})
			return
		}
	}
	u.fault = fmt.Errorf("buffer bytes at %d are out of place", offset)
}

func (u *Upload) keep(data []byte) extent {
	at := extent{u.data.Len(), len(data)}
	_, u.fault = u.data.Write(data)
	return at
}

func (u *Upload) read(dst *[]byte, at extent) error {
	*dst = slices.Grow((*dst)[:0], at.size)[:at.size]
	_, err := u.data.ReadAt(*dst, at.offset)
	return err
}

// Check returns what is wrong with the finished upload, if anything. A gradient
// too large to sum counts as [compress.ErrNotFinite]. One that could not be
// held gives [spool.ErrFull], which is no fault of its worker's.
func (u *Upload) Check() error {
	if u.fault != nil {
		return u.fault
	}
	for i := 1; i < len(u.pieces); i++ {
		tensor := u.model.Pieces[i].Tensor
		if tensor == u.model.Pieces[i-1].Tensor && (u.pieces[i].size == 0) != (u.pieces[i-1].size == 0) {
			return fmt.Errorf("part of tensor %q is missing", u.model.Layout[tensor].Name)
		}
	}
	if !(u.Norm() <= maxNorm) {
		return fmt.Errorf("its norm overflows: %w", compress.ErrNotFinite)
	}
	var data []byte
	for _, b := range u.buffers {
		t, span := u.model.Layout[b.tensor], u.model.Spans[b.tensor]
		if b.size != span.End-span.Start {
			return fmt.Errorf("part of buffer %q is missing", t.Name)
		}
		if err := u.read(&data, b.extent); err != nil {
			return err
		}
		if hasNaN(t.DType, data) {
			return fmt.Errorf("in buffer %q, %w", t.Name, compress.ErrNotFinite)
		}
	}
	return nil
}

// Norm returns the gradient's Euclidean norm.
func (u *Upload) Norm() float64 { return math.Sqrt(u.squares) }

// Bytes returns the upload's size as it came, and as float32.
func (u *Upload) Bytes() (coded, plain int64) {
	plain = 4 * u.values
	for _, b := range u.buffers {
		plain += int64(b.size)
	}
	return u.data.Len(), plain
}

// Release frees the upload's bytes. It does nothing to a nil Upload.
func (u *Upload) Release() {
	if u != nil {
		u.data.Release()
	}
}
