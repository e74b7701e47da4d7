package export

import (
	"cmp"
	"fmt"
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

	// blocks has the model's layer for each of llama.cpp's, or blank for one that adds nothing to the stream.
	blocks []int
}

const blank = -1

// What llama.cpp and Ollama take for granted.
const (
	smolLM3Period  = 4 // Every fourth layer is not rotated.
	gemma3Period   = 6 // Every sixth layer has no window.
	maxBlocks      = 512
	gemma27BLayers = 62 // That model's scores are scaled by width / heads, and not by the head size.
)

func architectureOf(c llama.Config) (architecture, error) {
	a, v := architecture{Config: c}, c.Variant
	a.blocks = arrange(c.Layers, 1, func(int) bool { return true })
	switch {
	case v.OutputNorms:
		a.name, a.blocks = "gemma3", arrange(c.Layers, gemma3Period, func(layer int) bool { return !v.SlidingLayers.Has(layer) })
	case v.HeadNorms:
		a.name = "qwen3"
	case v.UnrotatedLayers != "":
		a.name, a.interleaved, a.blocks = "smollm3", true, arrange(c.Layers, smolLM3Period, v.UnrotatedLayers.Has)
	case c.QKVBias && !c.OutBias && c.RopeScaling == nil && c.Heads*c.HeadDim == c.Width:
		a.name = "qwen2"
		return a, nil
	default: // Only this kind may have any bias, and Llama 3's rotary scaling.
		a.name, a.interleaved = "llama", true
		return a, nil
	}
	switch {
	case c.QKVBias || c.OutBias || c.MLPBias || c.RopeScaling != nil:
		return a, fmt.Errorf("llama.cpp's %s has neither biases nor llama3 rotary scaling", a.name)
	case len(a.blocks) > maxBlocks:
		return a, fmt.Errorf("its kinds of layer come in an order that would take %d layers in llama.cpp, whose limit is %d", len(a.blocks), maxBlocks)
	}
	return a, nil
}

// arrange places layers in order so that the last block of each period, and no other, has
// a layer that is special. Published models are so already; others get blanks between.
func arrange(layers, period int, special func(layer int) bool) (blocks []int) {
	for layer := range layers {
		for ((len(blocks)+1)%period == 0) != special(layer) {
			blocks = append(blocks, blank)
		}
		blocks = append(blocks, layer)
	}
	return blocks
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
	count("block_count", len(a.blocks))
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
}

// queryFactor returns what queries must be multiplied by, since llama.cpp chooses the scores' scale itself.
func (a architecture) queryFactor() float32 {
	assumed := a.HeadDim
	if a.name == "gemma3" && len(a.blocks) == gemma27BLayers {
		assumed = a.Width / a.Heads
	}
	return float32(math.Sqrt(float64(assumed) / cmp.Or(a.Variant.ScoreDim, float64(a.HeadDim))))
}
