package learner

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/swarm/swarm/engine"
)

// bufferMerge combines the buffers that workers changed in a step. Statistics in
// float32 or float64 are averaged by sample count. Anything else, such as a
// counter, cannot be, and is taken from the worker with the most samples.
type bufferMerge struct {
	tensors map[int]*mergedBuffer

	// changed lists each buffer that has ever changed. Every delta carries them
	// all, so that an exact one can stand for those before it.
	changed []int
}

type mergedBuffer struct {
	heaviest []byte
	most     float64   // the terms behind heaviest
	shift    []float64 // sum of terms x (value - origin)
	origin   []byte    // the first value seen
	terms    float64
}

func (m *Model) addBuffers(u *Upload, terms float64) error {
	for _, b := range u.buffers {
		var data []byte
		if err := u.read(&data, b.extent); err != nil {
			return fmt.Errorf("reading back a buffer: %w", err)
		}
		dtype := m.Layout[b.tensor].DType
		merged := m.merge.tensors[b.tensor]
		if merged == nil {
			merged = &mergedBuffer{origin: data, heaviest: data}
			if averaged(dtype) {
				merged.shift = make([]float64, m.Layout[b.tensor].Len())
			}
			if m.merge.tensors == nil {
				m.merge.tensors = make(map[int]*mergedBuffer)
			}
			m.merge.tensors[b.tensor] = merged
		}
		if terms > merged.most {
			merged.heaviest, merged.most = data, terms
		}
		merged.terms += terms
		for i := range merged.shift {
			// Values on which all agree keep their bits, infinities included.
			if d := element(dtype, data, i) - element(dtype, merged.origin, i); !math.IsNaN(d) && !math.IsInf(d, 0) {
				merged.shift[i] += terms * d
			}
		}
	}
	return nil
}

// applyBuffers writes the merged buffers into the replica.
func (m *Model) applyBuffers() {
	for tensor, merged := range m.merge.tensors {
		span, dtype := m.Spans[tensor], m.Layout[tensor].DType
		dst := m.Buffers[span.Start:span.End]
		if merged.shift == nil {
			copy(dst, merged.heaviest)
		} else {
			copy(dst, merged.origin)
		}
		for i, shift := range merged.shift {
			if shift != 0 {
				setElement(dtype, dst, i, element(dtype, dst, i)+shift/merged.terms)
			}
		}
		if at, found := slices.BinarySearch(m.merge.changed, tensor); !found {
			m.merge.changed = slices.Insert(m.merge.changed, at, tensor)
		}
	}
}

func averaged(dtype engine.DType) bool { return dtype == engine.F32 || dtype == engine.F64 }

func hasNaN(dtype engine.DType, data []byte) bool {
	for i := 0; averaged(dtype) && i < len(data)/dtype.Size(); i++ {
		if math.IsNaN(element(dtype, data, i)) {
			return true
		}
	}
	return false
}

func element(dtype engine.DType, data []byte, i int) float64 {
	if dtype == engine.F64 {
		return math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:]))
	}
	return float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:])))
}

func setElement(dtype engine.DType, data []byte, i int, v float64) {
	if dtype == engine.F64 {
		binary.LittleEndian.PutUint64(data[8*i:], math.Float64bits(v))
	} else {
		binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(float32(v)))
	}
}
