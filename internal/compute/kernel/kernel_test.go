package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// onEachSet runs a test with every implementation that the CPU has.
func onEachSet(t *testing.T, test func(t *testing.T, rng *rand.Rand)) {
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			defer Use(name)()
			test(t, rand.New(rand.NewPCG(1, 2)))
		})
	}
}

// onEachLength is onEachSet for lengths that end at every lane of a vector.
func onEachLength(t *testing.T, test func(t *testing.T, n int, draw func() []float32)) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for n := 1; n <= 200; n += 1 + n/34*40 {
			var drawn [][]float32
			test(t, n, func() []float32 {
				drawn = append(drawn, append(normals(rng, n), slices.Repeat([]float32{fence}, MaxLanes)...))
				return drawn[len(drawn)-1][:n]
			})
			for _, s := range drawn {
				if slices.ContainsFunc(s[n:], func(v float32) bool { return v != fence }) {
					t.Fatalf("length %d: wrote past the end: %v", n, s[n:])
				}
			}
		}
	})
}

// fence surrounds test data: it shows when overwritten, and spoils any sum that reads it.
const fence = 1e30

func normals(rng *rand.Rand, n int) []float32 {
	s := make([]float32, n)
	for i := range s {
		s[i] = float32(rng.NormFloat64())
	}
	return s
}

func doubles(s []float32) []float64 {
	d := make([]float64, len(s))
	for i, v := range s {
		d[i] = float64(v)
	}
	return d
}

// expect compares each value with want's, to within tolerance*(1+|want|).
func expect(t *testing.T, what string, got []float32, tolerance float64, want func(i int) float64) {
	t.Helper()
	for i, v := range got {
		if w := want(i); !(math.Abs(float64(v)-w) <= tolerance*(1+math.Abs(w))) {
			t.Fatalf("%s[%d of %d] = %v, want %v", what, i, len(got), v, w)
		}
	}
}

// slope returns the derivative of f by x[i], by central differences.
func slope(x []float64, i int, f func() float64) float64 {
	const h = 1e-6
	old := x[i]
	defer func() { x[i] = old }()
	x[i] = old + h
	high := f()
	x[i] = old - h
	return (high - f()) / (2 * h)
}

func TestUseSwitchesAndRestores(t *testing.T) {
	restore := Use("go")
	if Name() != "go" {
		t.Errorf("using %s, want go", Name())
	}
	if restore(); Name() != Names()[0] {
		t.Errorf("using %s, want the first of %v", Name(), Names())
	}
}

func TestPeakFLOPSIsARate(t *testing.T) {
	onEachSet(t, func(t *testing.T, _ *rand.Rand) {
		if peak := PeakFLOPS(2, time.Millisecond); !(peak > 0) || math.IsInf(peak, 0) {
			t.Errorf("peak = %v", peak)
		}
	})
}
