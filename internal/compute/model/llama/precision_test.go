package llama

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
)

// wide has sides long enough for products to be rounded, and a head of several chunks.
var wide = Config{
	Vocab: 2*chunkTokens + 37, Width: 72, FeedForward: 99, Layers: 3, Heads: 4, KVHeads: 2, HeadDim: 18, Context: 45,
	NormEps: 1e-5, RopeTheta: 100, QKVBias: true,
}

func skipUnderEmulation(t *testing.T) {
	if testing.Short() {
		t.Skip("the kernels have their own tests, and this one is slow under an emulator")
	}
}

func TestLessPrecisionStaysNearFloat32(t *testing.T) {
	skipUnderEmulation(t)
	lora := wide.withLoRA(engine.BF16, Projections()...)
	for name, c := range map[string]struct {
		config         Config
		options        Options
		loss, gradient float64 // tolerances
	}{
		"rounded":                {wide, Options{Rounded: true}, 1e-4, 3e-3},
		"rounded LoRA":           {lora, Options{Rounded: true}, 1e-4, 3e-3},
		"compact":                {lora, Options{Compact: true}, 1e-6, 2e-2},
		"compact and recomputed": {wide, Options{Compact: true, MemoryBudget: 1}, 1e-6, 1e-3},
		"compact variant":        {lora.with(gemma3), Options{Compact: true}, 1e-6, 2e-2},
		"quantized":              {lora, Options{Quantized: true}, 1e-6, 1e-4},
		"all at once":            {lora, Options{Rounded: true, Compact: true, Quantized: true}, 1e-4, 2e-2},
	} {
		f := newFixture(c.config)
		exact := f.engine(t, Options{Batch: 4})
		if c.options.Quantized {
			exact = f.dequantized().engine(t, Options{Batch: 4})
		}
		want := f.run(t, exact, engine.Train)
		onEachKernel(t, func(t *testing.T) {
			for _, threads := range []int{1, 3} {
				o, what := c.options, fmt.Sprintf("%s on %d threads", name, threads)
				o.Threads, o.Batch = threads, 2
				e := f.engine(t, o)
				expectLoss(t, what, f.run(t, e, engine.Train).Loss, want.Loss, c.loss)
				f.expectTensors(t, what, e.State().Gradient, exact.State().Gradient, c.gradient)
				expectLoss(t, what+", evaluating", f.run(t, e, engine.Evaluate).Loss, want.Loss, 1e-6)
			}
		})
	}
}

func TestSomeLayersRecomputedAndTheRestStashed(t *testing.T) {
	skipUnderEmulation(t)
	c := wide.withLoRA(engine.BF16, Projections()...)
	c.Layers = 5
	f := newFixture(c)
	exact, o := f.engine(t, Options{Batch: 1}), Options{Batch: 1, Compact: true}
	f.run(t, exact, engine.Train)
	for recomputed := range c.Layers {
		if p := c.plan(f.layout, o); p.recomputed != recomputed || !p.stashes {
			t.Fatalf("a budget of %d gives %+v, want %d layers recomputed", o.MemoryBudget, p, recomputed)
		}
		e := f.engine(t, o)
		f.run(t, e, engine.Train)
		f.expectTensors(t, fmt.Sprint(recomputed, " recomputed"), e.State().Gradient, exact.State().Gradient, 2e-2)
		o.MemoryBudget = int64(len(f.frozen)) + c.Memory(o) - 1
	}
}

// An adapter whose B is zero leaves the model as it is, and B's gradient is then the
// scale times the weight's gradient times Aᵀ. A trained head never works in chunks.
func TestHeadInChunksAgreesWithWholeRows(t *testing.T) {
	skipUnderEmulation(t)
	for _, sharpness := range []float32{1, 40} { // At 40, most chunks have no share of the softmax.
		lora, full := newFixture(wide.withLoRA(engine.F32, "down_proj")), newFixture(wide)
		for name, values := range lora.values {
			for i := range values {
				if name == finalNormName {
					values[i] *= sharpness
				} else if strings.HasSuffix(name, loraBSuffix) {
					values[i] = 0
				}
			}
		}
		lora.load(lora.values)
		full.load(lora.values)
		full.batch = lora.batch

		whole, chunked := full.engine(t, Options{Batch: 2}), lora.engine(t, Options{Threads: 3, Batch: 1})
		want := full.run(t, whole, engine.Train)
		expectLoss(t, "loss", lora.run(t, chunked, engine.Train).Loss, want.Loss, 1e-6)

		path, rank := wide.modules()[6].path(0), lora.LoRA.Rank
		dw, a := full.gradient(whole, path+weightSuffix), lora.values[path+loraASuffix]
		db := make([]float32, wide.Width*rank)
		for i := range db {
			for j := range wide.FeedForward {
				db[i] += float32(lora.LoRA.Alpha) / float32(rank) * dw[i/rank*wide.FeedForward+j] * a[i%rank*wide.FeedForward+j]
			}
		}
		expectClose(t, "B's gradient", lora.gradient(chunked, path+loraBSuffix), db, 1e-4)
	}
}

// dequantized returns the model that f's quantized base amounts to, in float32.
func (f *fixture) dequantized() *fixture {
	values := maps.Clone(f.values)
	for _, t := range f.layout {
		if t.Role == engine.Frozen && len(t.Shape) == 2 {
			values[t.Name] = slices.Clone(values[t.Name])
			stored := make([]byte, kernel.Q8.RowBytes(t.Shape[1]))
			for row := range slices.Chunk(values[t.Name], t.Shape[1]) {
				kernel.Q8.Quantize(stored, row)
				kernel.Q8.Dequantize(row, stored)
			}
		}
	}
	g := newFixture(f.withLoRA(engine.F32, f.LoRA.Targets...))
	g.load(values)
	return g
}

// load gives the fixture's tensors other values.
func (f *fixture) load(values map[string][]float32) {
	for i, span := range f.layout.Spans() {
		if t := f.layout[i]; t.Role == engine.Trained {
			copy(f.weights[span.Start:], values[t.Name])
		} else {
			copy(f.frozen[span.Start:], encode(values[t.Name], t.DType))
		}
	}
}

func (f *fixture) gradient(e *Engine, name string) []float32 {
	span := f.layout.Spans()[slices.IndexFunc(f.layout, func(t engine.Tensor) bool { return t.Name == name })]
	return e.State().Gradient[span.Start:span.End]
}
