package kernel

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// A Format is how a stored matrix keeps its elements: little-endian, with no
// need of alignment.
type Format int

// The formats. Quantized.go describes the last two.
const (
	F32 Format = iota
	F16
	BF16
	Q8
	Q16
)

func (f Format) size() int { return [...]int{F32: 4, F16: 2, BF16: 2, Q8: 1, Q16: 2}[f] }

// at returns element i of src, before any unit.
func (f Format) at(src []byte, i int) float32 {
	switch f {
	case F16:
		return float16.Frombits(binary.LittleEndian.Uint16(src[2*i:])).Float32()
	case BF16:
		return math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
	case Q8:
		return float32(int8(src[i]))
	case Q16:
		return float32(int16(binary.LittleEndian.Uint16(src[2*i:])))
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
}

// A blockFunc copies rows by cols elements of src to dst. Strides count elements.
type blockFunc func(dst []float32, src []byte, dstRow, srcRow, rows, cols int)

// formats holds the routines that read each format of floats. In assembly, transpose
// takes only whole vectors of rows and columns.
var formats = [...]struct {
	widen, transpose blockFunc
	dotFour          func(x []float32, src []byte, srcRow int) (d0, d1, d2, d3 float32)
}{
	F32:  {widenF32, transposeF32, dotFourF32},
	F16:  {widenF16, transposeF16, dotFourF16},
	BF16: {widenBF16, transposeBF16, dotFourBF16},
}

// scatter copies element (i, j) of src to dst[i*dstRow+j*dstCol].
func (f Format) scatter(dst []float32, src []byte, dstRow, dstCol, srcRow, rows, cols int) {
	for i := range rows {
		for j := range cols {
			dst[i*dstRow+j*dstCol] = f.at(src, i*srcRow+j)
		}
	}
}

// dotFourGo returns the dot products of x with four rows of src.
func (f Format) dotFourGo(x []float32, src []byte, srcRow int) (d0, d1, d2, d3 float32) {
	for j, v := range x {
		d0 += v * f.at(src, j)
		d1 += v * f.at(src, srcRow+j)
		d2 += v * f.at(src, 2*srcRow+j)
		d3 += v * f.at(src, 3*srcRow+j)
	}
	return d0, d1, d2, d3
}

func (f Format) widenGo(dst []float32, src []byte, dstRow, srcRow, rows, cols int) {
	f.scatter(dst, src, dstRow, 1, srcRow, rows, cols)
}

func (f Format) transposeGo(dst []float32, src []byte, dstRow, srcRow, rows, cols int) {
	f.scatter(dst, src, 1, dstRow, srcRow, rows, cols)
}

// The twins, under the names that the generated code calls.
var (
	widenF32Go, transposeF32Go, dotFourF32Go    = F32.widenGo, F32.transposeGo, F32.dotFourGo
	widenF16Go, transposeF16Go, dotFourF16Go    = F16.widenGo, F16.transposeGo, F16.dotFourGo
	widenBF16Go, transposeBF16Go, dotFourBF16Go = BF16.widenGo, BF16.transposeGo, BF16.dotFourGo
)
