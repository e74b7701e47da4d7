package kernel

import "math"

// A rounded product multiplies 16-bit integers, which most x86 cores do up to twice
// as fast as floats. Along the depth of the product, each run of 2*half values
// becomes half words and then a float, their unit. Word p holds values p and
// half+p, as the nearest multiples of the unit.
//
// The unit is the run's Euclidean norm over roundedNorm. So no integer overflows
// 16 bits and, by the Cauchy-Schwarz inequality, no dot product overflows 32.
const (
	roundedNorm = 32750

	// leastSquares starts each sum of squares. It gives a run of zeros a unit, and
	// keeps the sum out of subnormal numbers. Values under 1e-19 round to zero.
	leastSquares = 1e-30
)

// roundRowsAtOnce is as many rows as stay in the first-level cache between
// finding their norms and rounding them.
const roundRowsAtOnce = 16

// roundAcross rounds each row of x into a row of dst. Both have contiguous rows.
func roundAcross(dst, x Matrix) {
	var scales [2 * roundRowsAtOnce]float32
	dst.check()
	x.check()
	for i := 0; i < x.Rows; i += roundRowsAtOnce {
		rows := min(roundRowsAtOnce, x.Rows-i)
		roundRows(dst.Data[i*dst.RowStride:], x.Data[i*x.RowStride:], scales[:], rows, dst.Cols-1, dst.RowStride, x.RowStride)
	}
}

// roundDown rounds each column of x into a column of dst. Both have contiguous rows.
func roundDown(dst, x Matrix) {
	dst.check()
	x.check()
	roundColumns(dst.Data, x.Data, x.Cols, dst.Rows-1, dst.RowStride, x.RowStride)
}

func roundRowsGo(dst, x, _ []float32, rows, half, dstRow, stride int) {
	for i := range rows {
		roundRun(dst[i*dstRow:], x[i*stride:], half, 1, 1)
	}
}

func roundColumnsGo(dst, x []float32, cols, half, dstRow, stride int) {
	for j := range cols {
		roundRun(dst[j:], x[j:], half, dstRow, stride)
	}
}

func roundRun(dst, x []float32, half, dstStep, step int) {
	squares := float32(leastSquares)
	for p := range 2 * half {
		squares += x[p*step] * x[p*step]
	}
	unit := float32(math.Sqrt(float64(squares))) / roundedNorm
	round := func(p int) uint32 { return uint32(uint16(int32(math.RoundToEven(float64(x[p*step] / unit))))) }
	for p := range half {
		dst[p*dstStep] = math.Float32frombits(round(p) | round(half+p)<<16)
	}
	dst[half*dstStep] = unit
}

var (
	roundedSweeps = sweepKinds{
		sweeps{multiplyRoundedPanel, multiplyRoundedPair, multiplyRoundedVector},
		sweeps{multiplyRoundedPanelT, multiplyRoundedPairT, multiplyRoundedVectorT},
	}

	multiplyRoundedPanelGo, multiplyRoundedPanelTGo   = roundedSweepGo(16, false), roundedSweepGo(16, true)
	multiplyRoundedPairGo, multiplyRoundedPairTGo     = roundedSweepGo(8, false), roundedSweepGo(8, true)
	multiplyRoundedVectorGo, multiplyRoundedVectorTGo = roundedSweepGo(4, false), roundedSweepGo(4, true)
)

func roundedSweepGo(width int, transposed bool) sweep {
	return func(c, a, b, _ []float32, cRow, aStride, bStep, depth, sixes, fours, ones, add int) {
		aRow, aStep := aStride, 1
		if transposed {
			aRow, aStep = 1, aStride
		}
		for i := range 6*sixes + 4*fours + ones {
			for j := range width {
				var sum int32
				for p := range depth {
					x, y := math.Float32bits(a[i*aRow+p*aStep]), math.Float32bits(b[p*bStep+j])
					sum += int32(int16(x))*int32(int16(y)) + int32(int16(x>>16))*int32(int16(y>>16))
				}
				product := float32(sum) * b[depth*bStep+j] * a[i*aRow+depth*aStep]
				if Mode(add) == Add {
					product += c[i*cRow+j]
				}
				c[i*cRow+j] = product
			}
		}
	}
}
