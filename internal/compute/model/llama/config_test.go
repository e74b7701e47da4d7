package llama

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
)

func TestOnlyAWindowThatHidesNothingTrainsAsLlama(t *testing.T) {
	for v, want := range map[Variant]bool{
		{}: true,
		{SlidingLayers: "111", SlidingWindow: awkward.Context}:     true,
		{SlidingLayers: "111", SlidingWindow: awkward.Context - 1}: false,
		{UnrotatedLayers: "01"}:                                    false,
		{RopeStretch: 2}:                                           false,
	} {
		plain, f := newFixture(awkward), newFixture(awkward.with(v))
		same := f.run(t, f.engine(t, Options{}), engine.Evaluate).Loss == plain.run(t, plain.engine(t, Options{}), engine.Evaluate).Loss
		if f.TrainsAsLlama() != want || same != want {
			t.Errorf("%+v: TrainsAsLlama is %v, and the same loss %v; want %v", v, f.TrainsAsLlama(), same, want)
		}
	}
}

func TestValidateNamesTheFault(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"vocabulary size is 0": func(c *Config) { c.Vocab = 0 },
		"layers is 257":        func(c *Config) { c.Layers = 257 },
		"multiple":             func(c *Config) { c.KVHeads = 3 },
		"even":                 func(c *Config) { c.HeadDim = 7 },
		"epsilon":              func(c *Config) { c.NormEps = math.NaN() },
		"theta":                func(c *Config) { c.RopeTheta = math.Inf(1) },
		"rotary scaling":       func(c *Config) { c.RopeScaling = &RopeScaling{8, 4, 4, 8192} },
		"I8":                   func(c *Config) { *c = c.withLoRA(engine.I8, "q_proj") },
		"no targets":           func(c *Config) { *c = c.withLoRA(engine.F16) },
		"lm_head":              func(c *Config) { *c = c.withLoRA(engine.F16, "lm_head") },
		"limit":                func(c *Config) { c.Width, c.FeedForward, c.Layers = maxWidth, maxFeedForward, maxLayers },
	} {
		c := awkward
		spoil(&c)
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

func TestLayoutHasThePublishedParameterCounts(t *testing.T) {
	for i, want := range []int64{134_515_008, 1_100_048_384} {
		var got int64
		for _, tensor := range published[i].config.Layout() {
			got += int64(tensor.Len())
		}
		if got != want {
			t.Errorf("%s has %d parameters, want %d", published[i].name, got, want)
		}
	}
}

func TestInit(t *testing.T) {
	for _, c := range []Config{tiny, awkward, tiny.withLoRA(engine.BF16, "q_proj")} {
		layout := c.Layout()
		weights := slices.Repeat([]float32{9}, layout.Len(engine.Trained))
		again, other := slices.Clone(weights), slices.Clone(weights)
		c.Init(weights, 1)
		c.Init(again, 1)
		c.Init(other, 2)
		if !slices.Equal(weights, again) || slices.Equal(weights, other) {
			t.Error("the weights do not follow from the seed")
		}
		for i, span := range layout.Spans() {
			tensor, want := layout[i], initStd
			switch {
			case tensor.Role != engine.Trained:
				continue
			case strings.HasSuffix(tensor.Name, loraASuffix):
				want = 1 / math.Sqrt(3*float64(c.Width))
			case strings.HasSuffix(tensor.Name, loraBSuffix), strings.HasSuffix(tensor.Name, biasSuffix):
				want = 0
			case strings.Contains(tensor.Name, "norm"):
				want = 1
			}
			if rms := math.Sqrt(kernel.SumSquares(weights[span.Start:span.End]) / float64(tensor.Len())); math.Abs(rms-want) > 0.2*want {
				t.Errorf("%s has root mean square %v, want %v", tensor.Name, rms, want)
			}
		}
	}
}

// Any configuration that a peer can get past Validate must size itself, and run.
func FuzzConfig(f *testing.F) {
	for _, c := range variants() {
		data, _ := json.Marshal(c)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var c Config
		if json.Unmarshal(data, &c) != nil || c.Validate() != nil {
			return
		}
		memory := c.Memory(Options{Batch: 2, Threads: 2})
		if least := c.Memory(Options{Batch: 2, Threads: 2, MemoryBudget: 1}); least <= 0 || least > memory {
			t.Fatalf("%d bytes with no budget, and %d at the least", memory, least)
		}
		if memory > 8<<20 || c.Layout().Len(engine.Frozen) > 8<<20 {
			return
		}
		e, err := New(c, Options{Threads: 2, Batch: 2, Frozen: make([]byte, c.Layout().Len(engine.Frozen))})
		if err != nil {
			t.Fatal(err)
		}
		task := engine.Task{Batches: []engine.Batch{fullBatch(c, 1)}}
		if c.Inference {
			task.Kind = engine.Evaluate
		}
		if result, err := e.Run(t.Context(), task); err != nil || result.Terms != int64(c.Context) {
			t.Fatalf("%+v, %v", result, err)
		}
	})
}
