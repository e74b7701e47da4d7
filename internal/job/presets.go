package job

import (
	"cmp"
	"slices"
	"strings"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/job/modelspec"
)

const (
	defaultLlama  = "llama-small"
	mlpModel      = "mlp"
	convnetModel  = "convnet"
	externalModel = "torch"
)

// Models returns the names that Options.Model may hold, other than folders.
func Models() []string {
	return []string{"llama-tiny", defaultLlama, "llama-medium", mlpModel, convnetModel, externalModel}
}

type llamaPreset struct{ layers, width, heads, context int }

var llamaPresets = map[string]llamaPreset{
	"llama-tiny":   {2, 64, 4, 64},
	defaultLlama:   {4, 128, 4, 64},
	"llama-medium": {6, 384, 6, 256},
}

// config returns the preset as o changes it, with byte tokens.
func (p llamaPreset) config(o Options) (*llama.Config, error) {
	width, heads := cmp.Or(o.Width, p.width), cmp.Or(o.Heads, p.heads)
	if width%heads != 0 || width/heads%2 != 0 {
		return nil, optionErrorf("a width of %d does not split into %d heads of an even size; make --width a multiple of twice --heads", width, heads)
	}
	return &llama.Config{
		Vocab: 256, Width: width, Layers: cmp.Or(o.Layers, p.layers), Context: cmp.Or(o.Context, p.context),
		Heads: heads, KVHeads: heads, HeadDim: width / heads,
		FeedForward: (width + 5) / 6 * 16, // 8/3 of the width, rounded up to a multiple of 16
		NormEps:     1e-5, RopeTheta: 10000, Tied: true,
	}, nil
}

// mlpPreset returns a classifier for 28x28 images of ten classes. Hidden layers
// after the first are half as wide.
func mlpPreset(o Options) (*mlp.Config, error) {
	const maxLayers = 64
	if o.Layers > maxLayers {
		return nil, optionErrorf("--layers is %d; mlp may have up to %d", o.Layers, maxLayers)
	}
	width := cmp.Or(o.Width, 256)
	hidden := slices.Repeat([]int{(width + 1) / 2}, cmp.Or(o.Layers, 2))
	hidden[0] = width
	return &mlp.Config{Inputs: 784, Hidden: hidden, Classes: 10}, nil
}

// addLoRA freezes c and gives it adapters, if o asks for them.
func addLoRA(c *llama.Config, o Options) {
	if o.LoRARank == 0 {
		return
	}
	// Sorted, so that the order on the command line does not make another job.
	var targets []string
	for _, target := range o.LoRATargets {
		switch target = strings.ToLower(strings.TrimSpace(target)); {
		case target == "all" || target == "all-linear":
			targets = append(targets, llama.Projections()...)
		case slices.Contains(llama.Projections(), target+"_proj"):
			targets = append(targets, target+"_proj")
		default:
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		targets = llama.Projections()
	}
	slices.Sort(targets)
	c.LoRA = &llama.LoRA{Rank: o.LoRARank, Alpha: cmp.Or(o.LoRAAlpha, 2*float64(o.LoRARank)), Targets: slices.Compact(targets)}
	c.FrozenDType = engine.BF16 // until a base's weights say otherwise
}

// Defaults are the settings that a model trains with unless told otherwise.
type Defaults struct {
	Steps         int64 // or else
	Epochs        float64
	GlobalBatch   int
	LR            float64
	EvalSamples   int64
	ErrorFeedback float32 // the share of top-k's residual that is kept
}

var (
	loraFineTuning = Defaults{Epochs: 3, GlobalBatch: 16, LR: 3e-4, EvalSamples: 256}
	fullFineTuning = Defaults{Epochs: 3, GlobalBatch: 16, LR: 5e-5, EvalSamples: 256}
)

// defaults depend on the model alone, so that any fleet trains the same one.
// Error feedback helps the classifier and hurts transformers under AdamW.
func defaults(s modelspec.Spec) Defaults {
	switch {
	case s.External():
		return Defaults{Steps: 1000, GlobalBatch: 64, LR: 1e-3, EvalSamples: 10000}
	case s.Convnet != nil && s.Base != "":
		return Defaults{Steps: 750, GlobalBatch: 128, LR: 5e-4, EvalSamples: 10000, ErrorFeedback: 1}
	case s.Convnet != nil:
		return Defaults{Steps: 2250, GlobalBatch: 128, LR: 2e-3, EvalSamples: 10000, ErrorFeedback: 1}
	case s.MLP != nil && s.Base != "":
		return Defaults{Steps: 500, GlobalBatch: 512, LR: 5e-4, EvalSamples: 10000, ErrorFeedback: 1}
	case s.MLP != nil:
		return Defaults{Steps: 1500, GlobalBatch: 512, LR: 2e-3, EvalSamples: 10000, ErrorFeedback: 1}
	case s.Llama.LoRA != nil:
		return loraFineTuning
	case s.Base != "":
		return fullFineTuning
	}
	// Under Adam, the rate that a transformer bears falls as its width grows.
	d := Defaults{Steps: 750, GlobalBatch: 32, LR: min(2e-3, 0.384/float64(s.Llama.Width)), EvalSamples: 2048}
	if s.Llama.Width > 256 {
		d.Steps = 2000
	}
	if _, preset := llamaPresets[s.Name]; !preset {
		d.EvalSamples = 256
	}
	return d
}
