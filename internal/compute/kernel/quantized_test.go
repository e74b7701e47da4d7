package kernel

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// storedRow returns a row's bytes, at an odd address and before a fence that it checks.
func storedRow(t *testing.T, f Format, row []float32) []byte {
	t.Helper()
	size, after := f.RowBytes(len(row)), bytes.Repeat([]byte{0xA5}, 64)
	data := append(make([]byte, 1+size), after...)[1:]
	if f.Quantize(data, row); !bytes.Equal(data[size:], after) {
		t.Fatalf("format %d wrote past %d values", f, len(row))
	}
	return data[:size]
}

func TestQuantizedValuesAreWithinHalfAUnit(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		for f, limit := range map[Format]float64{Q8: math.MaxInt8, Q16: math.MaxInt16} {
			row, back := draw(), draw()
			for i := range row { // Each block has a size of its own, and the third is all zeros.
				row[i] *= []float32{1e20, 1e-20, 0, 1}[i/blockValues]
			}
			data := storedRow(t, f, row)
			f.Dequantize(back, data)
			for i, v := range row {
				block := row[i&-blockValues : min(i&-blockValues+blockValues, n)]
				unit := float64(max(slices.Max(block), -slices.Min(block))) / limit
				if apart := math.Abs(float64(back[i] - v)); !(apart <= 0.51*unit) {
					t.Fatalf("format %d: value %d of %d was %g and is %g, with a unit of %g", f, i, n, v, back[i], unit)
				}
			}

			restore := Use("go")
			want := storedRow(t, f, row)
			if restore(); !bytes.Equal(data, want) {
				t.Fatalf("format %d: %d values have other bytes than the twin gives", f, n)
			}
		}
	})
}

func TestQuantizingKeepsAFaultInSight(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for _, f := range []Format{Q8, Q16} {
			for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
				for at := range 70 {
					row := normals(rng, 70)
					row[at] = float32(bad)
					if f.Dequantize(row, storedRow(t, f, row)); !math.IsNaN(float64(row[at])) {
						t.Fatalf("format %d turns %v at %d into %v", f, bad, at, row[at])
					}
				}
			}
		}
	})
}

// A product reads quantized weights just as it would their dequantized values.
func TestProductsOfQuantizedWeights(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		team, rounder := NewTeam(1), NewRounder(Floats(RounderLen))
		for _, shape := range append(testShapes(rng), [3]int{33, 160, 291}, [3]int{32, 128, 192}) {
			for _, f := range []Format{Q8, Q16} {
				m, rows, cols := shape[0], shape[1], shape[2]
				values := Dense(normals(rng, rows*cols), rows, cols)
				var data []byte
				for i := range rows {
					row := storedRow(t, f, values.Row(i))
					f.Dequantize(values.Row(i), row)
					data = append(data, row...)
				}
				stored, plain := NewWeights(data, f, rows, cols), values.Weights()
				for _, pair := range [][2]Weights{
					{stored, plain}, {stored.T(), plain.T()}, {stored.Slice(rows/2, rows).T(), plain.Slice(rows/2, rows).T()},
				} {
					a := Dense(normals(rng, m*pair[0].Rows), m, pair[0].Rows)
					var products [2]Matrix
					for i, w := range pair {
						products[i] = Dense(make([]float32, m*w.Cols), m, w.Cols)
						team.Run(1, func(th *Thread) {
							th.MatMulWeights(products[i], a, &w, Set)
							th.MatMulRounded(rounder, products[i], a, &w, Add)
						})
					}
					expect(t, fmt.Sprint("format ", f, shape), products[0].Data, 1e-4, func(i int) float64 { return float64(products[1].Data[i]) })
				}
			}
		}
	})
}
