// Package mlp trains and runs linear layers with ReLU between them: a classifier with a
// softmax cross-entropy loss, or a regression with a squared error.
package mlp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/swarm/swarm/engine"
)

// A Config is a classifier's shape. It may come from a peer or a file.
type Config struct {
	Inputs  int   `json:"inputs"`
	Hidden  []int `json:"hidden"`
	Classes int   `json:"classes"`

	// A feature x enters the first layer as (x - Mean) / Std. Each holds one
	// value for all inputs, or one per input; empty means 0 and 1.
	Mean []float32 `json:"mean,omitempty"`
	Std  []float32 `json:"std,omitempty"`

	// Target is set for a regression, whose Classes is 1. The first release knows nothing of
	// it, and refuses so few classes.
	Target *Target `json:"target,omitempty"`
}

// A Target scales a regression. The last layer gives (label - Mean) / Std, and the loss is
// the square of its error, so that always answering the mean has a loss of 1.
type Target struct {
	Mean float32 `json:"mean"`
	Std  float32 `json:"std"`
}

// RMSE returns the error in the label's unit that a mean loss stands for.
func (t Target) RMSE(loss float64) float64 { return math.Sqrt(loss) * float64(t.Std) }

// Limits on a Config.
const (
	maxHiddenLayers = 64
	maxWidth        = 1 << 20
	maxParameters   = 1 << 28
)

// Validate checks the shape. The other methods assume that it passes.
func (c Config) Validate() error {
	if len(c.Hidden) > maxHiddenLayers {
		return fmt.Errorf("the classifier has %d hidden layers; the limit is %d", len(c.Hidden), maxHiddenLayers)
	}
	if t := c.Target; t != nil && (c.Classes != 1 || !finite(t.Mean) || t.Std <= 0 || !finite(t.Std) || !finite(1/t.Std)) {
		return fmt.Errorf("a regression needs one output, and a finite mean and deviation of its label, not %d and %+v", c.Classes, *t)
	}
	if c.Classes < 2 && c.Target == nil {
		return fmt.Errorf("a classifier needs at least 2 classes, not %d", c.Classes)
	}
	var parameters, previous int64
	for _, width := range c.widths() {
		if width < 1 || width > maxWidth {
			return fmt.Errorf("the classifier's layer sizes are %v; each must be from 1 to %d", c.widths(), maxWidth)
		}
		parameters += previous * int64(width)
		previous = int64(width)
	}
	if parameters > maxParameters {
		return fmt.Errorf("the classifier has %d weights; the limit is %d", parameters, maxParameters)
	}
	for _, values := range [][]float32{c.Mean, c.Std} {
		if len(values) > 1 && len(values) != c.Inputs {
			return fmt.Errorf("%d means or deviations for %d inputs; give one, or one for each", len(values), c.Inputs)
		}
	}
	if i := slices.IndexFunc(c.Mean, func(m float32) bool { return !finite(m) }); i >= 0 {
		return fmt.Errorf("input %d has mean %v; it must be finite", i, c.Mean[i])
	}
	if i := slices.IndexFunc(c.Std, func(s float32) bool { return s <= 0 || !finite(s) || !finite(1/s) }); i >= 0 {
		return fmt.Errorf("input %d has standard deviation %v; it must be finite and above 0", i, c.Std[i])
	}
	return nil
}

func finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// widths returns the size of the input and of each layer's output.
func (c Config) widths() []int {
	return slices.Concat([]int{c.Inputs}, c.Hidden, []int{c.Classes})
}

// Layout lists each layer's weight, shaped (out, in), and bias.
func (c Config) Layout() engine.Layout {
	var layout engine.Layout
	widths := c.widths()
	for i, out := range widths[1:] {
		layout = append(layout,
			engine.Tensor{Name: fmt.Sprintf("layers.%d.weight", i), Shape: []int{out, widths[i]}, DType: engine.F32, Role: engine.Trained},
			engine.Tensor{Name: fmt.Sprintf("layers.%d.bias", i), Shape: []int{out}, DType: engine.F32, Role: engine.Trained})
	}
	return layout
}

// Init fills the weights as torch.nn.Linear would: uniformly within ±1/sqrt(in).
func (c Config) Init(weights []float32, seed uint64) {
	widths := c.widths()
	for i, span := range c.Layout().Spans() {
		rng := rand.New(rand.NewPCG(seed, uint64(i)))
		bound := 1 / math.Sqrt(float64(widths[i/2]))
		for j := span.Start; j < span.End; j++ {
			weights[j] = float32(bound * (2*rng.Float64() - 1))
		}
	}
}
