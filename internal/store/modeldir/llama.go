package modeldir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/compute/model/llama"
)

// fineTuningContext caps the default context of a published model.
const fineTuningContext = 512

// DefaultInitStd is the deviation of fresh weights where config.json gives none.
const DefaultInitStd = 0.02

// hfConfig is what swarm uses of transformers' configurations of the [families].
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

	// SmolLM3's. Despite its key's name, RopeLayers has a 1 for each layer that is rotated.
	RopeLayers     []int `json:"no_rope_layers,omitempty"`
	NoRopeInterval int   `json:"no_rope_layer_interval,omitempty"`

	// Gemma 3's.
	QueryScalar    float64 `json:"query_pre_attn_scalar,omitempty"`
	LocalTheta     float64 `json:"rope_local_base_freq,omitempty"`
	SlidingPattern int     `json:"sliding_window_pattern,omitempty"`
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

	// Gemma 3 has these in place of the rest.
	Full    *hfRope `json:"full_attention,omitempty"`
	Sliding *hfRope `json:"sliding_attention,omitempty"`
}

// tokenIDs is null, a number or a list of them.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && text[0] != 'n' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]int32)(ids))
}

func (f *Folder) readLlama(s stamp) error {
	// The model's kind comes first: another kind may spell these keys differently.
	fam, err := familyOf(f.config)
	if err != nil {
		return err
	}
	hf, err := fam.decode(f.config)
	if err != nil {
		return err
	}
	if hf.Positions < 1 || s.Window < 0 || hf.InitStd < 0 || hf.InitStd > 1 {
		return errors.New("max_position_embeddings and swarm.window must be above 0, and initializer_range from 0 to 1")
	}
	c := llama.Config{
		Vocab: hf.Vocab, Width: hf.Width, FeedForward: hf.FeedForward, Layers: hf.Layers,
		Heads: hf.Heads, KVHeads: cmp.Or(hf.KVHeads, hf.Heads), HeadDim: cmp.Or(hf.HeadDim, hf.Width/max(hf.Heads, 1)),
		NormEps: hf.NormEps, Tied: hf.Tied, Context: cmp.Or(s.Context, min(hf.Positions, fineTuningContext)),
	}
	if err := hf.readRope(&c); err != nil {
		return err
	}
	if err := c.Validate(); err != nil { // A family's description visits each layer.
		return err
	}
	if err := fam.describe(hf, &c); err != nil {
		return err
	}
	f.Llama, f.positions, f.Window, f.InitStd, f.EOS = &c, hf.Positions, cmp.Or(s.Window, hf.Positions), hf.InitStd, hf.EOS
	return c.Validate()
}

// decode gives absent keys transformers' defaults.
func (fam family) decode(config map[string]json.RawMessage) (hfConfig, error) {
	hf := hfConfig{Vocab: 32000, Width: 4096, FeedForward: 11008, Layers: 32, Heads: 32, NormEps: 1e-6, InitStd: DefaultInitStd, RopeTheta: 10000}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal([]byte(fam.defaults), &keys); err != nil {
		return hf, err
	}
	maps.Copy(keys, config) // A null replaces a family's default too: it is how Mistral says "no window".
	text, err := json.Marshal(keys)
	if err != nil {
		return hf, err
	}
	err = json.Unmarshal(text, &hf)
	hf.Positions = cmp.Or(hf.Positions, 2048)
	return hf, err
}

// readRope reads the rotary positions of the layers that have no window.
func (hf hfConfig) readRope(c *llama.Config) error {
	key, rope := "rope_scaling", hf.RopeScaling
	if full := hf.RopeParameters.Full; full != nil {
		hf.RopeParameters, hf.RopeTheta = *full, cmp.Or(full.Theta, hf.RopeTheta)
	}
	if rope == (hfRope{}) {
		key, rope = "rope_parameters", hf.RopeParameters
	}
	if rope.Partial != 0 && rope.Partial != 1 {
		return unsupported("partial_rotary_factor", rope.Partial)
	}
	c.RopeTheta = cmp.Or(rope.Theta, hf.RopeTheta)
	switch kind := cmp.Or(rope.Type, rope.OldType); kind {
	case "", "default":
	case "linear":
		c.Variant.RopeStretch = rope.Factor
	case "llama3":
		c.RopeScaling = &llama.RopeScaling{
			Factor: rope.Factor, LowFreqFactor: rope.LowFreqFactor, HighFreqFactor: rope.HighFreqFactor,
			OriginalContext: cmp.Or(rope.OriginalContext, hf.Positions),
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
