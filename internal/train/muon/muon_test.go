package muon

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/compute/kernel"
)

var methods = map[string]Method{"rational": Rational, "newton-schulz": NewtonSchulz}

// onEachMethod runs a test with the settings of each method.
func onEachMethod(t *testing.T, test func(t *testing.T, s Settings, rng *rand.Rand)) {
	for name, method := range methods {
		t.Run(name, func(t *testing.T) {
			test(t, Settings{Rate: 0.02, GradScale: 0.5, Momentum: 0.8, WeightDecay: 0.1, Method: method}, rand.New(rand.NewPCG(1, 2)))
		})
	}
}

// onEachKernel runs work with every instruction set that the CPU has.
func onEachKernel(work func()) {
	for _, name := range kernel.Names() {
		func() {
			defer kernel.Use(name)()
			work()
		}()
	}
}

func normals(rng *rand.Rand, rows, cols int) []float32 {
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return values
}

// A source draws a gradient.
type source func(rng *rand.Rand, rows, cols int) []float32

func scaled(factor float32) source {
	return func(rng *rand.Rand, rows, cols int) []float32 {
		values := normals(rng, rows, cols)
		for i := range values {
			values[i] *= factor
		}
		return values
	}
}

// spectrum draws sums of outer products, the kth of them times size(k).
func spectrum(size func(k float64) float64) source {
	return func(rng *rand.Rand, rows, cols int) []float32 {
		n := min(rows, cols)
		left := newMatrix(rows, n, func(_, k int) float64 { return size(float64(k)) * rng.NormFloat64() })
		return left.times(widen(normals(rng, n, cols), n, cols)).narrow()
	}
}

// pattern draws normal values times size(i, j).
func pattern(size func(i, j float64) float64) source {
	return func(rng *rand.Rand, rows, cols int) []float32 {
		return newMatrix(rows, cols, func(i, j int) float64 { return size(float64(i), float64(j)) * rng.NormFloat64() }).narrow()
	}
}

var sources = map[string]source{
	"normal":      normals,
	"zero":        scaled(0),
	"1e-20":       scaled(1e-20),
	"1e15":        scaled(1e15),
	"1e30":        scaled(1e30),
	"rank one":    spectrum(func(k float64) float64 { return max(0, 1-k) }),
	"rank three":  spectrum(func(k float64) float64 { return max(0, 3-k) }),
	"power law":   spectrum(func(k float64) float64 { return math.Pow(1+k, -1.5) }),
	"geometric":   spectrum(func(k float64) float64 { return math.Pow(0.7, k) }),
	"dead rows":   pattern(func(i, _ float64) float64 { return math.Mod(i, 2) }),
	"fading rows": pattern(func(i, _ float64) float64 { return math.Pow(0.3, i) }),
	"banded":      pattern(func(i, j float64) float64 { return math.Pow(0.01, math.Abs(i-j)) }),
	"constant":    func(_ *rand.Rand, rows, cols int) []float32 { return slices.Repeat([]float32{0.3}, rows*cols) },
}

func newTensor(weights []float32, rows, cols int) Tensor {
	return Tensor{slices.Clone(weights), make([]float32, rows*cols), make([]float32, rows*cols), rows, cols}
}

func (t Tensor) step(m *Muon, gradient []float32, s Settings) {
	copy(t.Gradient, gradient)
	m.Step(t.Weights, t.Momentum, t.Gradient, t.Rows, t.Cols, s)
}

func isNonzero(v float32) bool { return v != 0 }

func TestStepsAgreeWithFloat64(t *testing.T) {
	const steps = 3
	tolerances := map[Method]float64{Rational: 1e-3, NewtonSchulz: 3e-3}
	shapes := [][2]int{{1, 1}, {1, 9}, {9, 1}, {2, 3}, {16, 16}, {17, 33}, {50, 35}, {64, 64}, {8, 700}}
	if !testing.Short() {
		shapes = append(shapes, [2]int{176, 64}, [2]int{131, 150})
	}
	onEachMethod(t, func(t *testing.T, s Settings, _ *rand.Rand) {
		m := New(1)
		for name, draw := range sources {
			var worst float64
			for _, shape := range shapes {
				rows, cols, rng := shape[0], shape[1], rand.New(rand.NewPCG(1, 2))
				first := scaled(0.02)(rng, rows, cols)
				start := widen(first, rows, cols)
				weights, momentum := start, mix(0, start, 0, start)
				var gradients [steps][]float32
				for i := range gradients {
					gradients[i] = draw(rng, rows, cols)
					weights, momentum = referenceStep(weights, momentum, widen(gradients[i], rows, cols), s)
				}
				onEachKernel(func() {
					tensor := newTensor(first, rows, cols)
					for _, gradient := range gradients {
						tensor.step(m, gradient, s)
					}
					what := fmt.Sprintf("%s, %dx%d, %s", name, rows, cols, kernel.Name())
					e := relativeError(mix(1, widen(tensor.Weights, rows, cols), -1, start), mix(1, weights, -1, start))
					if !(e <= tolerances[s.Method]) {
						t.Errorf("%s: the change of the weights is off by a relative %.2g", what, e)
					}
					worst = max(worst, e)
					if e := relativeError(widen(tensor.Momentum, rows, cols), momentum); !(e <= 1e-6) {
						t.Errorf("%s: the momentum is off by a relative %.2g", what, e)
					}
					if slices.ContainsFunc(tensor.Gradient, isNonzero) {
						t.Errorf("%s: the gradient is not zeroed", what)
					}
				})
			}
			t.Logf("%s: worst relative error %.1e", name, worst)
		}
	})
}

// direction returns the orthogonalised gradient that a first step takes.
func direction(m *Muon, gradient []float32, rows, cols int, method Method) []float32 {
	tensor := newTensor(make([]float32, rows*cols), rows, cols)
	tensor.step(m, gradient, Settings{Rate: -1 / (0.2 * math.Sqrt(float64(max(rows, cols)))), GradScale: 1, Method: method})
	return tensor.Weights
}

func TestSingularValuesEndInTheirBand(t *testing.T) {
	onEachMethod(t, func(t *testing.T, s Settings, _ *rand.Rand) {
		m, band := New(1), [2]float32{0.67, 1.22}
		for x := 0.0015; x < 1; x *= 1.01 {
			// A diagonal matrix shows its singular values, and this one has a norm of 1.
			got := direction(m, []float32{float32(x), 0, 0, float32(math.Sqrt(1 - x*x))}, 2, 2, s.Method)
			if !(min(got[0], got[3]) >= band[0] && max(got[0], got[3]) <= band[1]) {
				t.Fatalf("%v and its complement became %v and %v, want them within %v", x, got[0], got[3], band)
			}
		}
	})
}

// Sums over very long rows that are nearly alike round the worst.
func TestLongRowsOfLowRankStayBounded(t *testing.T) {
	const rows, cols = 3, 400_000
	onEachMethod(t, func(t *testing.T, s Settings, rng *rand.Rand) {
		m := New(1)
		for range 20 {
			var gradient []float32
			for _, v := range normals(rng, rows, 1) {
				gradient = append(gradient, slices.Repeat([]float32{v}, cols)...)
			}
			if norm := math.Sqrt(kernel.SumSquares(direction(m, gradient, rows, cols, s.Method))); !(norm > 0.6 && norm < 1.3) {
				t.Fatalf("a gradient of rank one became a direction of norm %v", norm)
			}
		}
	})
}

func TestRationalBearsANegativeEigenvalue(t *testing.T) {
	const side = 3 * leafRows
	for _, at := range []int{0, leafRows + 1, side - 1} {
		preconditioner := func(threads int) (diagonal []float32) {
			m := New(threads)
			w := &m.spaces[0]
			w.fit(side)
			w.gram.Row(at)[at] = -2 * fractions[0].shift
			m.team.Run(1, w.rational)
			for i := range side {
				diagonal = append(diagonal, w.preconditioner.Row(i)[i])
			}
			return diagonal
		}
		got := preconditioner(3)
		if !(slices.Min(got) > 200 && slices.Max(got) < 700) || !slices.Equal(got, preconditioner(1)) {
			t.Errorf("row %d: the diagonal is %v, want a few hundreds, and the same on one thread", at, got)
		}
	}
}

func TestResultsDoNotDependOnThreadsOrCall(t *testing.T) {
	shapes := [][2]int{{5, 3}, {minSharedAlone + 9, minSharedAlone + 30}, {0, 7}, {64, 64}, {300, minSharedAlone}, {33, 100}}
	if !testing.Short() {
		shapes = append(shapes, [2]int{minSharedAmongMany + 35, minSharedAmongMany + 21})
	}
	onEachMethod(t, func(t *testing.T, s Settings, _ *rand.Rand) {
		run := func(threads int, together bool) (state []float32) {
			m, rng := New(threads), rand.New(rand.NewPCG(1, 2))
			var tensors []Tensor
			for _, shape := range shapes {
				rows, cols := shape[0], shape[1]
				tensors = append(tensors, Tensor{normals(rng, rows, cols), normals(rng, rows, cols), normals(rng, rows, cols), rows, cols})
			}
			if together {
				m.StepAll(tensors, s)
			}
			for _, tensor := range tensors {
				if !together {
					tensor.step(m, tensor.Gradient, s)
				}
				state = slices.Concat(state, tensor.Weights, tensor.Momentum, tensor.Gradient)
			}
			return state
		}
		want := run(1, false)
		for _, threads := range []int{2, 7} {
			if !slices.Equal(run(threads, false), want) {
				t.Errorf("Step differs on %d threads", threads)
			}
			if !slices.Equal(run(threads, true), want) {
				t.Errorf("StepAll differs on %d threads", threads)
			}
		}
	})
}

// A value under this has a subnormal square.
const minSafeFactor = 0x1p-63

func TestFactorsStayFarFromSubnormals(t *testing.T) {
	const rows, cols = 96, 112
	onEachMethod(t, func(t *testing.T, s Settings, rng *rand.Rand) {
		for name, draw := range sources {
			m := New(1)
			newTensor(make([]float32, rows*cols), rows, cols).step(m, draw(rng, rows, cols), s)
			for _, v := range m.spaces[0].floats {
				if v != 0 && math.Abs(float64(v)) < minSafeFactor {
					t.Errorf("%s: the workspace holds %v", name, v)
					break
				}
			}
		}
	})
}

func TestStateDecaysToZeroWithoutSubnormals(t *testing.T) {
	onEachMethod(t, func(t *testing.T, s Settings, rng *rand.Rand) {
		s.WeightDecay = 10
		m, tensor := New(1), Tensor{normals(rng, 3, 5), normals(rng, 3, 5), make([]float32, 15), 3, 5}
		for step := range 1000 {
			tensor.step(m, nil, s)
			for _, v := range slices.Concat(tensor.Weights, tensor.Momentum) {
				if v != 0 && !(math.Abs(float64(v)) >= 0x1p-126) {
					t.Fatalf("step %d left %v", step, v)
				}
			}
		}
		if slices.ContainsFunc(slices.Concat(tensor.Weights, tensor.Momentum), isNonzero) {
			t.Errorf("weights, momentum = %v, %v, want zeros", tensor.Weights, tensor.Momentum)
		}
	})
}

func TestGradientThatIsNotFiniteShowsAndSpoilsNoOtherMatrix(t *testing.T) {
	const rows, cols = 37, 21
	onEachMethod(t, func(t *testing.T, s Settings, rng *rand.Rand) {
		onEachKernel(func() {
			for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
				m, gradient := New(1), make([]float32, rows*cols)
				gradient[100] = float32(bad)
				if kernel.SumSquares(direction(m, gradient, rows, cols, s.Method)) < math.Inf(1) {
					t.Errorf("%s: %v left finite weights", kernel.Name(), bad)
				}
				good := normals(rng, 19, 30)
				if !slices.Equal(direction(m, good, 19, 30, s.Method), direction(New(1), good, 19, 30, s.Method)) {
					t.Errorf("%s: %v changed the next matrix's step", kernel.Name(), bad)
				}
			}
		})
	})
}

func TestMemoryCoversWhatIsHeld(t *testing.T) {
	const rows, cols = 70, 200
	for _, threads := range []int{1, 3} {
		m, tensors := New(threads), make([]Tensor, 12)
		for i := range tensors {
			tensors[i] = newTensor(make([]float32, (rows-i)*cols), rows-i, cols)
		}
		m.StepAll(tensors, Settings{})
		held := int64(threads * kernel.ThreadBytes)
		for _, space := range m.spaces {
			held += 4 * int64(len(space.floats))
		}
		if predicted := Memory(threads, rows, cols); held > predicted || threads == 1 && held != predicted {
			t.Errorf("%d threads hold %d bytes, and Memory says %d", threads, held, predicted)
		}
	}
}

func TestStepRefusesSlicesOfAnotherShape(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	New(1).Step(make([]float32, 6), make([]float32, 7), make([]float32, 6), 2, 3, Settings{})
}
