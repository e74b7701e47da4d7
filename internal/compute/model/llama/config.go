// Package llama trains and runs the Llama architecture as Hugging Face defines
// it: RMSNorm, rotary positions, grouped-query attention and SwiGLU, with the
// same tensor names. A [Variant] describes how a related family departs from it.
package llama

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/swarm/swarm/engine"
)

// A Config is a model's shape. It may come from a peer or a file.
type Config struct {
	Vocab       int `json:"vocab"`
	Width       int `json:"width"`
	FeedForward int `json:"feed_forward"`
	Layers      int `json:"layers"`
	Heads       int `json:"heads"`
	KVHeads     int `json:"kv_heads"`
	HeadDim     int `json:"head_dim"`
	Context     int `json:"context"` // a training sample has at most Context+1 tokens

	NormEps     float64      `json:"norm_eps"`
	RopeTheta   float64      `json:"rope_theta"`
	RopeScaling *RopeScaling `json:"rope_scaling,omitempty"`

	Tied    bool `json:"tied,omitempty"` // the head is the embedding
	QKVBias bool `json:"qkv_bias,omitempty"`
	OutBias bool `json:"out_bias,omitempty"`
	MLPBias bool `json:"mlp_bias,omitempty"`

	Variant Variant `json:"variant,omitzero"`

	// LoRA freezes the model and trains adapters. Inference freezes it and
	// trains nothing. Under either, its tensors are stored as FrozenDType.
	LoRA        *LoRA        `json:"lora,omitempty"`
	Inference   bool         `json:"inference,omitempty"`
	FrozenDType engine.DType `json:"frozen_dtype,omitempty"`
}

// RopeScaling is Llama 3's stretching of the slow rotary frequencies.
type RopeScaling struct {
	Factor          float64 `json:"factor"`
	LowFreqFactor   float64 `json:"low_freq_factor"`
	HighFreqFactor  float64 `json:"high_freq_factor"`
	OriginalContext int     `json:"original_context"`
}

// LoRA adds Alpha/Rank * B*A to the weight of each projection in Targets.
type LoRA struct {
	Rank    int      `json:"rank"`
	Alpha   float64  `json:"alpha"`
	Targets []string `json:"targets"`
}

// Projections returns the names that [LoRA.Targets] may hold.
func Projections() []string {
	return []string{"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}
}

// Limits on a Config, all well above published models.
const (
	maxVocab       = 1 << 20
	maxWidth       = 1 << 15
	maxFeedForward = 1 << 17
	maxLayers      = 256
	maxHeads       = 256
	maxHeadDim     = 1024
	maxContext     = 1 << 17
	maxRank        = 1024
	maxBytes       = min(1<<38, math.MaxInt)
)

// Validate checks the shape. The other methods assume that it passes.
func (c Config) Validate() error {
	for _, f := range []struct {
		name       string
		value, max int
	}{
		{"vocabulary size", c.Vocab, maxVocab},
		{"width", c.Width, maxWidth},
		{"feed-forward width", c.FeedForward, maxFeedForward},
		{"number of layers", c.Layers, maxLayers},
		{"number of heads", c.Heads, maxHeads},
		{"number of key-value heads", c.KVHeads, maxHeads},
		{"head size", c.HeadDim, maxHeadDim},
		{"context", c.Context, maxContext},
	} {
		if f.value < 1 || f.value > f.max {
			return fmt.Errorf("the model's %s is %d; it must be from 1 to %d", f.name, f.value, f.max)
		}
	}
	switch {
	case c.Heads%c.KVHeads != 0:
		return fmt.Errorf("the %d heads must be a multiple of the %d key-value heads", c.Heads, c.KVHeads)
	case c.HeadDim%2 != 0:
		return fmt.Errorf("the head size (width / heads) is %d; rotary positions need an even one", c.HeadDim)
	case !positive(c.NormEps):
		return fmt.Errorf("the norm's epsilon is %v; it must be above 0", c.NormEps)
	case !positive(c.RopeTheta):
		return fmt.Errorf("the rotary base (theta) is %v; it must be above 0", c.RopeTheta)
	case c.frozen() && c.FrozenDType != engine.F32 && c.FrozenDType != engine.F16 && c.FrozenDType != engine.BF16:
		return fmt.Errorf("frozen weights of type %.20q are not supported; use F32, F16 or BF16", c.FrozenDType)
	case c.Inference && c.LoRA != nil:
		return errors.New("a model for inference takes no LoRA adapters; merge them first")
	}
	if err := errors.Join(c.RopeScaling.validate(), c.Variant.validate(), c.LoRA.validate()); err != nil {
		return err
	}
	return c.validateSize()
}

func (s *RopeScaling) validate() error {
	if s == nil || positive(s.Factor) && positive(s.LowFreqFactor) && positive(s.HighFreqFactor-s.LowFreqFactor) && s.OriginalContext > 0 {
		return nil
	}
	return fmt.Errorf("rotary scaling %+v needs positive values, and a high frequency factor above the low one", *s)
}

func (l *LoRA) validate() error {
	switch {
	case l == nil:
		return nil
	case l.Rank < 1 || l.Rank > maxRank:
		return fmt.Errorf("the LoRA rank is %d; it must be from 1 to %d", l.Rank, maxRank)
	case !positive(l.Alpha):
		return fmt.Errorf("the LoRA alpha is %v; it must be above 0", l.Alpha)
	case len(l.Targets) == 0:
		return fmt.Errorf("LoRA has no targets; choose from %s", strings.Join(Projections(), ", "))
	}
	for _, target := range l.Targets {
		if !slices.Contains(Projections(), target) {
			return fmt.Errorf("unknown LoRA target %.40q; choose from %s", target, strings.Join(Projections(), ", "))
		}
	}
	return nil
}

// validateSize refuses a model whose tensors this machine cannot address.
func (c Config) validateSize() error {
	var bytes float64 // cannot overflow
	for _, t := range c.Layout() {
		size := float64(t.DType.Size())
		for _, d := range t.Shape {
			size *= float64(d)
		}
		bytes += size + 64
	}
	if bytes > maxBytes {
		return fmt.Errorf("the model's weights take %.0f bytes; this machine's limit is %d", bytes, int64(maxBytes))
	}
	return nil
}

// positive reports whether x is above zero and finite as a float32.
func positive(x float64) bool { return float32(x) > 0 && x <= math.MaxFloat32 }

func (c Config) frozen() bool { return c.LoRA != nil || c.Inference }
