package kernel

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/x448/float16"
)

// testMatrix returns small integers, whose products and sums are exact in every
// format, with fences between the rows.
func testMatrix(rng *rand.Rand, rows, cols int, transposed bool) Matrix {
	if transposed {
		return testMatrix(rng, cols, rows, false).T()
	}
	stride := []int{cols, cols + 1, Stride(cols)}[rng.IntN(3)]
	m := Matrix{slices.Repeat([]float32{fence}, rows*stride+MaxLanes), rows, cols, stride, 1}
	for i := range rows {
		for j := range cols {
			m.Row(i)[j] = float32(rng.IntN(15) - 7)
		}
	}
	return m
}

func (m Matrix) at(i, j int) float32 { return m.Data[i*m.RowStride+j*m.ColStride] }

// expectProduct checks that multiply changes c as a×b should, and nothing else.
func expectProduct(t *testing.T, what string, c, a, b Matrix, mode Mode, multiply func()) {
	t.Helper()
	want := slices.Clone(c.Data)
	for i := range c.Rows {
		for j := range c.Cols {
			sum := float32(mode) * c.at(i, j)
			for p := range a.Cols {
				sum += a.at(i, p) * b.at(p, j)
			}
			want[i*c.RowStride+j] = sum
		}
	}
	if multiply(); !slices.Equal(c.Data, want) {
		t.Fatalf("%s is wrong for %dx%dx%d, mode %d, column strides %d and %d", what, c.Rows, c.Cols, a.Cols, mode, a.ColStride, b.ColStride)
	}
}

// testShapes covers every tile, edge and block boundary, as m, n, k.
func testShapes(rng *rand.Rand) [][3]int {
	shapes := [][3]int{{1, 1, 1}, {1, 131, 70}, {maxRows + 5, 18, 3}, {7, 70, 2*maxDepth + 3}, {2, 256, 32}, {9, 112, 48}}
	for m := 1; m <= 16; m++ {
		shapes = append(shapes, [3]int{m, 1 + rng.IntN(130), 1 + rng.IntN(40)})
	}
	return shapes
}

func TestMatMul(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for _, shape := range testShapes(rng) {
			for variant := range 8 {
				m, n, k, mode := shape[0], shape[1], shape[2], Mode(variant&1)
				c, a, b := testMatrix(rng, m, n, false), testMatrix(rng, m, k, variant&2 != 0), testMatrix(rng, k, n, variant&4 != 0)
				team := NewTeam(1 + rng.IntN(4))
				expectProduct(t, "MatMul", c, a, b, mode, func() { team.Run(1, func(th *Thread) { th.MatMul(c, a, b, mode) }) })
			}
		}
	})
}

// store returns m in a format, at an odd address.
func store(m Matrix, format Format) Weights {
	data := []byte{0}
	for i := range m.Rows {
		for j := range m.Cols {
			switch v := m.at(i, j); format {
			case F32:
				data = binary.LittleEndian.AppendUint32(data, math.Float32bits(v))
			case F16:
				data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(v).Bits())
			case BF16:
				data = binary.LittleEndian.AppendUint16(data, uint16(math.Float32bits(v)>>16))
			}
		}
	}
	return NewWeights(data[1:], format, m.Rows, m.Cols)
}

func TestMatMulWeights(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		team := NewTeam(2)
		for _, shape := range testShapes(rng) {
			for _, format := range []Format{F32, F16, BF16} {
				m, n, k, mode := shape[0], shape[1], shape[2], Mode(rng.IntN(2))
				c, a, b := testMatrix(rng, m, n, false), testMatrix(rng, m, k, false), testMatrix(rng, k, n, false)
				for _, w := range []Weights{store(b, format), store(b.T(), format).T()} {
					multiply := func() { team.Run(1, func(th *Thread) { th.MatMulWeights(c, a, &w, mode) }) }
					expectProduct(t, fmt.Sprint("format ", format), c, a, b, mode, multiply)
					w.Reserve(slices.Repeat([]float32{fence}, PackedLen(k, n)))
					w.Pack()
					expectProduct(t, fmt.Sprint("packed format ", format), c, a, b, mode, multiply)

					row := make([]float32, n)
					if w.ReadRow(row, k-1); !slices.Equal(row, b.Row(k-1)) {
						t.Fatalf("format %d: last row = %v, want %v", format, row, b.Row(k-1))
					}
				}
			}
		}
	})
}

func TestMatMulDoesNotDependOnThreads(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	const m, n, k = 37, 150, 300
	a, b := Dense(normals(rng, m*k), m, k), Dense(normals(rng, k*n), k, n)
	product := func(threads int) []float32 {
		c := Dense(make([]float32, m*n), m, n)
		NewTeam(threads).Run(1, func(th *Thread) { th.MatMul(c, a, b, Set) })
		return c.Data
	}
	if !slices.Equal(product(1), product(6)) {
		t.Error("one thread and six disagree")
	}
}

func TestMatMulRefusesAViewPastItsData(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	square := Dense(make([]float32, 256), 16, 16)
	NewTeam(1).Run(1, func(th *Thread) { th.MatMul(square, square.Block(1, 0, 16, 16), square, Set) })
}

// BenchmarkMatMul times the three products of a linear layer with m rows, k
// inputs and n outputs, each named by its own transposes and m, n, k. Nothing is
// packed beforehand.
func BenchmarkMatMul(b *testing.B) {
	layers := [][3]int{
		{256, 128, 128}, {256, 352, 128}, {256, 128, 352}, {2048, 352, 128}, // llama-small
		{256, 384, 384}, {256, 1024, 384}, {256, 384, 1024}, // llama-medium
		{512, 256, 784}, {512, 128, 256}, // mlp
	}
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(rows, cols int) Matrix {
		m := Dense(Floats(rows*cols), rows, cols)
		copy(m.Data, normals(rng, rows*cols))
		return m
	}
	for _, l := range layers {
		x, w, y := random(l[0], l[2]), random(l[1], l[2]), random(l[0], l[1])
		benchmarkProduct(b, "NT", random(l[0], l[1]), x, w.T())
		benchmarkProduct(b, "NN", random(l[0], l[2]), y, w)
		benchmarkProduct(b, "TN", random(l[1], l[2]), y.T(), x)
	}
}

func benchmarkProduct(b *testing.B, transposes string, c, left, right Matrix) {
	b.Run(fmt.Sprintf("%s/%dx%dx%d", transposes, c.Rows, c.Cols, left.Cols), func(b *testing.B) {
		NewTeam(1).Run(1, func(t *Thread) {
			for b.Loop() {
				t.MatMul(c, left, right, Set)
			}
		})
		b.ReportMetric(2e-9*float64(c.Rows*c.Cols)*float64(left.Cols)*float64(b.N)/b.Elapsed().Seconds(), "GFLOP/s")
	})
}

func BenchmarkPeak(b *testing.B) {
	var flops int
	for b.Loop() {
		flops = 1000 * spin(1000)
	}
	b.ReportMetric(1e-9*float64(flops)*float64(b.N)/b.Elapsed().Seconds(), "GFLOP/s")
}
