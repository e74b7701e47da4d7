package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestVectorArithmetic(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		x, y, z, out := draw(), draw(), draw(), draw()
		x64, y64, z64 := doubles(x), doubles(y), doubles(z)
		var product, squares float64
		for i := range n {
			product += x64[i] * y64[i]
			squares += x64[i] * x64[i]
		}
		rowDots(out, x, y, 1, n, n)
		expect(t, "rowDots", out[:1], 1e-5, func(int) float64 { return product })
		expect(t, "SumSquares", []float32{float32(SumSquares(x))}, 1e-6, func(int) float64 { return squares })
		Standardize(out, x, y, z)
		expect(t, "Standardize", out, 1e-6, func(i int) float64 { return (x64[i] - y64[i]) * z64[i] })
		Axpy(y, 0.5, x)
		expect(t, "Axpy", y, 1e-6, func(i int) float64 { return y64[i] + 0.5*x64[i] })
	})
}

func TestWidenBytes(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		got, src := draw(), make([]byte, n)
		for i := range src {
			src[i] = byte(255 - 7*i)
		}
		WidenBytes(got, src)
		expect(t, "WidenBytes", got, 0, func(i int) float64 { return float64(src[i]) })
	})
}

func TestSumSquaresIsFiniteExactlyIfItsInputIs(t *testing.T) {
	onEachSet(t, func(t *testing.T, _ *rand.Rand) {
		x := slices.Repeat([]float32{0x1p100}, 3001)
		if got := SumSquares(x); got != 3001*0x1p200 {
			t.Errorf("large values: got %v", got)
		}
		for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
			for _, at := range []int{0, 1500, 3000} {
				clear(x)
				x[at] = float32(bad)
				if got := SumSquares(x); got < math.Inf(1) {
					t.Errorf("%v at %d: got %v", bad, at, got)
				}
			}
		}
	})
}

var testStep = AdamStep{GradScale: 0.5, Beta1: 0.9, Beta2: 0.99, StepSize: 0.1, InvSqrtBias2: 2, Eps: 1e-3, Shrink: 0.98}

func TestAdamW(t *testing.T) {
	onEachLength(t, func(t *testing.T, _ int, draw func() []float32) {
		x, m, v, g := draw(), draw(), draw(), draw()
		for i := range v {
			v[i] *= v[i]
		}
		x0, m0, v0, g0 := doubles(x), doubles(m), doubles(v), doubles(g)
		mean := func(i int) float64 { return 0.9*m0[i] + 0.1*g0[i]/2 }
		square := func(i int) float64 { return 0.99*v0[i] + 0.01*g0[i]*g0[i]/4 }
		AdamW(x, m, v, g, testStep)
		expect(t, "m", m, 1e-6, mean)
		expect(t, "v", v, 1e-6, square)
		expect(t, "g", g, 0, func(int) float64 { return 0 })
		expect(t, "x", x, 1e-5, func(i int) float64 { return 0.98*x0[i] - 0.1*mean(i)/(2*math.Sqrt(square(i))+1e-3) })
	})
}

func TestAdamWDecaysToZeroWithoutSubnormals(t *testing.T) {
	onEachSet(t, func(t *testing.T, _ *rand.Rand) {
		x, m, v, g := []float32{1}, []float32{-1}, []float32{1}, []float32{0}
		for step := range 12000 {
			g[0] = 1e-25
			AdamW(x, m, v, g, testStep)
			for _, value := range []float32{x[0], m[0], v[0]} {
				if value != 0 && math.Abs(float64(value)) < 0x1p-126 {
					t.Fatalf("step %d: x, m, v = %v, %v, %v", step, x, m, v)
				}
			}
		}
		if m[0] != 0 || v[0] != 0 {
			t.Errorf("m, v = %v, %v, want zeros", m, v)
		}
	})
}

func TestNesterov(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		const floor = 0.25
		m, g := draw(), draw()
		m0, g0 := doubles(m), doubles(g)
		mean := func(i int) float64 {
			if v := 0.75*m0[i] + 0.25*g0[i]/2; math.Abs(v) >= floor {
				return v
			}
			return 0
		}
		largest := Nesterov(m, g, 0.5, 0.75, floor)
		expect(t, "m", m, 1e-6, mean)
		expect(t, "g", g, 1e-6, func(i int) float64 { return 0.75*mean(i) + 0.25*g0[i]/2 })
		if want := max(slices.Max(g), -slices.Min(g)); largest != want {
			t.Fatalf("largest of %d = %v, want %v", n, largest, want)
		}
	})
}

func TestRescale(t *testing.T) {
	onEachLength(t, func(t *testing.T, _ int, draw func() []float32) {
		x := draw()
		x0 := doubles(x)
		Rescale(x, -4, 0.5)
		expect(t, "x", x, 0, func(i int) float64 {
			if math.Abs(x0[i]) < 0.5 {
				return 0
			}
			return -4 * x0[i]
		})
	})
}
