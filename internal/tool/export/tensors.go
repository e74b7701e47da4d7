package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/store/gguf"
	"github.com/swarm/swarm/internal/store/modeldir"
)

const layersPrefix = "model.layers."

// renames pairs the parts of transformers' names with llama.cpp's.
var renames = []string{
	"model.embed_tokens", "token_embd", "model.norm", "output_norm", "lm_head", "output",
	"self_attn.q_proj", "attn_q", "self_attn.k_proj", "attn_k", "self_attn.v_proj", "attn_v", "self_attn.o_proj", "attn_output",
	"self_attn.q_norm", "attn_q_norm", "self_attn.k_norm", "attn_k_norm",
	"mlp.gate_proj", "ffn_gate", "mlp.up_proj", "ffn_up", "mlp.down_proj", "ffn_down",
	"input_layernorm", "attn_norm", "pre_feedforward_layernorm", "ffn_norm", "post_feedforward_layernorm", "post_ffw_norm",
}

// tensors returns the folder's weights as llama.cpp takes them. Vectors stay in float32.
func (a architecture) tensors(f *modeldir.Folder, matrices gguf.Type, log zerolog.Logger) (all []gguf.Tensor) {
	postAttention := []string{"post_attention_layernorm", "ffn_norm"}
	if a.Variant.OutputNorms {
		postAttention[1] = "post_attention_norm"
	}
	rename := strings.NewReplacer(slices.Concat(renames, postAttention)...)
	uneven := 0
	add := func(name string, stored engine.Tensor, zeros bool) {
		t := gguf.Tensor{Name: rename.Replace(name), Shape: stored.Shape, Type: matrices}
		switch {
		case len(t.Shape) == 1:
			t.Type = gguf.F32
		case matrices == gguf.Q8 && t.Shape[1]%gguf.Q8Block != 0:
			t.Type = gguf.F16
			uneven++
		}
		t.Read = func(values []float32, first int) error {
			switch {
			case zeros:
				clear(values)
				return nil
			case len(t.Shape) == 1:
				return a.readVector(f, stored, values)
			}
			return a.readRows(f, stored, values, first)
		}
		all = append(all, t)
	}
	layout := f.Layout()
	for _, stored := range layout {
		if !strings.HasPrefix(stored.Name, layersPrefix) {
			add(stored.Name, stored, false)
		}
	}
	for block, layer := range a.blocks {
		for _, stored := range layout { // A blank has the first layer's shapes.
			if rest, ok := strings.CutPrefix(stored.Name, fmt.Sprintf("%s%d.", layersPrefix, max(layer, 0))); ok {
				add(fmt.Sprintf("blk.%d.%s", block, rest), stored, layer == blank)
			}
		}
	}
	if blanks := len(a.blocks) - a.Layers; blanks > 0 {
		log.Info().Msgf("%d layers that change nothing are added, since llama.cpp and Ollama expect %s's kinds of layer in a fixed order", blanks, a.name)
	}
	if uneven > 0 {
		log.Info().Msgf("%d matrices are stored as f16, since q8_0 needs rows of a multiple of %d values", uneven, gguf.Q8Block)
	}
	if a.RopeScaling != nil {
		all = append(all, gguf.Tensor{Name: "rope_freqs.weight", Shape: []int{a.HeadDim / 2}, Type: gguf.F32, Read: func(values []float32, _ int) error {
			copy(values, a.RopeDivisors())
			return nil
		}})
	}
	return all
}

// reorders reports whether a tensor's outputs are rotated, and llama.cpp pairs them in another way.
func (a architecture) reorders(t engine.Tensor) bool {
	return a.interleaved && (strings.Contains(t.Name, ".q_proj.") || strings.Contains(t.Name, ".k_proj."))
}

// source returns which of transformers' outputs is llama.cpp's output i in such a tensor.
func (a architecture) source(i int) int {
	head, place := i/a.HeadDim, i%a.HeadDim
	return head*a.HeadDim + place%2*a.HeadDim/2 + place/2
}

func (a architecture) readRows(f *modeldir.Folder, t engine.Tensor, values []float32, first int) error {
	cols := t.Shape[1]
	if !a.reorders(t) {
		return f.Floats(t.Name, values, int64(first)*int64(cols))
	}
	for i := range len(values) / cols {
		if err := f.Floats(t.Name, values[i*cols:][:cols], int64(a.source(first+i))*int64(cols)); err != nil {
			return err
		}
	}
	return nil
}

func (a architecture) readVector(f *modeldir.Folder, t engine.Tensor, values []float32) error {
	stored := make([]float32, len(values))
	if err := f.Floats(t.Name, stored, 0); err != nil {
		return err
	}
	for i := range values {
		values[i] = stored[i]
		if a.reorders(t) {
			values[i] = stored[a.source(i)]
		}
		if a.Variant.NormOffset && strings.HasSuffix(t.Name, "norm.weight") {
			values[i]++
		}
		if strings.HasSuffix(t.Name, ".q_norm.weight") {
			values[i] *= a.queryFactor()
		}
	}
	return nil
}
