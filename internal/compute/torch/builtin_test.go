package torch

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/x448/float16"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/compute/raw"
)

func TestLlamaMatchesNative(t *testing.T) {
	t.Parallel()
	plain := llama.Config{
		Vocab: 50, Width: 24, FeedForward: 40, Layers: 2, Heads: 4, KVHeads: 4, HeadDim: 6, Context: 20,
		NormEps: 1e-5, RopeTheta: 10000, Tied: true,
	}
	full := plain
	full.KVHeads, full.HeadDim, full.Tied, full.NormEps, full.RopeTheta = 2, 16, false, 1e-2, 100
	full.QKVBias, full.OutBias, full.MLPBias = true, true, true
	full.RopeScaling = &llama.RopeScaling{Factor: 8, LowFreqFactor: 1, HighFreqFactor: 4, OriginalContext: 40}
	loraBF16, loraF16 := full, plain
	loraBF16.LoRA, loraBF16.FrozenDType = &llama.LoRA{Rank: 3, Alpha: 5, Targets: llama.Projections()}, engine.BF16
	loraF16.LoRA, loraF16.FrozenDType = &llama.LoRA{Rank: 2, Alpha: 4, Targets: []string{"v_proj"}}, engine.F16
	variant := full
	variant.Layers, variant.Variant = 4, llama.Variant{
		HeadNorms: true, OutputNorms: true, NormOffset: true, ScaledEmbedding: true, GELU: true, ScoreDim: 40, RopeStretch: 4,
		SlidingLayers: "101", SlidingWindow: 6, SlidingTheta: 30, UnrotatedLayers: "0001",
	}

	for name, o := range map[string]Options{
		"every variant":            {Llama: &variant},
		"tied":                     {Llama: &plain},
		"every option":             {Llama: &full},
		"padded":                   {Llama: &full, alwaysPad: true},
		"LoRA on bf16":             {Llama: &loraBF16},
		"LoRA on f16, as on a GPU": {Llama: &loraF16, alwaysCopy: true, alwaysAutocast: true, alwaysPad: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(1, 2))
			frozen := randomFrozen(rng, *o.Llama)
			if frozen != nil {
				o.FrozenPath = writeFile(t, "frozen", string(frozen))
			}
			e := start(t, o)
			native, err := llama.New(*o.Llama, llama.Options{Threads: 1, Batch: 4, Frozen: frozen})
			if err != nil {
				t.Fatal(err)
			}
			defer native.Close()

			text := func(length int, scored float64) engine.Sample {
				var s engine.Sample
				for range length {
					s.Tokens = append(s.Tokens, rng.Int32N(50))
					if scored < 1 {
						s.Scored = append(s.Scored, rng.Float64() < scored)
					}
				}
				return s
			}
			compare(t, rng, e, native, []engine.Batch{
				{text(21, 1), text(21, 1)},
				{text(2, 1), text(17, 0.5), text(9, 1), text(21, 0)},
				{text(4, 1), text(11, 0.5)},
				{text(5, 0)}, // nothing to score
			})

			for want, bad := range map[string]engine.Sample{
				"token 50":    {Tokens: []int32{1, 50}},
				"token -1":    {Tokens: []int32{-1, 1}},
				"22 tokens":   text(22, 1),
				"a mask of 1": {Tokens: []int32{1, 2}, Scored: []bool{true}},
			} {
				_, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{{bad}}, Version: 1})
				wantError(t, err, want)
			}
		})
	}
}

func TestMLPMatchesNative(t *testing.T) {
	t.Parallel()
	c := mlp.Config{Inputs: 3, Hidden: []int{9, 5}, Classes: 4, Mean: []float32{1, -2, 0.5}, Std: []float32{2}}
	e := start(t, Options{MLP: &c})
	native, err := mlp.New(c, mlp.Options{Threads: 1, Batch: 16})
	if err != nil {
		t.Fatal(err)
	}
	defer native.Close()

	rng := rand.New(rand.NewPCG(3, 4))
	rows := make(engine.Batch, 31)
	for i := range rows {
		rows[i] = engine.Sample{Features: []float32{rng.Float32(), 5 * rng.Float32(), -rng.Float32()}, Label: rng.Int32N(4)}
	}
	compare(t, rng, e, native, []engine.Batch{rows[:16], rows[16:]})

	for want, bad := range map[string]engine.Sample{
		"2 features": {Features: []float32{1, 2}},
		"label 4":    {Features: []float32{1, 2, 3}, Label: 4},
	} {
		_, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{{bad}}, Version: 1})
		wantError(t, err, want)
	}
}

// compare gives both engines the same random weights, twice, and the same tasks.
func compare(t *testing.T, rng *rand.Rand, e *bridge, native engine.Engine, batches []engine.Batch) {
	t.Helper()
	tolerance := 1e-4
	if e.options.alwaysAutocast {
		tolerance = 5e-2
	}
	layout := native.Describe().Layout
	if err := e.Describe().Layout.Match(layout); err != nil {
		t.Fatal(err)
	}
	for version := uint64(1); version <= 2; version++ {
		for i := range e.State().Weights {
			e.State().Weights[i] = randomWeight(rng)
		}
		copy(native.State().Weights, e.State().Weights)

		for _, kind := range []engine.Kind{engine.Train, engine.Evaluate} {
			task := engine.Task{Kind: kind, Batches: batches, Version: version}
			got, want := run(t, e, task), run(t, native, task)
			if got.Samples != want.Samples || got.Terms != want.Terms || !(math.Abs(got.Loss/want.Loss-1) < tolerance/10) ||
				got.Classified != want.Classified || got.Correct != want.Correct || !slices.Equal(got.Untouched, want.Untouched) {
				t.Errorf("kind %d: got %+v, and the native engine %+v", kind, got, want)
			}
		}
		for _, tensor := range layout {
			if tensor.Role != engine.Trained {
				continue
			}
			got, want := part(e, e.State().Gradient, tensor.Name), part(e, native.State().Gradient, tensor.Name)
			if err := relativeError(got, want); !(err < tolerance) {
				t.Errorf("the gradient of %s is off by %.2g of its norm", tensor.Name, err)
			}
		}
	}
}

// randomWeight is large enough that attention is far from uniform.
func randomWeight(rng *rand.Rand) float32 { return float32(0.4 * rng.NormFloat64()) }

func randomFrozen(rng *rand.Rand, c llama.Config) []byte {
	if c.LoRA == nil {
		return nil
	}
	values := make([]uint16, c.Layout().Len(engine.Frozen)/2)
	for i := range values {
		if w := randomWeight(rng); c.FrozenDType == engine.BF16 {
			values[i] = uint16(math.Float32bits(w) >> 16)
		} else {
			values[i] = float16.Fromfloat32(w).Bits()
		}
	}
	return raw.Bytes(values)
}

func relativeError(got, want []float32) float64 {
	var difference, norm float64
	for i, w := range want {
		difference = math.Hypot(difference, float64(got[i]-w))
		norm = math.Hypot(norm, float64(w))
	}
	return difference / norm
}
