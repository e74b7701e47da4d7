package kernel

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// ToHalves sets dst to scale*x as IEEE halves, rounded to nearest even. No x may be NaN.
func ToHalves(dst []byte, x []float32, scale float32) { toHalves(dst[:2*len(x)], x, scale) }

func toHalvesGo(dst []byte, x []float32, scale float32) {
	for i, v := range x {
		binary.LittleEndian.PutUint16(dst[2*i:], float16.Fromfloat32(v*scale).Bits())
	}
}

// FromHalves sets dst to scale times the IEEE halves in src, and reports whether all of dst is finite.
func FromHalves(dst []float32, src []byte, scale float32) (finite bool) {
	return fromHalves(dst, src[:2*len(dst)], scale) <= math.Float32bits(math.MaxFloat32)
}

func fromHalvesGo(dst []float32, src []byte, scale float32) (top uint32) {
	for i := range dst {
		v := F16.at(src, i) * scale
		dst[i], top = v, max(top, math.Float32bits(v)&magnitudeMask)
	}
	return top
}
