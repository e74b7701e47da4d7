package llama

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// frequencies returns the radians per position of each pair of a head's values.
// They and the angles are rounded to float32, as they were when published
// models were trained.
func (c Config) frequencies() []float32 {
	frequencies := make([]float32, c.HeadDim/2)
	for i := range frequencies {
		exponent := float32(2*i) / float32(c.HeadDim)
		f := 1 / float32(math.Pow(c.RopeTheta, float64(exponent)))
		frequencies[i] = float32(c.RopeScaling.apply(float64(f)))
	}
	return frequencies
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

// fillAngles sets table's rows to the cosines and then the sines of the
// positions from first on.
func fillAngles(table kernel.Matrix, frequencies []float32, first int) {
	for i := range table.Rows {
		row := table.Row(i)
		for j, f := range frequencies {
			sin, cos := math.Sincos(float64(float32(first+i) * f))
			row[j], row[len(frequencies)+j] = float32(cos), float32(sin)
		}
	}
}

// rotate turns q and k by their positions or, if sign is -1, their gradients back.
func (w *workspace) rotate(t *nn.Thread, q, k kernel.Matrix, sign float32, layer int) {
	half := w.angles.Cols / 2
	for i, end := t.Share(q.Rows); i < end; i++ {
		angles := w.angles.Row(w.positions[i])
		kernel.Rotate(q.Row(i), angles[:half], angles[half:], sign)
		kernel.Rotate(k.Row(i), angles[:half], angles[half:], sign)
	}
	t.Sync()
	t.Count(q.Rows, q.Cols+k.Cols, 3, 2)
	t.Lap("rotary", layer, optrace.Elementwise)
}
