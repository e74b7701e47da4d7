package llama

import (
	"errors"
	"fmt"
	"strings"
)

// A Variant is how a family departs from Llama. The zero Variant is Llama itself.
type Variant struct {
	// HeadNorms puts each head's query and key through an RMSNorm before they are rotated.
	HeadNorms bool `json:"head_norms,omitempty"`

	// OutputNorms puts the outputs of attention and of the feed-forward layer through
	// an RMSNorm before they are added to the stream.
	OutputNorms bool `json:"output_norms,omitempty"`

	// NormOffset makes every norm multiply by one plus its weight.
	NormOffset bool `json:"norm_offset,omitempty"`

	// ScaledEmbedding multiplies a token's embedding by the square root of the width.
	ScaledEmbedding bool `json:"scaled_embedding,omitempty"`

	// GELU gates the feed-forward layer in place of SiLU.
	GELU bool `json:"gelu,omitempty"`

	// ScoreDim, if not zero, takes the head size's place in the scores' factor of 1/sqrt(head size).
	ScoreDim float64 `json:"score_dim,omitempty"`

	// RopeStretch, if not zero, divides the rotary frequencies.
	RopeStretch float64 `json:"rope_stretch,omitempty"`

	// In SlidingLayers a token attends to only SlidingWindow tokens, itself included. If
	// SlidingTheta is not zero, it is their rotary base, and their frequencies are not scaled.
	SlidingLayers LayerSet `json:"sliding_layers,omitempty"`
	SlidingWindow int      `json:"sliding_window,omitempty"`
	SlidingTheta  float64  `json:"sliding_theta,omitempty"`

	// UnrotatedLayers have no rotary positions.
	UnrotatedLayers LayerSet `json:"unrotated_layers,omitempty"`
}

// A LayerSet has a digit for each layer from the first on: 1 if it is in the set, and 0 if not.
// The empty set is "".
type LayerSet string

// LayersWhere returns the set of those of so many layers for which is holds.
func LayersWhere(layers int, is func(layer int) bool) LayerSet {
	digits := []byte(strings.Repeat("0", layers))
	for layer := range digits {
		if is(layer) {
			digits[layer] = '1'
		}
	}
	return LayerSet(strings.TrimRight(string(digits), "0"))
}

// Has reports whether a layer is in the set.
func (s LayerSet) Has(layer int) bool { return layer < len(s) && s[layer] == '1' }

func (v Variant) validate() error {
	for _, x := range []float64{v.ScoreDim, v.RopeStretch, v.SlidingTheta} {
		if x != 0 && !positive(x) {
			return fmt.Errorf("an attention scale, a rotary factor or a rotary base is %v; it must be above 0", x)
		}
	}
	switch {
	case len(v.SlidingLayers) > maxLayers || len(v.UnrotatedLayers) > maxLayers:
		return fmt.Errorf("the model describes more than %d layers", maxLayers)
	case v.SlidingWindow < 0 || v.SlidingWindow > maxDecoderTokens:
		return fmt.Errorf("the sliding window is %d; it must be from 1 to %d", v.SlidingWindow, maxDecoderTokens)
	case v.SlidingWindow == 0 && v.SlidingLayers != "":
		return errors.New("the model has sliding-window layers, but no window")
	}
	return nil
}

// TrainsAsLlama reports whether an engine that knows no variants finds the same loss
// and gradient. A window that holds the whole context hides nothing.
func (c Config) TrainsAsLlama() bool {
	v := c.Variant
	if v.SlidingWindow >= c.Context {
		v.SlidingLayers, v.SlidingWindow = "", 0
	}
	return v == Variant{}
}

// window returns how many tokens a layer attends to, or 0 for all.
func (v Variant) window(layer int) int {
	if v.SlidingLayers.Has(layer) {
		return v.SlidingWindow
	}
	return 0
}
