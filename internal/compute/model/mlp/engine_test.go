package mlp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
)

var awkward = Config{Inputs: 5, Hidden: []int{19, 6}, Classes: 3, Mean: []float32{0.5}, Std: []float32{1, 2, 0.5, 0.25, 3}}

func randomBatch(c Config, n int) engine.Batch {
	rng := rand.New(rand.NewPCG(1, 2))
	batch := make(engine.Batch, n)
	for i := range batch {
		batch[i].Label = rng.Int32N(int32(c.Classes))
		for range c.Inputs {
			batch[i].Features = append(batch[i].Features, float32(3*rng.NormFloat64()))
		}
	}
	return batch
}

func newEngine(t testing.TB, c Config, o Options) *Engine {
	t.Helper()
	e, err := New(c, o)
	if err != nil {
		t.Fatal(err)
	}
	c.Init(e.State().Weights, 1)
	return e
}

// plainLogits is the awkward model in float64, written the obvious way.
func plainLogits(weights []float64, s engine.Sample) []float64 {
	var x []float64
	for i, f := range s.Features {
		x = append(x, float64(f-awkward.Mean[0])/float64(awkward.Std[i]))
	}
	for layer, out := range awkward.widths()[1:] {
		y := slices.Clone(weights[out*len(x):][:out])
		for i := range y {
			for j, v := range x {
				y[i] += weights[i*len(x)+j] * v
			}
			if layer < len(awkward.Hidden) {
				y[i] = max(y[i], 0)
			}
		}
		x, weights = y, weights[out*len(x)+out:]
	}
	return x
}

func plainResult(weights []float64, batch engine.Batch) (loss float64, correct int64) {
	for _, s := range batch {
		logits, sum := plainLogits(weights, s), 0.0
		for _, v := range logits {
			sum += math.Exp(v)
		}
		loss += math.Log(sum) - logits[s.Label]
		if logits[s.Label] == slices.Max(logits) {
			correct++
		}
	}
	return loss, correct
}

func TestAgreesWithPlainArithmetic(t *testing.T) {
	const n = 2*passRows + 29 // several passes, also in each of two lanes
	batch := randomBatch(awkward, n)
	var weights, gradient []float64
	for _, w := range newEngine(t, awkward, Options{}).State().Weights {
		weights = append(weights, float64(w))
	}
	loss, correct := plainResult(weights, batch)
	for i, w := range weights {
		weights[i] = w + 1e-7
		nudged, _ := plainResult(weights, batch)
		weights[i], gradient = w, append(gradient, (nudged-loss)/1e-7)
	}

	for _, name := range kernel.Names() {
		for _, o := range []Options{{Batch: 64}, {Threads: 2, Batch: 8}, {Threads: 4, Batch: 1}} {
			t.Run(fmt.Sprint(name, o.Threads), func(t *testing.T) {
				defer kernel.Use(name)()
				expect := func(what string, got, want float64) {
					if !(math.Abs(got-want) <= 1e-5*(1+math.Abs(want))) {
						t.Fatalf("%s = %v, want %v", what, got, want)
					}
				}
				e := newEngine(t, awkward, o)
				for i, v := range e.Logits(batch) {
					expect("logit", float64(v), plainLogits(weights, batch[i/3])[i%3])
				}
				for i := range e.State().Gradient {
					e.State().Gradient[i] = 1e9 // what an earlier task left
				}
				got, finished := make([]float32, len(weights)), 0
				spans := awkward.Layout().Spans()
				r, err := e.Run(t.Context(), engine.Task{Version: 1, Batches: []engine.Batch{batch[:15], batch[15:]}, Finished: func(i int) {
					copy(got[spans[i].Start:], e.State().Gradient[spans[i].Start:spans[i].End])
					finished++
				}})
				if err != nil || r.Samples != n || r.Terms != n || r.Classified != n || r.Correct != correct || finished != 6 {
					t.Fatalf("got %+v, %v and %d tensors; want %d samples, %d correct and 6 tensors", r, err, finished, n, correct)
				}
				expect("loss", r.Loss, loss)
				for i, g := range got {
					expect(fmt.Sprint("gradient ", i), float64(g), gradient[i])
				}
			})
		}
	}
}

func TestATaskWithNoSamplesHasNoGradient(t *testing.T) {
	e := newEngine(t, awkward, Options{Threads: 2, Batch: 8})
	for _, n := range []int{8, 0} {
		if _, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{randomBatch(awkward, n)}}); err != nil {
			t.Fatal(err)
		}
		if norm := kernel.SumSquares(e.State().Gradient); (norm == 0) != (n == 0) {
			t.Errorf("%d samples have a gradient of squared norm %v", n, norm)
		}
	}
}

func TestTheBatchLimitsOnlyLargePasses(t *testing.T) {
	for hidden, want := range map[int]int{256: passRows, 1 << 17: 2} {
		c := Config{Inputs: 784, Hidden: []int{hidden, 128}, Classes: 10}
		if got := c.plan(2, 1).PassRows; got != want {
			t.Errorf("%d hidden units at batch 2: passes of %d rows, want %d", hidden, got, want)
		}
	}
}

func TestBadSamplesAreRefused(t *testing.T) {
	e, features := newEngine(t, awkward, Options{}), make([]float32, 5)
	for _, s := range []engine.Sample{{Features: features[1:]}, {Features: features, Label: 3}, {Features: features, Label: -1}} {
		if _, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{{s}}}); err == nil {
			t.Errorf("%+v was accepted", s)
		}
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	for _, c := range []Config{
		{Inputs: 0, Classes: 2},
		{Inputs: 1, Classes: 1},
		{Inputs: 1, Classes: 2, Hidden: []int{-1}},
		{Inputs: maxWidth, Classes: maxWidth},
		{Inputs: 3, Classes: 2, Mean: []float32{0, 0}},
		{Inputs: 1, Classes: 2, Mean: []float32{float32(math.NaN())}},
		{Inputs: 1, Classes: 2, Std: []float32{0}},
	} {
		if _, err := New(c, Options{}); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}

func BenchmarkStep(b *testing.B) {
	c := Config{Inputs: 784, Hidden: []int{256, 128}, Classes: 10}
	task := engine.Task{Batches: []engine.Batch{randomBatch(c, 512)}}
	for _, threads := range []int{1, 2} {
		b.Run(fmt.Sprint("mlp/threads=", threads), func(b *testing.B) {
			e := newEngine(b, c, Options{Threads: threads, Batch: 512})
			b.ReportAllocs()
			for b.Loop() {
				task.Version++
				if _, err := e.Run(b.Context(), task); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(512*float64(b.N)/b.Elapsed().Seconds(), "samples/s")
		})
	}
}

func TestBytesGiveWhatFeaturesDo(t *testing.T) {
	wide, compact := make(engine.Batch, 40), make(engine.Batch, 40)
	for i := range wide {
		wide[i].Label, compact[i].Label = int32(i%3), int32(i%3)
		for j := range awkward.Inputs {
			b := byte(37*i + 101*j)
			wide[i].Features, compact[i].Bytes = append(wide[i].Features, float32(b)), append(compact[i].Bytes, b)
		}
	}
	gradient := func(batch engine.Batch) []float32 {
		e := newEngine(t, awkward, Options{Threads: 2, Batch: 16})
		if _, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{batch}}); err != nil {
			t.Fatal(err)
		}
		return e.State().Gradient
	}
	if got, want := gradient(compact), gradient(wide); !slices.Equal(got, want) || slices.Max(want) == 0 {
		t.Errorf("the gradient is %v, and from features %v", got, want)
	}
}

func TestRegression(t *testing.T) {
	c := awkward
	c.Classes, c.Target = 1, &Target{Mean: 500, Std: 20}
	batch := randomBatch(c, passRows+9)
	for i := range batch {
		batch[i].Target = 480 + float32(i%50)
	}
	e := newEngine(t, c, Options{Threads: 2, Batch: 16})
	loss := func() (sum float64) {
		for i, estimate := range e.Logits(batch) {
			sum += math.Pow(float64(estimate-batch[i].Target)/20, 2)
		}
		return sum
	}
	want := loss()
	r, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{batch}})
	if err != nil || r.Classified != 0 || r.Terms != int64(len(batch)) || math.Abs(r.Loss-want) > 1e-4*want {
		t.Fatalf("got %+v, %v; want a loss of %v", r, err, want)
	}
	// The loss is a parabola in each of the last layer's weights, so a central difference is exact.
	state := e.State()
	gradient := slices.Clone(state.Gradient)
	for i := c.Layout().Spans()[4].Start; i < len(gradient); i++ {
		state.Weights[i] += 0.5
		above := loss()
		state.Weights[i]--
		below := loss()
		state.Weights[i] += 0.5
		if got := float64(gradient[i]); math.Abs(got-(above-below)) > 1e-3*(1+math.Abs(got)) {
			t.Errorf("weight %d has the gradient %v, want %v", i, got, above-below)
		}
	}
}
