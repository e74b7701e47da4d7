package kernel

import (
	"encoding/binary"
	"math"
)

// The codecs' inner loops. Unlike the engine's, each gives the same bits under
// every instruction set: none fuses a multiply with an add, or sums floats
// across lanes. A []byte of numbers is little-endian and need not be aligned.

const magnitudeMask = math.MaxInt32

// laneNumbers gives the assembly a vector of 0, 1, 2 and so on.
var laneNumbers = []uint32{0, 1, 2, 3, 4, 5, 6, 7}

// MaxMagnitude returns the bits of the largest magnitude among the float32 in
// x. Infinity counts as larger than any number, and NaN as larger still.
func MaxMagnitude(x []byte) uint32 { return maxMagnitude(x) }

func maxMagnitudeGo(x []byte) (top uint32) {
	for ; len(x) >= 4; x = x[4:] {
		top = max(top, binary.LittleEndian.Uint32(x)&magnitudeMask)
	}
	return top
}

// RaiseMaxima raises each of maxima to the bits of the magnitude beside it in
// x, and returns the largest of those maxima.
func RaiseMaxima(maxima []uint32, x []float32) uint32 { return raiseMaxima(maxima[:len(x)], x) }

func raiseMaximaGo(maxima []uint32, x []float32) (top uint32) {
	for i, v := range x {
		maxima[i] = max(maxima[i], math.Float32bits(v)&magnitudeMask)
		top = max(top, maxima[i])
	}
	return top
}

// CountAbove counts the keys that exceed limit. Like it, they are under 2^31.
func CountAbove(keys []uint32, limit uint32) int { return int(countAbove(keys, limit)) }

func countAboveGo(keys []uint32, limit uint32) (count uint32) {
	for _, key := range keys {
		count += (limit - key) >> 31
	}
	return count
}

// CopyFloats copies the float32 in x to dst, and returns their [MaxMagnitude].
func CopyFloats(dst, x []byte) uint32 { return copyFloats(dst[:len(x)], x) }

func copyFloatsGo(dst, x []byte) (top uint32) {
	copy(dst, x)
	return maxMagnitudeGo(x)
}

// Zero is clear for memory that is not in the cache and is about to be used.
func Zero(x []float32) { zeroFloats(x) }

func zeroFloatsGo(x []float32) { clear(x) }

// AddFloats adds the float32 in x to sum.
func AddFloats(sum []float32, x []byte) { addFloats(sum, x[:4*len(sum)]) }

func addFloatsGo(sum []float32, x []byte) {
	for i := range sum {
		sum[i] += math.Float32frombits(binary.LittleEndian.Uint32(x[4*i:]))
	}
}

// Subtract sets dst to a - b, and returns its [MaxMagnitude].
func Subtract(dst, a, b []float32) uint32 { return subtract(dst, a[:len(dst)], b[:len(dst)]) }

func subtractGo(dst, a, b []float32) (top uint32) {
	for i := range dst {
		v := a[i] - b[i]
		dst[i], top = v, max(top, math.Float32bits(v)&magnitudeMask)
	}
	return top
}

// SumWholeSquares returns the sum of the whole parts of (scale*x)², which must
// be less than 2^31.
func SumWholeSquares(x []float32, scale float32) int32 { return sumWholeSquares(x, scale) }

func sumWholeSquaresGo(x []float32, scale float32) (sum int32) {
	for _, v := range x {
		v *= scale
		sum += int32(v * v)
	}
	return sum
}

// Dither is a sequence of fractions of 2^32, which starts at its low half and
// advances by its high half. If all 64 bits are random, the top 16 bits of each
// fraction are uniform, and those of any two among 65536 are independent.
type Dither uint64

// NoDither is one half throughout, and so rounds to nearest.
const NoDither Dither = 1 << 31

// Quantize sets codes to floor(x/step + dither) as int8, in fixed point with
// 16 bits of fraction. No x/step may lie outside [-127, 127].
func Quantize(codes []byte, x []float32, step float32, dither Dither) {
	quantize(codes[:len(x)], x, laneNumbers, (1<<16)/step, uint32(dither), uint32(dither>>32))
}

func quantizeGo(codes []byte, x []float32, _ []uint32, scale float32, phase, stride uint32) {
	for i, v := range x {
		codes[i] = byte((int32(v*scale) + int32(phase>>16)) >> 16)
		phase += stride
	}
}

// Dequantize sets dst to step times the int8 in codes.
func Dequantize(dst []float32, codes []byte, step float32) { dequantize(dst, codes[:len(dst)], step) }

func dequantizeGo(dst []float32, codes []byte, step float32) {
	for i := range dst {
		dst[i] = float32(int8(codes[i])) * step
	}
}
