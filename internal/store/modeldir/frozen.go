package modeldir

import (
	"fmt"
	"io"
	"sort"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/store/safetensors"
)

// pieceLen is how many elements are converted or merged at a time.
const pieceLen = 64 << 10

// NarrowestDType returns a 16-bit type that holds every weight exactly, or
// else F32. Many float32 checkpoints are widened copies of 16-bit ones.
func (f *Folder) NarrowestDType() (engine.DType, error) {
	for _, dtype := range []engine.DType{engine.BF16, engine.F16} {
		if fits, err := f.fits(dtype); fits || err != nil {
			return dtype, err
		}
	}
	return engine.F32, nil
}

func (f *Folder) fits(dtype engine.DType) (bool, error) {
	values, scratch := make([]float32, pieceLen), make([]byte, 0, 2*pieceLen)
	for _, want := range f.Layout() {
		t := f.tensors[want.Name]
		for first := int64(0); t.DType != dtype && first < t.Len(); first += pieceLen {
			piece := values[:min(pieceLen, t.Len()-first)]
			if err := t.Floats(piece, first); err != nil {
				return false, err
			}
			if _, exact := safetensors.Narrow(scratch, piece, dtype); !exact {
				return false, nil
			}
		}
	}
	return true, nil
}

// Frozen returns layout's frozen tensors, packed as its Spans say, and read
// from the folder on demand. Their type must hold the weights exactly.
func (f *Folder) Frozen(layout engine.Layout) *io.SectionReader {
	var p packed
	for i, span := range layout.Spans() {
		if t := layout[i]; t.Role == engine.Frozen {
			p = append(p, part{int64(span.Start), int64(span.End), f.tensors[t.Name], t.DType})
		}
	}
	return io.NewSectionReader(p, 0, int64(layout.Len(engine.Frozen)))
}

// packed is tensors in order of their places, with zeros between them.
type packed []part

type part struct {
	start, end int64
	tensor     *safetensors.Tensor
	dtype      engine.DType
}

func (p packed) ReadAt(dst []byte, offset int64) (int, error) {
	clear(dst)
	end := offset + int64(len(dst))
	for i := sort.Search(len(p), func(i int) bool { return p[i].end > offset }); i < len(p) && p[i].start < end; i++ {
		from, to := max(offset, p[i].start), min(end, p[i].end)
		if err := p[i].read(dst[from-offset:to-offset], from-p[i].start); err != nil {
			return 0, fmt.Errorf("reading tensor %q: %w", p[i].tensor.Name, err)
		}
	}
	return len(dst), nil
}

// read fills dst from a byte offset in the tensor as converted.
func (p part) read(dst []byte, offset int64) error {
	if p.tensor.DType == p.dtype && len(dst) > 0 {
		_, err := p.tensor.ReadAt(dst, offset)
		return err
	}
	size := int64(p.dtype.Size())
	values := make([]float32, min(pieceLen, int64(len(dst))/size+2))
	var converted []byte
	for len(dst) > 0 {
		first := offset / size
		piece := values[:min(int64(len(values)), p.tensor.Len()-first)]
		if err := p.tensor.Floats(piece, first); err != nil {
			return err
		}
		converted, _ = safetensors.Narrow(converted[:0], piece, p.dtype)
		n := copy(dst, converted[offset%size:])
		dst, offset = dst[n:], offset+int64(n)
	}
	return nil
}
