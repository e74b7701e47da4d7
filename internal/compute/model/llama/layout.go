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

// A normTensor is the weight of one of a block's norms. Its name is "" if the model lacks that norm.
type normTensor struct {
	name string
	size int
}

// norms returns a block's norms in the order of [block.norms].
func (c Config) norms() [6]normTensor {
	norms := [6]normTensor{{"input_layernorm", c.Width}, {"post_attention_layernorm", c.Width}}
	if c.Variant.HeadNorms {
		norms[2], norms[3] = normTensor{"self_attn.q_norm", c.HeadDim}, normTensor{"self_attn.k_norm", c.HeadDim}
	}
	if c.Variant.OutputNorms { // Llama's name for the feed-forward layer's norm goes to attention's output.
		norms[4], norms[5] = norms[1], normTensor{"post_feedforward_layernorm", c.Width}
		norms[1].name = "pre_feedforward_layernorm"
	}
	return norms
}

func (n normTensor) path(layer int) string { return blockPrefix(layer) + n.name + weightSuffix }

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
		for _, n := range c.norms() {
			if n.name != "" {
				base(n.path(layer), n.size)
			}
		}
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
		case strings.HasSuffix(t.Name, loraBSuffix), strings.HasSuffix(t.Name, biasSuffix), len(t.Shape) == 1 && c.Variant.NormOffset:
			draw = func() float64 { return 0 }
		case len(t.Shape) == 1:
			draw = func() float64 { return 1 }
		}
		for j := span.Start; j < span.End; j++ {
			weights[j] = float32(draw())
		}
	}
}
