package safetensors

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
)

// IsFloat reports whether [Tensor.Floats] reads the type.
func IsFloat(dtype engine.DType) bool {
	return dtype == engine.F32 || dtype == engine.BF16 || dtype == engine.F16 || dtype == engine.F64
}

// widen fills dst from the start of src, which need not be aligned.
func widen(dst []float32, src []byte, dtype engine.DType) {
	switch dtype {
	case engine.F32:
		copy(raw.Bytes(dst), src)
	case engine.BF16:
		for i := range dst {
			dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
		}
	case engine.F16:
		for i := range dst {
			dst[i] = float16.Frombits(binary.LittleEndian.Uint16(src[2*i:])).Float32()
		}
	case engine.F64:
		for i := range dst {
			dst[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(src[8*i:])))
		}
	default:
		panic("safetensors: cannot widen " + dtype)
	}
}

// Narrow appends values to dst as F32, BF16 or F16, and reports whether every
// one kept its value. If not, what it appended is of no use.
func Narrow(dst []byte, values []float32, dtype engine.DType) (_ []byte, exact bool) {
	exact = true
	switch dtype {
	case engine.F32:
		dst = append(dst, raw.Bytes(values)...)
	case engine.BF16:
		for _, v := range values {
			bits := math.Float32bits(v)
			exact = exact && uint16(bits) == 0
			dst = binary.LittleEndian.AppendUint16(dst, uint16(bits>>16))
		}
	case engine.F16:
		for _, v := range values {
			half := float16.Fromfloat32(v)
			exact = exact && half.Float32() == v
			dst = binary.LittleEndian.AppendUint16(dst, half.Bits())
		}
	default:
		panic("safetensors: cannot narrow to " + dtype)
	}
	return dst, exact
}
