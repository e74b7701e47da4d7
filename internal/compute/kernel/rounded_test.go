package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// onEachRoundedSet is onEachSet, again without VNNI where the CPU has it.
func onEachRoundedSet(t *testing.T, test func(t *testing.T, rng *rand.Rand)) {
	onEachSet(t, test)
	if restore, had := disableVNNI(); had {
		defer restore()
		t.Run("without VNNI", func(t *testing.T) { onEachSet(t, test) })
	}
}

func multiplyRoundedOn(threads int, c, a Matrix, b *Weights, mode Mode) {
	NewTeam(threads).Run(1, func(t *Thread) { t.MatMulRounded(dirtyRounder(), c, a, b, mode) })
}

func dirtyRounder() *Rounder { return NewRounder(slices.Repeat([]float32{fence}, RounderLen)) }

// expectRounded checks that multiply changes c as a×b should, and nothing else. An element
// may be off by tolerance times the norms of its row of a and its column of b.
func expectRounded(t *testing.T, what string, c, a, b Matrix, mode Mode, tolerance float64, multiply func()) {
	t.Helper()
	before := c
	before.Data = slices.Clone(c.Data)
	multiply()
	for at, got := range c.Data {
		i, j := at/c.RowStride, at%c.RowStride
		want, limit := float64(before.Data[at]), 0.0
		if i < c.Rows && j < c.Cols {
			var sum, row, column float64
			for p := range a.Cols {
				x, y := float64(a.at(i, p)), float64(b.at(p, j))
				sum, row, column = sum+x*y, row+x*x, column+y*y
			}
			want = float64(mode)*want + sum
			limit = tolerance*math.Sqrt(row*column) + 1e-6*math.Abs(want)
		}
		if !(math.Abs(float64(got)-want) <= limit) {
			t.Fatalf("%s of %dx%dx%d, mode %d, column strides %d and %d: (%d, %d) = %v, want %v within %v",
				what, c.Rows, c.Cols, a.Cols, mode, a.ColStride, b.ColStride, i, j, got, want, limit)
		}
	}
}

func TestMatMulRounded(t *testing.T) {
	onEachRoundedSet(t, func(t *testing.T, rng *rand.Rand) {
		shapes := [][3]int{{32, 32, 32}, {roundedRows + 3, 33, 34}, {35, 67, 2*maxHalf + 37}, {3, 112, 64}, {40, 7, 50}}
		for m := 32; m < 38; m++ {
			shapes = append(shapes, [3]int{m, 32 + rng.IntN(70), 32 + rng.IntN(40)})
		}
		for _, shape := range shapes {
			for variant := range 4 {
				m, n, k, mode := shape[0], shape[1], shape[2], Mode(rng.IntN(2))
				c, a, b := testMatrix(rng, m, n, false), testMatrix(rng, m, k, variant&1 != 0), testMatrix(rng, k, n, variant&2 != 0)
				w, format := b.Weights(), Format(rng.IntN(4))
				if format <= BF16 && variant&2 == 0 {
					w = store(b, format)
				} else if format <= BF16 {
					w = store(b.T(), format).T()
				}
				multiply := func() { multiplyRoundedOn(1+rng.IntN(3), c, a, &w, mode) }
				expectRounded(t, fmt.Sprint("format ", format), c, a, b, mode, 8e-5, multiply)
				w.Reserve(slices.Repeat([]float32{fence}, PackedLen(k, n)))
				w.PackRounded(dirtyRounder())
				expectRounded(t, fmt.Sprint("packed format ", format), c, a, b, mode, 8e-5, multiply)

				c = testMatrix(rng, m, n, false)
				expectProduct(t, "the exact product with weights packed for rounding", c, a, b, mode, func() {
					NewTeam(1).RunAlone(func(t *Thread) { t.MatMulWeights(c, a, &w, mode) })
				})
			}
		}
	})
}

// Equal rows give the largest sums, and lone values the largest integers. Each row and
// column has a scale of its own, which must not cost the others their precision.
func TestMatMulRoundedAtTheExtremes(t *testing.T) {
	onEachRoundedSet(t, func(t *testing.T, _ *rand.Rand) {
		const n, k = 40, 2 * maxHalf
		a := Dense(make([]float32, n*k), n, k)
		for i := range n {
			size := float32(math.Pow(-10, float64(i%23-11)))
			switch row := a.Row(i); i % 3 {
			case 0:
				copy(row, slices.Repeat([]float32{size}, k))
			case 1:
				row[i*6] = size
			}
		}
		columns := Dense(make([]float32, n*k), k, n)
		Copy(columns, a.T())
		for _, left := range []Matrix{a, columns.T()} {
			for _, right := range []Matrix{a.T(), columns} {
				c, w := Dense(make([]float32, n*n), n, n), right.Weights()
				expectRounded(t, "extremes", c, left, right, Set, 5e-4, func() { multiplyRoundedOn(1, c, left, &w, Set) })
			}
		}
	})
}

// Integers have no NaN, and a gradient that has diverged must not come out looking sound.
func TestMatMulRoundedKeepsNaN(t *testing.T) {
	onEachRoundedSet(t, func(t *testing.T, rng *rand.Rand) {
		const n = 33
		for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			for variant := range 4 {
				c, a, b := testMatrix(rng, n, n, false), testMatrix(rng, n, n, variant&1 != 0), testMatrix(rng, n, n, variant&2 != 0)
				a.Data[3*a.RowStride+20*a.ColStride], b.Data[2*b.RowStride+5*b.ColStride] = float32(bad), float32(bad)
				w := b.Weights()
				multiplyRoundedOn(1, c, a, &w, Set)
				for i := range n * n {
					v := float64(c.at(i/n, i%n))
					if spoilt := i/n == 3 || i%n == 5; spoilt != (math.IsNaN(v) || math.IsInf(v, 0)) {
						t.Fatalf("with %v in row 3 and column 5, (%d, %d) = %v", bad, i/n, i%n, v)
					}
				}
			}
		}
	})
}

func TestMatMulRoundedIsCloseAndDoesNotDependOnThreads(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	const m, n, k = 70, 150, 512
	a, b := Dense(normals(rng, m*k), m, k), Dense(normals(rng, k*n), k, n)
	w, exact, one, six := b.Weights(), Floats(m*n), Floats(m*n), Floats(m*n)
	NewTeam(1).RunAlone(func(t *Thread) { t.MatMul(Dense(exact, m, n), a, b, Set) })
	multiplyRoundedOn(1, Dense(one, m, n), a, &w, Set)
	multiplyRoundedOn(6, Dense(six, m, n), a, &w, Set)
	if !slices.Equal(one, six) {
		t.Error("one thread and six disagree")
	}
	Axpy(one, -1, exact)
	if relative := math.Sqrt(float64(dot(one, one) / dot(exact, exact))); relative < 1e-5 || relative > 2.2e-4 {
		t.Errorf("the relative error is %.2g, want about 2e-4", relative)
	}
}
