package llama

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/swarm/swarm/engine"
)

const (
	embeddingName = "model.embed_tokens.weight"
	finalNormName = "model.norm.weight"
	headName      = "lm_head.weight"

	attentionNormName = "input_layernorm.weight"
	mlpNormName       = "post_attention_layernorm.weight"

	weightSuffix = ".weight"
	biasSuffix   = ".bias"
	loraASuffix  = ".lora_A.weight"
	loraBSuffix  = ".lora_B.weight"
)

// initStd is transformers' initializer_range.
const initStd = 0.02

// A module is one of a block's seven projections.
type module struct {
	parent, name string
	out, in      int
	bias         bool
}

// modules returns a block's projections in the order of [Projections].
func (c Config) modules() [7]module {
	q, kv := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	return [7]module{
		{"self_attn", "q_proj", q, c.Width, c.QKVBias},
		{"self_attn", "k_proj", kv, c.Width, c.QKVBias},
		{"self_attn", "v_proj", kv, c.Width, c.QKVBias},
		{"self_attn", "o_proj", c.Width, q, c.OutBias},
		{"mlp", "gate_proj", c.FeedForward, c.Width, c.MLPBias},
		{"mlp", "up_proj", c.FeedForward, c.Width, c.MLPBias},
		{"mlp", "down_proj", c.Width, c.FeedForward, c.MLPBias},
	}
}

func blockPrefix(layer int) string { return fmt.Sprintf("model.layers.%d.", layer) }

func (m module) path(layer int) string { return blockPrefix(layer) + m.parent + "." + m.name }

func (c Config) adapted(m module) bool {
	return c.LoRA != nil && slices.Contains(c.LoRA.Targets, m.name)
}

// Layout lists the model's tensors under their Hugging Face names.
func (c Config) Layout() engine.Layout {
	var layout engine.Layout
	trained := func(name string, shape ...int) {
		layout = append(layout, engine.Tensor{Name: name, Shape: shape, DType: engine.F32, Role: engine.Trained})
	}
	base := trained
	if c.frozen() {
		base = func(name string, shape ...int) {
			layout = append(layout, engine.Tensor{Name: name, Shape: shape, DType: c.FrozenDType, Role: engine.Frozen})
		}
	}

	base(embeddingName, c.Vocab, c.Width)
	for layer := range c.Layers {
		for _, m := range c.modules() {
			path := m.path(layer)
			base(path+weightSuffix, m.out, m.in)
			if m.bias {
				base(path+biasSuffix, m.out)
			}
			if c.adapted(m) {
				trained(path+loraASuffix, c.LoRA.Rank, m.in)
				trained(path+loraBSuffix, m.out, c.LoRA.Rank)
			}
		}
		base(blockPrefix(layer)+attentionNormName, c.Width)
		base(blockPrefix(layer)+mlpNormName, c.Width)
	}
	base(finalNormName, c.Width)
	if c.Tied {
		layout[0].Ties = []string{headName}
	} else {
		base(headName, c.Vocab, c.Width)
	}
	return layout
}

// Init fills the trained tensors as transformers and peft would.
func (c Config) Init(weights []float32, seed uint64) {
	layout := c.Layout()
	for i, span := range layout.Spans() {
		t := layout[i]
		if t.Role != engine.Trained {
			continue
		}
		rng := rand.New(rand.NewPCG(seed, uint64(i)))
		draw := func() float64 { return initStd * rng.NormFloat64() }
		switch {
		case strings.HasSuffix(t.Name, loraASuffix):
			bound := 1 / math.Sqrt(float64(t.Shape[1]))
			draw = func() float64 { return bound * (2*rng.Float64() - 1) }
		case strings.HasSuffix(t.Name, loraBSuffix), strings.HasSuffix(t.Name, biasSuffix):
			draw = func() float64 { return 0 }
		case len(t.Shape) == 1:
			draw = func() float64 { return 1 }
		}
		for j := span.Start; j < span.End; j++ {
			weights[j] = float32(draw())
		}
	}
}
