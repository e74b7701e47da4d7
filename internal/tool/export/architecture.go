package export

import (
	"cmp"
	"errors"
	"math"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/store/gguf"
)

// An architecture is a model as one of llama.cpp's own kinds.
type architecture struct {
	llama.Config
	name string

	// interleaved says that llama.cpp rotates neighbouring values of a head together,
	// where transformers pairs each value of its first half with one of the second.
	interleaved bool

	period int // Gemma 3 has a layer with no window after every period-1 that have one.
}

// What llama.cpp and Ollama take for granted.
const (
	smolLM3Period  = 4  // Every fourth layer is not rotated.
	gemma3Period   = 6  // Ollama has no other.
	gemma27BLayers = 62 // That model's scores are scaled by width / heads, and not by the head size.
)

func architectureOf(c llama.Config) (architecture, error) {
	a, v := architecture{Config: c}, c.Variant
	switch {
	case v.OutputNorms:
		a.name, a.period = "gemma3", gemma3Period
		slides := func(layer int) bool { return (layer+1)%a.period != 0 }
		for p := 1; v.SlidingLayers != llama.LayersWhere(c.Layers, slides); p++ {
			if p > c.Layers+1 {
				return a, errors.New("llama.cpp needs its sliding-window layers to repeat in a fixed pattern, and its layer_types do not")
			}
			a.period = p
		}
	case v.HeadNorms:
		a.name = "qwen3"
	case v.UnrotatedLayers != "":
		a.name, a.interleaved = "smollm3", true
		if v.UnrotatedLayers != llama.LayersWhere(c.Layers, func(layer int) bool { return (layer+1)%smolLM3Period == 0 }) {
			return a, errors.New("llama.cpp leaves every fourth layer of SmolLM3 without rotary positions, and its no_rope_layers differ")
		}
	case c.QKVBias && !c.OutBias && c.RopeScaling == nil && c.Heads*c.HeadDim == c.Width:
		a.name = "qwen2"
		return a, nil
	default: // Only this kind may have any bias, and Llama 3's rotary scaling.
		a.name, a.interleaved = "llama", true
		return a, nil
	}
	if c.QKVBias || c.OutBias || c.MLPBias || c.RopeScaling != nil {
		return a, errors.New("llama.cpp's " + a.name + " has neither biases nor llama3 rotary scaling")
	}
	return a, nil
}

// describe sets the keys that give the model's shape. Window is the longest context that it knows.
func (a architecture) describe(file *gguf.File, window int, log zerolog.Logger) {
	count := func(key string, n int) { gguf.Set(file, a.name+"."+key, uint32(min(int64(n), math.MaxInt32))) }
	number := func(key string, x float64) { gguf.Set(file, a.name+"."+key, float32(x)) }
	v := a.Variant
	if a.name != "gemma3" && v.SlidingWindow > 0 && v.SlidingWindow < window {
		window = v.SlidingWindow
		log.Warn().Msgf("llama.cpp has no sliding window for this family, so the file gives the window's %d tokens as the context; it computes a longer text differently", window)
	}
	gguf.Set(file, "general.architecture", a.name)
	count("vocab_size", a.Vocab)
	count("context_length", window)
	count("embedding_length", a.Width)
	count("feed_forward_length", a.FeedForward)
	count("block_count", a.Layers)
	count("attention.head_count", a.Heads)
	count("attention.head_count_kv", a.KVHeads)
	count("attention.key_length", a.HeadDim)
	count("attention.value_length", a.HeadDim)
	number("attention.layer_norm_rms_epsilon", a.NormEps)
	count("rope.dimension_count", a.HeadDim)
	number("rope.freq_base", a.RopeTheta)
	if v.RopeStretch != 0 {
		gguf.Set(file, a.name+".rope.scaling.type", "linear")
		number("rope.scaling.factor", v.RopeStretch)
	}
	if a.name != "gemma3" {
		return
	}
	count("attention.sliding_window", cmp.Or(v.SlidingWindow, window))
	number("rope.freq_base_swa", cmp.Or(v.SlidingTheta, a.RopeTheta))
	number("rope.local.freq_base", cmp.Or(v.SlidingTheta, a.RopeTheta)) // Ollama's names
	number("rope.global.freq_base", a.RopeTheta)
	if a.period != gemma3Period {
		count("attention.sliding_window_pattern", a.period)
		log.Warn().Msgf("Ollama will compute this model wrongly: it takes every sixth layer of Gemma 3 to have no window, and here it is one in %d. llama.cpp reads that from the file", a.period)
	}
}

// queryFactor returns what queries must be multiplied by, since llama.cpp chooses the scores' scale itself.
func (a architecture) queryFactor() float32 {
	assumed := a.HeadDim
	if a.name == "gemma3" && a.Layers == gemma27BLayers {
		assumed = a.Width / a.Heads
	}
	return float32(math.Sqrt(float64(assumed) / cmp.Or(a.Variant.ScoreDim, float64(a.HeadDim))))
}
