package optim

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/swarm/swarm/engine"
)

func TestRate(t *testing.T) {
	for step, want := range map[int64]float64{1: 0.02, 25: 0.49931, 50: 0.99446, 500: 0.55, 1000: 0.1, 2000: 0.1} {
		if got := Rate(1, float64(step)/1000); math.Abs(got-want) > 1e-5 {
			t.Errorf("step %d has rate %v, want %v", step, got, want)
		}
	}
}

// The references are the textbook formulas, in float64.
func TestUpdatesFollowTheirFormulas(t *testing.T) {
	for _, kind := range []Kind{AdamW, SGD} {
		const n, rate, scale = 37, 0.01, 0.5
		rng, state := rand.New(rand.NewPCG(1, 1)), New(kind, engine.Layout{{Shape: []int{1, n}, DType: engine.F32, Role: engine.Trained}})
		weights, gradient := make([]float32, n), make([]float32, n)
		var x, m, v [n]float64
		for i := range n {
			weights[i], x[i] = float32(i), float64(i)
		}
		for step := 1.0; step <= 20; step++ {
			for i := range n {
				gradient[i] = float32(rng.NormFloat64())
				g := scale * float64(gradient[i])
				if kind == SGD {
					m[i] = 0.9*m[i] + g
					x[i] -= rate * m[i]
					continue
				}
				m[i], v[i] = 0.9*m[i]+0.1*g, 0.99*v[i]+0.01*g*g
				x[i] -= rate * (0.1*x[i] + m[i]/(1-math.Pow(0.9, step))/(math.Sqrt(v[i]/(1-math.Pow(0.99, step)))+1e-8))
			}
			s := Step{Rate: rate, Scale: scale, Weights: weights, Gradient: gradient}
			state.Apply(s, 0, 0, 20)
			state.Apply(s, 0, 20, n)
		}
		for i := range n {
			if math.Abs(float64(weights[i])-x[i]) > 1e-4 || gradient[i] != 0 {
				t.Fatalf("%s: weight %d is %v, want %v; its gradient is left at %v", kind, i, weights[i], x[i], gradient[i])
			}
		}
	}
}
