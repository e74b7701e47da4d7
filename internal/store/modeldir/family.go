package modeldir

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/swarm/swarm/internal/compute/model/llama"
)

// familyNames lists the families for people.
const familyNames = "Llama, Qwen2, Qwen3, SmolLM3, Gemma 3 (text) and Mistral"

// A family is how one model_type of transformers departs from Llama.
type family struct {
	architectures []string
	activation    option

	// defaults is a JSON object of what transformers takes for absent keys, where that is not Llama's.
	defaults string

	// describe sets c's biases and variant. The rest of c is set already.
	describe func(hf hfConfig, c *llama.Config) error
}

var silu = option{"hidden_act", []any{"silu", "swish"}}

// families are by model_type.
var families = map[string]family{
	"llama": {
		architectures: []string{"LlamaForCausalLM", "LLaMAForCausalLM"},
		activation:    silu,
		defaults:      `{}`,
		describe: func(hf hfConfig, c *llama.Config) error {
			c.QKVBias, c.OutBias, c.MLPBias = hf.AttentionBias, hf.AttentionBias, hf.MLPBias
			if hf.SlidingWindow != 0 && hf.SlidingWindow < hf.Positions {
				return unsupported("sliding_window", hf.SlidingWindow)
			}
			return hf.checkFullAttention()
		},
	},
	"qwen2": {
		architectures: []string{"Qwen2ForCausalLM"},
		activation:    silu,
		defaults:      `{"max_position_embeddings": 32768}`,
		describe: func(hf hfConfig, c *llama.Config) error {
			c.QKVBias = true
			return hf.checkFullAttention()
		},
	},
	"qwen3": {
		architectures: []string{"Qwen3ForCausalLM"},
		activation:    silu,
		defaults: `{"vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32, "head_dim": 128,
			"max_position_embeddings": 32768}`,
		describe: func(hf hfConfig, c *llama.Config) error {
			c.QKVBias, c.OutBias, c.Variant.HeadNorms = hf.AttentionBias, hf.AttentionBias, true
			return hf.checkFullAttention()
		},
	},
	"smollm3": {
		architectures: []string{"SmolLM3ForCausalLM"},
		activation:    silu,
		defaults: `{"vocab_size": 128256, "hidden_size": 2048, "num_hidden_layers": 36, "num_attention_heads": 16,
			"num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2000000, "tie_word_embeddings": true,
			"no_rope_layer_interval": 4}`,
		describe: describeSmolLM3,
	},
	"gemma3_text": {
		architectures: []string{"Gemma3ForCausalLM"},
		activation:    option{"hidden_activation", []any{"gelu_pytorch_tanh", "gelu_new"}},
		defaults: `{"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
			"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
			"rope_theta": 1000000, "rope_local_base_freq": 10000, "tie_word_embeddings": true,
			"query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6}`,
		describe: describeGemma3,
	},
	"mistral":   mistral,
	"ministral": mistral,
}

var mistral = family{
	architectures: []string{"MistralForCausalLM", "MinistralForCausalLM"},
	activation:    silu,
	defaults:      `{"intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096}`,
	describe: func(hf hfConfig, c *llama.Config) error {
		return hf.readSliding(c, func(int) bool { return hf.SlidingWindow != 0 })
	},
}

func describeSmolLM3(hf hfConfig, c *llama.Config) error {
	c.QKVBias, c.OutBias, c.MLPBias = hf.AttentionBias, hf.AttentionBias, hf.MLPBias
	unrotated := func(layer int) bool { return isEvery(hf.NoRopeInterval, layer) }
	if hf.RopeLayers != nil {
		if len(hf.RopeLayers) < c.Layers {
			return fmt.Errorf("no_rope_layers describes %d of the %d layers", len(hf.RopeLayers), c.Layers)
		}
		unrotated = func(layer int) bool { return hf.RopeLayers[layer] == 0 }
	}
	c.Variant.UnrotatedLayers = llama.LayersWhere(c.Layers, unrotated)
	return hf.checkFullAttention()
}

func describeGemma3(hf hfConfig, c *llama.Config) error {
	c.QKVBias, c.OutBias = hf.AttentionBias, hf.AttentionBias
	v := &c.Variant
	v.HeadNorms, v.OutputNorms, v.NormOffset, v.ScaledEmbedding, v.GELU = true, true, true, true, true
	v.ScoreDim, v.SlidingTheta = hf.QueryScalar, hf.LocalTheta
	if rope := hf.RopeParameters.Sliding; rope != nil {
		if kind := cmp.Or(rope.Type, rope.OldType, "default"); kind != "default" {
			return unsupported("rope_parameters.sliding_attention.rope_type", kind)
		}
		v.SlidingTheta = cmp.Or(rope.Theta, hf.LocalTheta)
	}
	return hf.readSliding(c, func(layer int) bool { return !isEvery(hf.SlidingPattern, layer) })
}

// The kinds of layer in layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
)

func (hf hfConfig) checkFullAttention() error { return hf.checkLayerTypes(fullAttention) }

func (hf hfConfig) checkLayerTypes(implemented ...string) error {
	for _, kind := range hf.LayerTypes {
		if !slices.Contains(implemented, kind) {
			return unsupported("layer_types", kind)
		}
	}
	return nil
}

// readSliding gives a window to the layers that layer_types names or, without that key, that slides does.
func (hf hfConfig) readSliding(c *llama.Config, slides func(layer int) bool) error {
	if hf.LayerTypes != nil {
		if len(hf.LayerTypes) != c.Layers {
			return fmt.Errorf("layer_types describes %d layers, and num_hidden_layers is %d", len(hf.LayerTypes), c.Layers)
		}
		slides = func(layer int) bool { return hf.LayerTypes[layer] == slidingAttention }
	}
	c.Variant.SlidingLayers = llama.LayersWhere(c.Layers, slides)
	if c.Variant.SlidingLayers != "" {
		c.Variant.SlidingWindow = hf.SlidingWindow
	}
	return hf.checkLayerTypes(fullAttention, slidingAttention)
}

// isEvery reports whether a layer, counted from 0, is the last of a run of n.
func isEvery(n, layer int) bool { return n > 0 && (layer+1)%n == 0 }
