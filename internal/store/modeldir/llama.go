package modeldir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/compute/model/llama"
)

// fineTuningContext caps the default context of a published model.
const fineTuningContext = 512

// DefaultInitStd is the deviation of fresh weights where config.json gives none.
const DefaultInitStd = 0.02

// hfConfig is what swarm uses of transformers' LlamaConfig and Qwen2Config.
type hfConfig struct {
	ModelType     string   `json:"model_type"`
	Architectures []string `json:"architectures"`

	Vocab       int `json:"vocab_size"`
	Width       int `json:"hidden_size"`
	FeedForward int `json:"intermediate_size"`
	Layers      int `json:"num_hidden_layers"`
	Heads       int `json:"num_attention_heads"`
	KVHeads     int `json:"num_key_value_heads"`
	HeadDim     int `json:"head_dim"`
	Positions   int `json:"max_position_embeddings"`

	NormEps       float64 `json:"rms_norm_eps"`
	InitStd       float64 `json:"initializer_range"`
	Tied          bool    `json:"tie_word_embeddings"`
	AttentionBias bool    `json:"attention_bias"`
	MLPBias       bool    `json:"mlp_bias"`

	// transformers 4 writes the first two, and transformers 5 the third.
	RopeTheta      float64 `json:"rope_theta"`
	RopeScaling    hfRope  `json:"rope_scaling,omitzero"`
	RopeParameters hfRope  `json:"rope_parameters,omitzero"`

	SlidingWindow int      `json:"sliding_window,omitempty"`
	LayerTypes    []string `json:"layer_types,omitempty"`
	EOS           tokenIDs `json:"eos_token_id"`
}

type hfRope struct {
	Type            string  `json:"rope_type"`
	OldType         string  `json:"type,omitempty"`
	Theta           float64 `json:"rope_theta,omitempty"`
	Partial         float64 `json:"partial_rotary_factor,omitempty"`
	Factor          float64 `json:"factor"`
	LowFreqFactor   float64 `json:"low_freq_factor"`
	HighFreqFactor  float64 `json:"high_freq_factor"`
	OriginalContext int     `json:"original_max_position_embeddings"`
}

// tokenIDs is null, a number or a list of them.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && text[0] != 'n' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]int32)(ids))
}

func (f *Folder) readLlama(text []byte, s stamp) error {
	// The model's kind comes first: another kind may spell these keys differently.
	if err := checkSupported(f.config); err != nil {
		return err
	}
	// Absent keys take transformers' defaults.
	hf := hfConfig{Vocab: 32000, Width: 4096, FeedForward: 11008, Layers: 32, Heads: 32, NormEps: 1e-6, InitStd: DefaultInitStd, RopeTheta: 10000}
	if err := json.Unmarshal(text, &hf); err != nil {
		return err
	}
	c := llama.Config{
		Vocab: hf.Vocab, Width: hf.Width, FeedForward: hf.FeedForward, Layers: hf.Layers,
		Heads: hf.Heads, KVHeads: cmp.Or(hf.KVHeads, hf.Heads), HeadDim: cmp.Or(hf.HeadDim, hf.Width/max(hf.Heads, 1)),
		NormEps: hf.NormEps, Tied: hf.Tied,
	}
	if hf.ModelType == "qwen2" {
		f.positions = cmp.Or(hf.Positions, 32768)
		c.QKVBias = true
	} else {
		f.positions = cmp.Or(hf.Positions, 2048)
		c.QKVBias, c.OutBias, c.MLPBias = hf.AttentionBias, hf.AttentionBias, hf.MLPBias
		// Qwen2 states a window that it does not use; there, use_sliding_window decides.
		if hf.SlidingWindow != 0 && hf.SlidingWindow < f.positions {
			return unsupported("sliding_window", hf.SlidingWindow)
		}
	}
	if i := slices.IndexFunc(hf.LayerTypes, func(t string) bool { return t != "full_attention" }); i >= 0 {
		return unsupported("layer_types", hf.LayerTypes[i])
	}
	if err := hf.readRope(&c, f.positions); err != nil {
		return err
	}
	if f.positions < 1 || s.Window < 0 || hf.InitStd < 0 || hf.InitStd > 1 {
		return errors.New("max_position_embeddings and swarm.window must be above 0, and initializer_range from 0 to 1")
	}
	c.Context = cmp.Or(s.Context, min(f.positions, fineTuningContext))
	f.Llama, f.Window, f.InitStd, f.EOS = &c, cmp.Or(s.Window, f.positions), hf.InitStd, hf.EOS
	return c.Validate()
}

func (hf hfConfig) readRope(c *llama.Config, positions int) error {
	key, rope := "rope_scaling", hf.RopeScaling
	if rope == (hfRope{}) {
		key, rope = "rope_parameters", hf.RopeParameters
	}
	if rope.Partial != 0 && rope.Partial != 1 {
		return unsupported("partial_rotary_factor", rope.Partial)
	}
	c.RopeTheta = cmp.Or(rope.Theta, hf.RopeTheta)
	switch kind := cmp.Or(rope.Type, rope.OldType); kind {
	case "", "default":
	case "llama3":
		c.RopeScaling = &llama.RopeScaling{
			Factor: rope.Factor, LowFreqFactor: rope.LowFreqFactor, HighFreqFactor: rope.HighFreqFactor,
			OriginalContext: cmp.Or(rope.OriginalContext, positions),
		}
	default:
		return unsupported(key+".rope_type", kind)
	}
	return nil
}

// CheckContext warns of a context that the weights have never seen.
func (f *Folder) CheckContext(context int, log zerolog.Logger) {
	if context > f.Window {
		log.Warn().Msgf("--context %d is longer than the %d that the model was trained with, so expect a high loss", context, f.Window)
	}
}

// readGeneration adds generation_config.json's end tokens, which is where chat
// models list the end of a turn.
func (f *Folder) readGeneration() error {
	var generation struct {
		EOS tokenIDs `json:"eos_token_id"`
	}
	_, err := readJSON(filepath.Join(f.Dir, generationFile), &generation, &f.generation)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f.EOS = union(f.EOS, generation.EOS)
	return err
}

// union returns a, and then what is new in b.
func union(a, b []int32) []int32 {
	a = slices.Clone(a)
	seen := make(map[int32]bool, len(a))
	for _, id := range a {
		seen[id] = true
	}
	for _, id := range b {
		if !seen[id] {
			seen[id], a = true, append(a, id)
		}
	}
	return a
}

// presetConfig describes a model that came from no folder, in the spelling
// that transformers 4 and 5 both read.
func presetConfig(c llama.Config) (map[string]json.RawMessage, error) {
	if c.QKVBias != c.OutBias || c.RopeScaling != nil {
		return nil, fmt.Errorf("no preset has the options of %+v", c)
	}
	text, err := json.Marshal(hfConfig{
		ModelType: "llama", Architectures: []string{"LlamaForCausalLM"},
		Vocab: c.Vocab, Width: c.Width, FeedForward: c.FeedForward, Layers: c.Layers,
		Heads: c.Heads, KVHeads: c.KVHeads, HeadDim: c.HeadDim, Positions: c.Context,
		NormEps: c.NormEps, InitStd: DefaultInitStd, Tied: c.Tied, AttentionBias: c.QKVBias, MLPBias: c.MLPBias, RopeTheta: c.RopeTheta,
	})
	if err != nil {
		return nil, err
	}
	config := map[string]json.RawMessage{"hidden_act": json.RawMessage(`"silu"`)}
	return config, json.Unmarshal(text, &config)
}
