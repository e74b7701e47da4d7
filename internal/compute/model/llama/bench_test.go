package llama

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

func byteModel(layers, width, heads, feedForward, context int) Config {
	return Config{
		Vocab: 256, Width: width, FeedForward: feedForward, Layers: layers, Heads: heads, KVHeads: heads,
		HeadDim: width / heads, Context: context, NormEps: 1e-5, RopeTheta: 1e4, Tied: true,
	}
}

var (
	tiny   = byteModel(2, 64, 4, 176, 64)
	small  = byteModel(4, 128, 4, 352, 64)
	medium = byteModel(6, 384, 6, 1024, 256)
)

// fullBatch returns n random samples of the whole context.
func fullBatch(c Config, n int) engine.Batch {
	rng := rand.New(rand.NewPCG(1, 2))
	batch := make(engine.Batch, n)
	for i := range batch {
		for range c.Context + 1 {
			batch[i].Tokens = append(batch[i].Tokens, rng.Int32N(int32(c.Vocab)))
		}
	}
	return batch
}

// benchmarkSteps times training tasks of o.Batch samples, each on new weights.
func benchmarkSteps(b *testing.B, c Config, o Options) {
	e, err := New(c, o)
	if err != nil {
		b.Fatal(err)
	}
	c.Init(e.State().Weights, 1)
	task := engine.Task{Batches: []engine.Batch{fullBatch(c, o.Batch)}}
	step := func() {
		task.Version++
		if _, err := e.Run(b.Context(), task); err != nil {
			b.Fatal(err)
		}
	}
	step()
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64(o.Batch*b.N)/b.Elapsed().Seconds(), "samples/s")
}

func BenchmarkStep(b *testing.B) {
	for _, m := range []struct {
		name   string
		config Config
		batch  int
	}{{"llama-tiny", tiny, 32}, {"llama-small", small, 32}, {"llama-medium", medium, 4}} {
		for _, threads := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/threads=%d", m.name, threads), func(b *testing.B) {
				benchmarkSteps(b, m.config, Options{Threads: threads, Batch: m.batch, Rounded: kernel.RoundingPays()})
			})
		}
	}
}

// published holds the shapes of SmolLM2-135M and TinyLlama-1.1B.
var published = []struct {
	name   string
	config Config
}{
	{"135M", Config{Vocab: 49152, Width: 576, FeedForward: 1536, Layers: 30, Heads: 9, KVHeads: 3, HeadDim: 64, Context: 256, NormEps: 1e-5, RopeTheta: 1e5, Tied: true}},
	{"1.1B", Config{Vocab: 32000, Width: 2048, FeedForward: 5632, Layers: 22, Heads: 32, KVHeads: 4, HeadDim: 64, Context: 256, NormEps: 1e-5, RopeTheta: 1e4}},
}

// randomFrozen returns bfloat16 weights of the usual size.
func randomFrozen(c Config) []byte {
	rng, pattern := rand.New(rand.NewPCG(1, 2)), make([]float32, 100_003)
	for i := range pattern {
		pattern[i] = float32(initStd * rng.NormFloat64())
	}
	frozen, encoded := make([]byte, c.Layout().Len(engine.Frozen)), encode(pattern, engine.BF16)
	for rest := frozen; len(rest) > 0; {
		rest = rest[copy(rest, encoded):]
	}
	return frozen
}

// BenchmarkLoRA adapts every projection at rank 8. MB is the engine and its base.
func BenchmarkLoRA(b *testing.B) {
	for _, m := range published {
		c := m.config
		c.LoRA, c.FrozenDType = &LoRA{Rank: 8, Alpha: 16, Targets: Projections()}, engine.BF16
		for _, precision := range []string{"float32", "auto", "8-bit"} {
			for _, threads := range []int{1, 2} {
				b.Run(fmt.Sprintf("%s/%s/threads=%d", m.name, precision, threads), func(b *testing.B) {
					o := Options{Threads: threads, Batch: 1, Frozen: randomFrozen(c), Compact: precision != "float32"}
					o.Rounded = o.Compact && kernel.RoundingPays()
					if precision == "8-bit" {
						o.Frozen, o.Quantized = quantizedBase(b, c, o.Frozen), true
					}
					benchmarkSteps(b, c, o)
					b.ReportMetric(float64(int64(len(o.Frozen))+c.Memory(o))/1e6, "MB")
				})
			}
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	const tokens = 32
	c := published[0].config
	c.Inference, c.FrozenDType = true, engine.BF16
	source, err := nn.Packed(c.Layout(), randomFrozen(c))
	if err != nil {
		b.Fatal(err)
	}
	for _, threads := range []int{1, 2} {
		b.Run(fmt.Sprint("135M/threads=", threads), func(b *testing.B) {
			d, err := NewDecoder(c, source, DecoderOptions{Threads: threads})
			if err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				d.Reset()
				for token := range int32(tokens) {
					feed(b, d, token)
				}
			}
			b.ReportMetric(tokens*float64(b.N)/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}
