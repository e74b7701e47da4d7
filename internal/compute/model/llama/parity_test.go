package llama

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// What both sides do with each model.
const (
	parityTolerance = 1e-4
	paritySteps     = 10
	parityTokens    = 12

	parityRate, parityDecay  = 1e-3, 0.1
	parityBeta1, parityBeta2 = 0.9, 0.99
	parityEps                = 1e-5
)

// parityModels has models trained whole, and LoRA on each published family's
// architecture at a small size.
func parityModels() map[string]*fixture {
	base := Config{Vocab: 90, Width: 48, FeedForward: 80, Layers: 2, Heads: 6, KVHeads: 2, HeadDim: 8, Context: 70, NormEps: 1e-5, RopeTheta: 1e4}
	smol, llama3, qwen := base, base, base
	smol.Tied, smol.RopeTheta = true, 1e5
	llama3.Tied, llama3.HeadDim, llama3.RopeTheta = true, 32, 5e5
	llama3.RopeScaling = &RopeScaling{Factor: 32, LowFreqFactor: 1, HighFreqFactor: 4, OriginalContext: 64}
	qwen.Tied, qwen.QKVBias, qwen.NormEps, qwen.RopeTheta = true, true, 1e-6, 1e6
	qwen3 := base.with(Variant{HeadNorms: true})
	qwen3.Tied, qwen3.HeadDim = true, 16
	mistral := base.with(Variant{SlidingLayers: "11", SlidingWindow: 20})
	gemma := base.with(gemma3)
	gemma.Tied, gemma.Layers, gemma.KVHeads, gemma.HeadDim = true, 3, 1, 16
	return map[string]*fixture{
		"qwen3":        newFixture(qwen3.withLoRA(engine.BF16, Projections()...)),
		"smollm3":      newFixture(smol.with(Variant{UnrotatedLayers: "01"}).withLoRA(engine.BF16, Projections()...)),
		"mistral":      newFixture(mistral.withLoRA(engine.BF16, Projections()...)),
		"gemma3":       newFixture(gemma.withLoRA(engine.BF16, Projections()...)),
		"whole gemma3": newFixture(gemma),
		"tied":         newFixture(tiny),
		"grouped":      newFixture(base),
		"biases":       newFixture(awkward),
		"smollm2":      newFixture(smol.withLoRA(engine.BF16, Projections()...)),
		"tinyllama":    newFixture(base.withLoRA(engine.F16, "q_proj", "v_proj")),
		"llama3":       newFixture(llama3.withLoRA(engine.BF16, Projections()...)),
		"qwen2":        newFixture(qwen.withLoRA(engine.F32, "k_proj", "o_proj", "down_proj")),
	}
}

func TestAgreesWithTransformers(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Python")
	}
	python, folder, models := testenv.Python(t), t.TempDir(), parityModels()
	writeCases(t, folder, models)
	if out, err := exec.CommandContext(t.Context(), python, "testdata/reference.py", folder).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, f := range models {
		read := func(kind string) []byte {
			data, err := os.ReadFile(filepath.Join(folder, name+"."+kind))
			if err != nil {
				t.Fatal(err)
			}
			return data
		}
		want := reference{
			logits: raw.Slice[float32](read("logits")), gradient: raw.Slice[float32](read("gradient")), trained: raw.Slice[float32](read("trained")),
		}
		if err := json.Unmarshal(read("json"), &want); err != nil {
			t.Fatal(err)
		}
		t.Run(name, func(t *testing.T) {
			onEachKernel(t, func(t *testing.T) {
				want.checkDecoding(t, f)
				want.checkTraining(t, f)
			})
		})
	}
}

func writeCases(t *testing.T, folder string, models map[string]*fixture) {
	write := func(name string, data []byte) {
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var cases []map[string]any
	for name, f := range models {
		var values []float32
		for _, tensor := range f.layout {
			values = append(values, f.values[tensor.Name]...)
		}
		write(name+".weights", raw.Bytes(values))
		cases = append(cases, map[string]any{
			"name": name, "config": f.Config, "layout": f.layout, "samples": f.batch, "steps": paritySteps, "generate": parityTokens,
			"adamw": map[string]any{"lr": parityRate, "weight_decay": parityDecay, "eps": parityEps, "betas": []float64{parityBeta1, parityBeta2}},
		})
	}
	data, err := json.Marshal(cases)
	if err != nil {
		t.Fatal(err)
	}
	write("cases.json", data)
}

// A reference is what transformers computed.
type reference struct {
	Losses []float64 // before each step
	Text   []int32   // the first sample, continued greedily

	logits, gradient, trained []float32
}

func (want reference) checkDecoding(t *testing.T, f *fixture) {
	text := slices.Clone(f.batch[0].Tokens)
	d := f.decoder(t, DecoderOptions{MaxTokens: len(want.Text)})
	for i, token := range text {
		expectClose(t, "logits", feed(t, d, token), want.logits[i*f.Vocab:][:f.Vocab], parityTolerance)
	}
	d.Reset()
	logits := feed(t, d, text...)
	for range parityTokens {
		text = append(text, int32(slices.Index(logits, slices.Max(logits))))
		logits = feed(t, d, text[len(text)-1])
	}
	if !slices.Equal(text, want.Text) {
		t.Errorf("greedy text is %v, want %v", text, want.Text)
	}
}

func (want reference) checkTraining(t *testing.T, f *fixture) {
	e := f.engine(t, Options{Threads: 2, Batch: 4})
	state := e.State()
	m, v := make([]float32, len(state.Weights)), make([]float32, len(state.Weights))
	for step := range paritySteps {
		expectLoss(t, "loss", f.run(t, e, engine.Train).Loss, want.Losses[step], parityTolerance)
		if step == 0 {
			f.expectTensors(t, "gradient", state.Gradient, want.gradient, parityTolerance)
		}
		kernel.AdamW(state.Weights, m, v, state.Gradient, kernel.AdamStep{
			GradScale: 1, Beta1: parityBeta1, Beta2: parityBeta2, Eps: parityEps, Shrink: 1 - parityRate*parityDecay,
			StepSize:     float32(parityRate / (1 - math.Pow(parityBeta1, float64(step+1)))),
			InvSqrtBias2: float32(1 / math.Sqrt(1-math.Pow(parityBeta2, float64(step+1)))),
		})
	}
	f.expectTensors(t, "trained weights", state.Weights, want.trained, parityTolerance)
}
