package llama

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/optrace"
)

func variants() map[string]Config {
	tied := awkward
	tied.Tied, tied.HeadDim, tied.KVHeads, tied.Layers = true, 16, 1, 2
	if testing.Short() { // emulators and the race detector
		tied.Width, tied.FeedForward, tied.Heads = 8, 9, 2
		return map[string]Config{"tied": tied}
	}
	every := awkward.with(gemma3)
	every.Variant.UnrotatedLayers = "001"
	return map[string]Config{
		"untied": awkward, "tied": tied, "lora": awkward.withLoRA(engine.BF16, Projections()...),
		"every variant": every, "every variant with lora": every.withLoRA(engine.BF16, Projections()...),
	}
}

// A step along a tensor's gradient must change the loss by the gradient's length.
func TestGradientMatchesFiniteDifferences(t *testing.T) {
	for name, c := range variants() {
		f := newFixture(c)
		e := f.engine(t, Options{Batch: 8})
		f.run(t, e, engine.Train)
		state := e.State()
		for i, span := range f.layout.Spans() {
			if f.layout[i].Role != engine.Trained {
				continue
			}
			weights, gradient := state.Weights[span.Start:span.End], state.Gradient[span.Start:span.End]
			length, step := math.Sqrt(kernel.SumSquares(gradient)), 0.002*math.Sqrt(kernel.SumSquares(weights))
			lossAt := func(distance float64) float64 {
				defer copy(state.Weights, f.weights)
				kernel.Axpy(weights, float32(distance/length), gradient)
				return f.run(t, e, engine.Evaluate).Loss
			}
			expectLoss(t, name+" "+f.layout[i].Name, (lossAt(step)-lossAt(-step))/(2*step), length, 0.01)
		}
	}
}

func TestResultDoesNotDependOnHowWorkIsDivided(t *testing.T) {
	for name, c := range variants() {
		f := newFixture(c)
		reference := f.engine(t, Options{Batch: 1})
		want := f.run(t, reference, engine.Train)
		if terms := int64(45 + 1 + 18 + 13 + 3); want.Terms != terms || want.Samples != 5 {
			t.Fatalf("%s: %+v, want 5 samples and %d terms", name, want, terms)
		}
		onEachKernel(t, func(t *testing.T) {
			for _, o := range []Options{
				{Threads: 1, Batch: 8},
				{Threads: 2, Batch: 4},                  // two lanes
				{Threads: 3, Batch: 1},                  // one lane of three
				{Threads: 4, Batch: 2},                  // two lanes of two
				{Threads: 2, Batch: 8, MemoryBudget: 1}, // recomputed, in small pieces
				{Threads: 1, Batch: 8, MemoryBudget: int64(len(f.frozen)) + c.Memory(Options{Batch: 8, MemoryBudget: 1}) + 150_000},
			} {
				what := fmt.Sprintf("%s on %d threads, batch %d, budget %d", name, o.Threads, o.Batch, o.MemoryBudget)
				e := f.engine(t, o)
				got := f.run(t, e, engine.Train)
				expectLoss(t, what, got.Loss, want.Loss, 1e-6)
				f.expectTensors(t, what, e.State().Gradient, reference.State().Gradient, 1e-4)

				gradient := slices.Clone(e.State().Gradient)
				if f.run(t, e, engine.Evaluate).Loss != got.Loss || !slices.Equal(gradient, e.State().Gradient) {
					t.Errorf("%s: evaluating found another loss, or changed the gradient", what)
				}
				if f.run(t, e, engine.Train).Loss != got.Loss || !slices.Equal(gradient, e.State().Gradient) {
					t.Errorf("%s: a second run differs", what)
				}
			}
		})
	}
}

func TestFinishedNamesEachGradientOnceItIsFinal(t *testing.T) {
	for name, c := range variants() {
		for _, threads := range []int{1, 2, 4} {
			f := newFixture(c)
			e := f.engine(t, Options{Threads: threads, Batch: 2})
			f.run(t, e, engine.Train)
			gradient, spans := e.State().Gradient, f.layout.Spans()
			want, got := slices.Clone(gradient), make([]float32, len(gradient))
			_, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{f.batch}, Finished: func(i int) {
				part := gradient[spans[i].Start:spans[i].End]
				copy(got[spans[i].Start:], part)
				clear(part)
			}})
			if err != nil || !slices.Equal(got, want) || kernel.SumSquares(gradient) != 0 {
				t.Errorf("%s on %d threads: gradients were missed, repeated or reported early (%v)", name, threads, err)
			}
		}
	}
}

func TestNewVersionRepacksWeights(t *testing.T) {
	f := newFixture(awkward)
	e, fresh := f.engine(t, Options{}), f.engine(t, Options{})
	run := func(e *Engine, kind engine.Kind, version uint64) {
		if _, err := e.Run(t.Context(), engine.Task{Kind: kind, Batches: []engine.Batch{f.batch}, Version: version}); err != nil {
			t.Fatal(err)
		}
	}
	run(e, engine.Train, 1)
	f.Init(e.State().Weights, 7)
	f.Init(fresh.State().Weights, 7)
	run(e, engine.Evaluate, 2) // packs only what the forward pass reads
	run(e, engine.Train, 2)
	run(fresh, engine.Train, 1)
	if !slices.Equal(e.State().Gradient, fresh.State().Gradient) {
		t.Error("the gradient came from stale weights")
	}
}

// countdown is a context that is cancelled after so many checks.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellingStopsBetweenPasses(t *testing.T) {
	f := newFixture(awkward)
	task := engine.Task{Batches: []engine.Batch{f.batch}}
	result, err := f.engine(t, Options{Threads: 2, Batch: 1}).Run(&countdown{t.Context(), 2}, task)
	if !errors.Is(err, context.Canceled) || result.Samples != 2 {
		t.Errorf("one lane: %d samples, %v; want 2 and cancellation", result.Samples, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	e := f.engine(t, Options{Threads: 3, Batch: 3})
	if result, err := e.Run(ctx, task); !errors.Is(err, context.Canceled) || result.Samples != 0 {
		t.Errorf("three lanes: %d samples, %v; want 0 and cancellation", result.Samples, err)
	}
	if result := f.run(t, e, engine.Train); result.Samples != 5 {
		t.Errorf("afterwards: %d samples, want 5", result.Samples)
	}
}

func TestSamplesWithNothingToScore(t *testing.T) {
	f := newFixture(awkward)
	e := f.engine(t, Options{Threads: 2, Batch: 4})
	f.run(t, e, engine.Train)
	f.batch = engine.Batch{{}, {Tokens: []int32{1}}, {Tokens: []int32{1, 2}, Scored: []bool{true, false}}}
	if r := f.run(t, e, engine.Train); r.Samples != 3 || r.Terms != 0 || r.Loss != 0 || kernel.SumSquares(e.State().Gradient) != 0 {
		t.Errorf("got %+v, or a gradient", r)
	}
}

func TestBadSamplesAreRefused(t *testing.T) {
	e := newFixture(awkward).engine(t, Options{})
	for want, s := range map[string]engine.Sample{
		"token 37":  {Tokens: []int32{0, 37}},
		"token -1":  {Tokens: []int32{-1, 0}},
		"47 tokens": {Tokens: make([]int32, 47)},
		"mask":      {Tokens: []int32{0, 1}, Scored: []bool{true}},
	} {
		if _, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{{s}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

func TestInferenceEvaluatesFrozenWeights(t *testing.T) {
	f := newFixture(awkward)
	want := f.run(t, f.engine(t, Options{}), engine.Evaluate)
	f.Inference, f.FrozenDType = true, engine.F32
	if _, err := New(f.Config, Options{}); err == nil {
		t.Error("an engine was made without its frozen weights")
	}
	e := f.engine(t, Options{Threads: 2, Batch: 4, Tensor: f.merged})
	expectLoss(t, "loss", f.run(t, e, engine.Evaluate).Loss, want.Loss, 1e-6)
	if _, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{f.batch}}); err == nil {
		t.Error("training was not refused")
	}
}

func TestWarmTasksDoNotAllocate(t *testing.T) {
	f := newFixture(variants()["tied"])
	for _, threads := range []int{1, 2} {
		e := f.engine(t, Options{Threads: threads, Batch: 4})
		task, ctx := engine.Task{Batches: []engine.Batch{f.batch}, Finished: func(int) {}}, t.Context()
		if n := testing.AllocsPerRun(5, func() { _, _ = e.Run(ctx, task) }); n != 0 {
			t.Errorf("%d threads: %v allocations", threads, n)
		}
	}
}

func TestMemoryPredictsTheHeap(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, c := range []Config{tiny, small, small.with(gemma3), small.withLoRA(engine.BF16, Projections()...)} {
		frozen := make([]byte, c.Layout().Len(engine.Frozen))
		roomy := c.Memory(Options{Threads: 2, Batch: 8})
		for _, budget := range []int64{0, int64(len(frozen)) + roomy*2/3} {
			before := heap()
			o := Options{Threads: 2, Batch: 8, MemoryBudget: budget, Rounded: true, Compact: budget > 0, Frozen: frozen}
			e, err := New(c, o)
			if err != nil {
				t.Fatal(err)
			}
			predicted := c.Memory(o)
			expectLoss(t, "memory", float64(predicted), float64(heap()-before), 0.1)
			if budget > 0 && predicted > roomy*2/3 {
				t.Errorf("%d bytes under a budget for %d", predicted, roomy*2/3)
			}
			runtime.KeepAlive(e)
		}
	}
}

func TestTraceCountsSixFLOPsPerWeightAndToken(t *testing.T) {
	for _, threads := range []int{1, 2} {
		c := byteModel(2, 16, 2, 24, 20)
		f, trace := newFixture(c), optrace.New()
		f.batch = fullBatch(c, 4)
		f.run(t, f.engine(t, Options{Threads: threads, Batch: 4, Trace: trace}), engine.Train)
		var flops int64
		for _, r := range trace.Records() {
			if r.Category == optrace.MatMul {
				flops += r.FLOPs
			}
		}
		if want := int64(6 * 4 * c.Context * (len(f.weights) - 5*c.Width)); flops != want {
			t.Errorf("%d threads: %d FLOPs in products, want %d", threads, flops, want)
		}
	}
}
