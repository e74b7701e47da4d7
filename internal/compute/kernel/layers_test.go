package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// weigh returns the loss whose gradient by output i is d[i].
func weigh(d []float64, output func(i int) float64) func() float64 {
	return func() (loss float64) {
		for i, weight := range d {
			loss += weight * output(i)
		}
		return loss
	}
}

func TestReLU(t *testing.T) {
	onEachLength(t, func(t *testing.T, _ int, draw func() []float32) {
		x, d := draw(), draw()
		x0, d0 := doubles(x), doubles(d)
		ReLU(x)
		ReLUBackward(d, x)
		expect(t, "y", x, 0, func(i int) float64 { return max(x0[i], 0) })
		expect(t, "dx", d, 0, func(i int) float64 { return d0[i] * max(math.Copysign(1, x0[i]), 0) })
	})
}

func TestRMSNorm(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		y, x, w, dx, dy := draw(), draw(), draw(), draw(), draw()
		x0, w0, dx0, dy0 := doubles(x), doubles(w), doubles(dx), doubles(dy)
		rms := func() float64 { return math.Sqrt(weigh(x0, func(i int) float64 { return x0[i] })()/float64(n) + 0.01) }
		loss := func() float64 { return weigh(dy0, func(i int) float64 { return w0[i] * x0[i] })() / rms() }
		kept := draw()
		RMSNorm(Dense(y, 1, n), Dense(x, 1, n), Dense(kept, 1, n), w, 0.01)
		RMSNormBackward(Dense(dx, 1, n), Dense(dy, 1, n), Dense(kept, 1, n), w, 0.01)
		expect(t, "y", y, 1e-6, func(i int) float64 { return w0[i] * x0[i] / rms() })
		expect(t, "dx", dx, 1e-5, func(i int) float64 { return dx0[i] + slope(x0, i, loss) })
		expect(t, "dw", dy, 1e-5, func(i int) float64 { return slope(w0, i, loss) })
	})
}

func TestSwiGLU(t *testing.T) {
	testGatedUnit(t, SwiGLU, SwiGLUBackward, func(x float64) float64 { return x / (1 + math.Exp(-x)) })
}

func TestGeGLU(t *testing.T) {
	testGatedUnit(t, GeGLU, GeGLUBackward, func(x float64) float64 {
		return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
	})
}

func testGatedUnit(t *testing.T, forward, backward func(h, gate, up []float32), activation func(float64) float64) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		h, gate, up, d := draw(), draw(), draw(), draw()
		gate[0], gate[n/2] = 200, -200
		gate0, up0, d0 := doubles(gate), doubles(up), doubles(d)
		output := func(i int) float64 { return activation(gate0[i]) * up0[i] }
		forward(h, gate, up)
		backward(d, gate, up)
		expect(t, "h", h, 1e-6, output)
		expect(t, "h again", d, 1e-6, output)
		expect(t, "dgate", gate, 1e-5, func(i int) float64 { return d0[i] * slope(gate0, i, func() float64 { return output(i) }) })
		expect(t, "dup", up, 1e-5, func(i int) float64 { return d0[i] * slope(up0, i, func() float64 { return output(i) }) })
	})
}

func TestRotate(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		x, cos, sin := slices.Concat(draw(), draw(), draw(), draw()), draw(), draw()
		x0, angles := doubles(x), doubles(draw())
		for i, angle := range angles {
			cos[i], sin[i] = float32(math.Cos(angle)), float32(math.Sin(angle))
		}
		Rotate(x, cos, sin, 1)
		expect(t, "turned", x, 1e-6, func(i int) float64 {
			s, c := math.Sincos(angles[i%n])
			if i/n%2 == 0 {
				return x0[i]*c - x0[i+n]*s
			}
			return x0[i]*c + x0[i-n]*s
		})
		Rotate(x, cos, sin, -1)
		expect(t, "turned back", x, 1e-6, func(i int) float64 { return x0[i] })
	})
}

func TestSoftmax(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		x := draw()
		for i := range x {
			x[i] = 2*x[i] - 50 // far below the zeros in a tail's idle lanes
		}
		x0 := doubles(x)
		raised := func(i int) float64 { return math.Exp(x0[i]) }
		total := weigh(slices.Repeat([]float64{1}, n), raised)()
		softmax(x)
		expect(t, "p", x, 5e-7, func(i int) float64 { return raised(i) / total })
	})
}

func TestSoftmaxIsAccurateForSmallShares(t *testing.T) {
	onEachSet(t, func(t *testing.T, _ *rand.Rand) {
		x := make([]float32, 3000)
		for i := range x {
			x[i] = -float32(i) / 100
		}
		x0 := doubles(x)
		_, sum := softmax(x)
		for i, p := range x {
			if ratio := float64(p) * float64(sum) / math.Exp(x0[i]); math.Abs(ratio-1) > 1e-6 {
				t.Fatalf("e^%v is off by a factor of %v", x0[i], ratio)
			}
		}
	})
}

func TestCrossEntropyAtTheExtremes(t *testing.T) {
	onEachSet(t, func(t *testing.T, _ *rand.Rand) {
		logits := []float32{1000, -1000, 0}
		if loss := CrossEntropy(logits, 1); loss != 2000 {
			t.Errorf("loss = %v, want 2000", loss)
		}
		expect(t, "gradient", logits, 1e-12, func(i int) float64 { return []float64{1, -1, 0}[i] })
		for at := range 20 {
			logits := make([]float32, 20)
			logits[at] = float32(math.NaN())
			if loss := CrossEntropy(logits, 3); !math.IsNaN(loss) {
				t.Errorf("NaN at %d: loss = %v", at, loss)
			}
		}
	})
}
