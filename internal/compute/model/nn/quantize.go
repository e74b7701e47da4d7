package nn

import (
	"io"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
)

// A quantized base is a layout's frozen tensors, end to end and in order. Its matrices
// are in [kernel.Q8], and its vectors are as they were.
const q8 engine.DType = "swarm's Q8"

func quantizedSize(t engine.Tensor) (bytes int64, dtype engine.DType) {
	if len(t.Shape) == 2 {
		return int64(t.Shape[0]) * int64(kernel.Q8.RowBytes(t.Shape[1])), q8
	}
	return int64(t.Len()) * int64(t.DType.Size()), t.DType
}

// QuantizedLen returns the bytes of a layout's quantized base.
func QuantizedLen(layout engine.Layout) (bytes int64) {
	for _, t := range layout {
		if size, _ := quantizedSize(t); t.Role == engine.Frozen {
			bytes += size
		}
	}
	return bytes
}

// Quantize writes the quantized base of frozen tensors that are packed as layout.Spans
// says. It holds one row at a time, so both ends should be buffered.
func Quantize(dst io.Writer, frozen io.Reader, layout engine.Layout) error {
	spans, read := layout.Spans(), 0
	for i, t := range layout {
		if t.Role != engine.Frozen {
			continue
		}
		_, err := io.CopyN(io.Discard, frozen, int64(spans[i].Start-read)) // padding
		if size, dtype := quantizedSize(t); err == nil && dtype == q8 {
			err = quantizeMatrix(dst, frozen, t)
		} else if err == nil {
			_, err = io.CopyN(dst, frozen, size)
		}
		if err != nil {
			return err
		}
		read = spans[i].End
	}
	return nil
}

func quantizeMatrix(dst io.Writer, src io.Reader, t engine.Tensor) error {
	format, cols := formats[t.DType], t.Shape[1]
	stored, values, rounded := make([]byte, format.RowBytes(cols)), make([]float32, cols), make([]byte, kernel.Q8.RowBytes(cols))
	row := kernel.NewWeights(stored, format, 1, cols)
	for range t.Shape[0] {
		if _, err := io.ReadFull(src, stored); err != nil {
			return err
		}
		row.ReadRow(values, 0)
		kernel.Q8.Quantize(rounded, values)
		if _, err := dst.Write(rounded); err != nil {
			return err
		}
	}
	return nil
}

// Quantized returns the Source for a base that [Quantize] wrote.
func Quantized(layout engine.Layout, base []byte) (Source, error) {
	if err := checkLen(base, QuantizedLen(layout)); err != nil {
		return nil, err
	}
	type stored struct {
		data  []byte
		dtype engine.DType
	}
	tensors := make(map[string]stored)
	for _, t := range layout {
		if size, dtype := quantizedSize(t); t.Role == engine.Frozen {
			tensors[t.Name], base = stored{base[:size], dtype}, base[size:]
		}
	}
	return func(name string) ([]byte, engine.DType) { return tensors[name].data, tensors[name].dtype }, nil
}
