// Package convnet trains and runs a classifier of pictures: 3x3 convolutions, each with
// max pooling and ReLU, and then linear layers with a softmax cross-entropy loss.
//
// It has no batch normalisation, so a sample's gradient does not depend on which others
// a worker was given with it.
package convnet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
)

// A Config is a convnet's shape. It may come from a peer or a file.
type Config struct {
	// A sample is bytes in the order row, column, channel. Each enters as (byte - Mean) / Std.
	Height   int     `json:"height"`
	Width    int     `json:"width"`
	Channels int     `json:"channels"` // 1 is grey, and 3 is red, green and blue.
	Mean     float32 `json:"mean"`
	Std      float32 `json:"std"`

	// Filters has an entry for each convolution, after which the sides are half as long.
	Filters []int `json:"filters"`

	// Averaged says that the linear layers get each filter's mean over the picture, and not all its values.
	Averaged bool  `json:"averaged,omitempty"`
	Hidden   []int `json:"hidden,omitempty"`
	Classes  int   `json:"classes"`

	Augment Augment `json:"augment,omitzero"`

	// Smoothing is the share of a label that training spreads over all classes. It keeps a
	// model that has learnt a few pictures by heart from being sure of its mistakes.
	Smoothing float32 `json:"smoothing,omitempty"`
}

// Limits on a Config.
const (
	MaxSide    = 512
	MaxLayers  = 9
	MaxFilters = 1024

	// FilterStep divides every number of filters.
	FilterStep = kernel.MaxLanes

	maxWidth      = 1 << 16
	maxParameters = 1 << 26

	// maxMapValues bounds one sample's activations in a layer. With passSamples, it keeps their places within 31 bits.
	maxMapValues = 1 << 23
)

// Validate checks the shape. The other methods assume that it passes.
func (c Config) Validate() error {
	outside := func(limit int) func(int) bool { return func(n int) bool { return n < 1 || n > limit } }
	switch {
	case slices.ContainsFunc([]int{c.Height, c.Width}, outside(MaxSide)):
		return fmt.Errorf("the convnet takes pictures of %dx%d; each side must be from 1 to %d", c.Width, c.Height, MaxSide)
	case c.Channels != 1 && c.Channels != 3:
		return fmt.Errorf("the convnet takes pictures of %d channels; they must have 1 or 3", c.Channels)
	case outside(MaxLayers)(len(c.Filters)) || len(c.Hidden) > MaxLayers:
		return fmt.Errorf("the convnet has %d convolutions and %d hidden layers; it needs a convolution, and may have %d of each", len(c.Filters), len(c.Hidden), MaxLayers)
	case slices.ContainsFunc(c.Filters, func(n int) bool { return outside(MaxFilters)(n) || n%FilterStep != 0 }):
		return fmt.Errorf("the convnet's layers have %v filters; each must have a multiple of %d, up to %d", c.Filters, FilterStep, MaxFilters)
	case c.Classes < 2 || slices.ContainsFunc(c.widths()[1:], outside(maxWidth)):
		return fmt.Errorf("the convnet's linear layers have %v outputs; each may have up to %d, and the last needs at least 2 classes", c.widths()[1:], maxWidth)
	case !(0 <= c.Smoothing && c.Smoothing < 1):
		return fmt.Errorf("the convnet's label smoothing is %v; it must be from 0 to under 1", c.Smoothing)
	case !(math.Abs(float64(c.Mean)) <= 255 && c.Std >= 1e-3 && c.Std <= 255):
		return fmt.Errorf("the convnet's pixels have mean %v and deviation %v, which bytes cannot have", c.Mean, c.Std)
	}
	for _, m := range c.maps(1) {
		if values := m.Height * m.Width * m.Channels; values > maxMapValues {
			return fmt.Errorf("a layer of the convnet has %d values for each picture; the limit is %d, so use smaller pictures or fewer filters", values, maxMapValues)
		}
	}
	var parameters int64
	for _, t := range c.Layout() {
		parameters += int64(t.Shape[0]) * int64(fanIn(t))
	}
	if parameters > maxParameters {
		return fmt.Errorf("the convnet has %d weights; the limit is %d", parameters, maxParameters)
	}
	return c.Augment.validate()
}

// Inputs returns the bytes in a sample.
func (c Config) Inputs() int { return c.Height * c.Width * c.Channels }

// maps returns the shape of the pictures, and of each convolution's output.
func (c Config) maps(samples int) []kernel.Maps {
	maps := []kernel.Maps{{Samples: samples, Height: c.Height, Width: c.Width, Channels: c.Channels}}
	for i, filters := range c.Filters {
		maps = append(maps, maps[i].Pooled(filters))
	}
	return maps
}

// widths returns the size of the first linear layer's input, and of each one's output.
func (c Config) widths() []int {
	last := c.maps(1)[len(c.Filters)]
	features := last.Channels
	if !c.Averaged {
		features *= last.Height * last.Width
	}
	return slices.Concat([]int{features}, c.Hidden, []int{c.Classes})
}

// Layout lists each layer's weight and bias. A convolution's weight is shaped (out, 3, 3, in),
// and a linear layer's (out, in). Features are in the order row, column, filter.
func (c Config) Layout() (layout engine.Layout) {
	add := func(kind string, i int, shape ...int) {
		layout = append(layout,
			engine.Tensor{Name: fmt.Sprintf("%s.%d.weight", kind, i), Shape: shape, DType: engine.F32, Role: engine.Trained},
			engine.Tensor{Name: fmt.Sprintf("%s.%d.bias", kind, i), Shape: []int{shape[0]}, DType: engine.F32, Role: engine.Trained})
	}
	maps, widths := c.maps(1), c.widths()
	for i, filters := range c.Filters {
		add("conv", i, filters, kernel.KernelSide, kernel.KernelSide, maps[i].Channels)
	}
	for i, out := range widths[1:] {
		add("linear", i, out, widths[i])
	}
	return layout
}

func fanIn(t engine.Tensor) int { return engine.Tensor{Shape: t.Shape[1:]}.Len() }

// Init fills the weights uniformly within ±1/sqrt(in), as PyTorch's layers would, and clears the biases.
func (c Config) Init(weights []float32, seed uint64) {
	layout := c.Layout()
	clear(weights)
	for i, span := range layout.Spans() {
		rng := rand.New(rand.NewPCG(seed, uint64(i)))
		bound := 1 / math.Sqrt(float64(fanIn(layout[i])))
		for j := span.Start; j < span.End && len(layout[i].Shape) > 1; j++ {
			weights[j] = float32(bound * (2*rng.Float64() - 1))
		}
	}
}

// Activations returns the values that the convolutions read and write for one sample.
func (c Config) Activations() (values int) {
	for _, m := range c.maps(1) {
		values += m.Height * m.Width * m.Channels
	}
	return values
}

// FLOPs returns about the arithmetic of training on one sample. The backward pass of a
// convolution, which skips what has no gradient, is taken as half of its forward pass.
func (c Config) FLOPs() (flops float64) {
	maps, widths := c.maps(1), c.widths()
	for i, filters := range c.Filters {
		flops += 3 * float64(maps[i].Height*maps[i].Width) * float64(kernel.KernelSide*kernel.KernelSide*maps[i].Channels*filters)
	}
	for i, out := range widths[1:] {
		flops += 6 * float64(widths[i]) * float64(out)
	}
	return flops
}
