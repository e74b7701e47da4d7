package llama

import (
	"cmp"
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A rotary says which table of angles a layer uses.
type rotary int

const (
	unrotated     rotary = iota - 1
	usualRotary          // from [Config.RopeTheta]
	slidingRotary        // from [Variant.SlidingTheta]
)

func (v Variant) rotary(layer int) rotary {
	switch {
	case v.UnrotatedLayers.Has(layer):
		return unrotated
	case v.SlidingTheta != 0 && v.window(layer) > 0:
		return slidingRotary
	}
	return usualRotary
}

// frequencies returns, for each table of angles, the radians per position of each
// pair of a head's values. They and the angles are rounded to float32, as they were
// when published models were trained.
func (c Config) frequencies() [][]float32 {
	usual := c.plainFrequencies(c.RopeTheta)
	for i, f := range usual {
		usual[i] = float32(c.RopeScaling.apply(float64(f)) / cmp.Or(c.Variant.RopeStretch, 1))
	}
	if c.Variant.SlidingTheta == 0 {
		return [][]float32{usualRotary: usual}
	}
	return [][]float32{usualRotary: usual, slidingRotary: c.plainFrequencies(c.Variant.SlidingTheta)}
}

func (c Config) plainFrequencies(theta float64) []float32 {
	frequencies := make([]float32, c.HeadDim/2)
	for i := range frequencies {
		exponent := float32(2*i) / float32(c.HeadDim)
		frequencies[i] = 1 / float32(math.Pow(theta, float64(exponent)))
	}
	return frequencies
}

// RopeDivisors returns what RopeScaling divides each rotary frequency by.
func (c Config) RopeDivisors() []float32 {
	divisors := c.plainFrequencies(c.RopeTheta)
	for i, f := range divisors {
		divisors[i] = float32(float64(f) / c.RopeScaling.apply(float64(f)))
	}
	return divisors
}

// apply slows down the frequencies that turned only a few times in the original
// context, leaves the fast ones, and blends those between.
func (s *RopeScaling) apply(frequency float64) float64 {
	if s == nil {
		return frequency
	}
	turns := float64(s.OriginalContext) * frequency / (2 * math.Pi)
	kept := min(max((turns-s.LowFreqFactor)/(s.HighFreqFactor-s.LowFreqFactor), 0), 1)
	return frequency * (kept + (1-kept)/s.Factor)
}

// newAngles returns empty tables of angles for so many positions.
func (c Config) newAngles(arena *nn.Arena, positions int) []kernel.Matrix {
	var tables []kernel.Matrix
	for range c.frequencies() {
		tables = append(tables, arena.Matrix(positions, c.HeadDim))
	}
	return tables
}

// fillAngles sets the first rows of each table to the cosines and then the sines
// of the positions from first on.
func fillAngles(tables []kernel.Matrix, frequencies [][]float32, first, rows int) {
	for n, table := range tables {
		for i := range rows {
			row := table.Row(i)
			for j, f := range frequencies[n] {
				sin, cos := math.Sincos(float64(float32(first+i) * f))
				row[j], row[table.Cols/2+j] = float32(cos), float32(sin)
			}
		}
	}
}

// rotate turns q and k by their positions or, if sign is -1, their gradients back.
func (b *block) rotate(t *nn.Thread, w *workspace, q, k kernel.Matrix, sign float32) {
	if b.rotary == unrotated {
		return
	}
	table, half := &w.angles[b.rotary], b.dim/2
	for i, end := t.Share(q.Rows); i < end; i++ {
		angles := table.Row(w.positions[i])
		kernel.Rotate(q.Row(i), angles[:half], angles[half:], sign)
		kernel.Rotate(k.Row(i), angles[:half], angles[half:], sign)
	}
	t.Sync()
	t.Count(q.Rows, q.Cols+k.Cols, 3, 2)
	t.Lap("rotary", b.layer, optrace.Elementwise)
}
