package kernel

import (
	"encoding/binary"
	"math"
)

// In the formats Q8 and Q16, a row is a series of blocks. Each is a float32, its unit, and
// then up to blockValues signed integers, the nearest multiples of that unit. The largest
// magnitude in a block becomes the largest integer.
const (
	blockValues = 64
	unitBytes   = 4

	// leastLargest gives a block of zeros a unit, and keeps units out of subnormal numbers.
	leastLargest = 1e-30
)

// quantized holds the routines of the formats that have units. Those that read take
// the integers of one block from each row, and srcRow counts bytes.
var quantized = [...]struct {
	widen, transpose func(dst []float32, src, units []byte, dstRow, srcRow, rows, cols int)
	round            func(dst []byte, x []float32, blocks, size int)
}{
	Q8:  {widenQ8, transposeQ8, roundQ8},
	Q16: {widenQ16, transposeQ16, roundQ16},
}

func (f Format) isQuantized() bool { return f == Q8 || f == Q16 }

func (f Format) blockBytes() int { return unitBytes + blockValues*f.size() }

// RowBytes returns the size of a row of so many values.
func (f Format) RowBytes(cols int) int {
	if f.isQuantized() {
		return cols*f.size() + unitBytes*ceilDiv(cols, blockValues)
	}
	return cols * f.size()
}

// Quantize writes a row in the format, which is Q8 or Q16. A value that is not
// finite turns its whole block into NaN.
func (f Format) Quantize(dst []byte, row []float32) {
	dst = dst[:f.RowBytes(len(row))]
	whole, rest := len(row)/blockValues, len(row)%blockValues
	quantized[f].round(dst, row, whole, blockValues)
	if rest > 0 {
		quantized[f].round(dst[whole*f.blockBytes():], row[whole*blockValues:], 1, rest)
	}
}

// Dequantize reads a row that Quantize wrote.
func (f Format) Dequantize(row []float32, src []byte) {
	src = src[:f.RowBytes(len(row))]
	whole, rest := len(row)/blockValues, len(row)%blockValues
	quantized[f].widen(row, src[unitBytes:], src, blockValues, f.blockBytes(), whole, blockValues)
	if src = src[whole*f.blockBytes():]; rest > 0 {
		quantized[f].widen(row[whole*blockValues:], src[unitBytes:], src, 0, 0, 1, rest)
	}
}

// readQuantized is [Weights.read], a block's width of the stored columns at a time.
func (w *Weights) readQuantized(dst []float32, dstRow, i, j, rows, cols int) {
	f, srcRow, transposed := w.format, w.rowStride, w.colStride != 1
	if transposed {
		srcRow, i, j, rows, cols = w.colStride, j, i, cols, rows
	}
	lanes := implementations[active].lanes
	for done := 0; done < cols; {
		block, first := (j+done)/blockValues, (j+done)%blockValues
		units, n := w.data[i*srcRow+block*f.blockBytes():], min(blockValues-first, cols-done)
		src := units[unitBytes+first*f.size():]
		switch {
		case !transposed:
			quantized[f].widen(dst[done:], src, units, dstRow, srcRow, rows, n)
		case rows%lanes == 0 && n%lanes == 0:
			quantized[f].transpose(dst[done*dstRow:], src, units, dstRow, srcRow, rows, n)
		default:
			f.transposeQuantizedGo(dst[done*dstRow:], src, units, dstRow, srcRow, rows, n)
		}
		done += n
	}
}

// scatterQuantized sets dst[i*dstRow+j*dstCol] to integer j of row i, times that row's unit.
func (f Format) scatterQuantized(dst []float32, src, units []byte, dstRow, dstCol, srcRow, rows, cols int) {
	for i := range rows {
		row, unit := src[i*srcRow:], F32.at(units[i*srcRow:], 0)
		for j := range cols {
			dst[i*dstRow+j*dstCol] = f.at(row, j) * unit
		}
	}
}

func (f Format) widenQuantizedGo(dst []float32, src, units []byte, dstRow, srcRow, rows, cols int) {
	f.scatterQuantized(dst, src, units, dstRow, 1, srcRow, rows, cols)
}

func (f Format) transposeQuantizedGo(dst []float32, src, units []byte, dstRow, srcRow, rows, cols int) {
	f.scatterQuantized(dst, src, units, 1, dstRow, srcRow, rows, cols)
}

// roundGo writes so many blocks, each of size values.
func (f Format) roundGo(dst []byte, x []float32, blocks, size int) {
	limit := float32(int(1)<<(8*f.size()-1) - 1)
	for ; blocks > 0; blocks, x, dst = blocks-1, x[size:], dst[unitBytes+size*f.size():] {
		largest, spoilt := float32(leastLargest), float32(0)
		for _, v := range x[:size] {
			largest, spoilt = max(largest, v, -v), spoilt+0*v
		}
		binary.LittleEndian.PutUint32(dst, math.Float32bits(largest/limit+spoilt))
		scale, values := limit/largest, dst[unitBytes:]
		for j, v := range x[:size] {
			if n := int32(math.RoundToEven(float64(v) * float64(scale))); f == Q8 {
				values[j] = byte(n)
			} else {
				binary.LittleEndian.PutUint16(values[2*j:], uint16(n))
			}
		}
	}
}

// The twins, under the names that the generated code calls.
var (
	widenQ8Go, transposeQ8Go, roundQ8Go    = Q8.widenQuantizedGo, Q8.transposeQuantizedGo, Q8.roundGo
	widenQ16Go, transposeQ16Go, roundQ16Go = Q16.widenQuantizedGo, Q16.transposeQuantizedGo, Q16.roundGo
)
