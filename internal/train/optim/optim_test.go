package optim

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
)

func TestRate(t *testing.T) {
	for step, want := range map[int64]float64{1: 0.02, 25: 0.49931, 50: 0.99446, 500: 0.55, 1000: 0.1, 2000: 0.1} {
		if got := AdamW.Rate(1, float64(step)/1000, 0); math.Abs(got-want) > 1e-5 {
			t.Errorf("step %d has rate %v, want %v", step, got, want)
		}
	}
}

// The references are the textbook formulas, in float64.
func TestUpdatesFollowTheirFormulas(t *testing.T) {
	for _, kind := range []Kind{AdamW, SGD} {
		const n, rate, scale = 37, 0.01, 0.5
		rng, state := rand.New(rand.NewPCG(1, 1)), New(kind, engine.Layout{{Shape: []int{1, n}, DType: engine.F32, Role: engine.Trained}}, 1)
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

func matrices(names ...string) (layout engine.Layout) {
	for _, name := range names {
		shape := []int{6, 4}
		if strings.Contains(name, "norm") {
			shape = shape[:1]
		}
		layout = append(layout, engine.Tensor{Name: name, Shape: shape, DType: engine.F32, Role: engine.Trained})
	}
	return layout
}

func TestMuonTakesOnlyHiddenMatrices(t *testing.T) {
	tied := matrices("model.embed_tokens.weight", "q_proj.weight", "down_proj.weight", "norm.weight")
	tied[0].Ties = []string{"lm_head.weight"}
	for _, c := range []struct {
		layout engine.Layout
		want   []bool
	}{
		{tied, []bool{false, true, true, false}},
		{matrices("transformer.wte.weight", "h.0.mlp.weight", "lm_head.weight"), []bool{false, true, false}},
		{matrices("0.weight", "2.weight", "4.weight", "norm"), []bool{true, true, false, false}},
	} {
		if got := hiddenMatrices(c.layout); !slices.Equal(got, c.want) {
			t.Errorf("%v: %v, want %v", c.layout, got, c.want)
		}
	}
}

func TestEveryOptimizerGivesTheSameInPartsAndWhole(t *testing.T) {
	layout := matrices("embed", "hidden", "norm", "untouched", "out")
	for _, name := range Names() {
		var results [2][]float32
		for way := range results {
			rng, o, n := rand.New(rand.NewPCG(1, 1)), New(Kind(name), layout, 1+way), layout.Len(engine.Trained)
			step := Step{Rate: 0.1, Scale: 1, Weights: make([]float32, n), Gradient: make([]float32, n)}
			for range 3 {
				for i := range step.Gradient {
					step.Gradient[i] = float32(rng.NormFloat64())
				}
				for i, span := range layout.Spans() {
					if way == 0 && i != 3 {
						o.Apply(step, i, span.Start, span.Start+5)
						o.Apply(step, i, span.Start+5, span.End)
					}
				}
				if way == 1 {
					o.ApplyAll(step, []int{3})
				}
			}
			results[way] = step.Weights
		}
		for i, w := range results[0] {
			if untouched := i >= 54 && i < 78; math.Abs(float64(w-results[1][i])) > 1e-6 || (w == 0) != untouched {
				t.Fatalf("%s: weight %d is %v in parts, and %v whole", name, i, w, results[1][i])
			}
		}
	}
}

func TestAverageGivesMuonsVectorsHalfTheMomentum(t *testing.T) {
	step := Step{Scale: 1, Weights: make([]float32, 1), Gradient: []float32{1}}
	New(Muon, engine.Layout{{Name: "norm", Shape: []int{1}, DType: engine.F32, Role: engine.Trained}}, 1).Average(step, 0.5, 0, 0, 1)
	if step.Weights[0] != -1.25 {
		t.Errorf("the weight is %v, want -1.25", step.Weights[0])
	}
}

func TestAverageIsNesterovsStep(t *testing.T) {
	o := New(SGD, matrices("norm"), 1)
	step := Step{Scale: 0.5, Weights: make([]float32, 6), Gradient: make([]float32, 6)}
	for _, want := range []float32{-1.5, -3.25} { // 1 + 0.5, and then 1 + 0.5 x 1.5
		step.Gradient[0] = 2
		if o.Average(step, 0.5, 0, 0, 6); step.Weights[0] != want || step.Gradient[0] != 0 {
			t.Errorf("the weight is %v, want %v", step.Weights[0], want)
		}
	}
}

func TestMuonMovesAConvolutionsBiasSlowly(t *testing.T) {
	var layout engine.Layout
	for _, shape := range [][]int{{1, 1, 1, 1}, {1}, {1, 1}, {1}} {
		layout = append(layout, engine.Tensor{Shape: shape, DType: engine.F32, Role: engine.Trained})
	}
	step := Step{Rate: 0.01, Scale: 1, Weights: make([]float32, 4), Gradient: []float32{1, 1, 1, 1}}
	New(Muon, layout, 1).ApplyAll(step, nil)
	if ratio := step.Weights[3] / step.Weights[1]; !(9.9 < ratio && ratio < 10.1) {
		t.Errorf("a linear layer's bias moves %v times as far, want 10", ratio)
	}
}
