package roofline

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/modelspec"
)

// TrainingWork counts the matrix products in one forward and backward pass
// over a batch, whichever engine makes it. Bytes count each operand once.
func TrainingWork(s modelspec.Spec, batch int) (flops, bytes float64) {
	rows := float64(batch)
	if c := s.Convnet; c != nil {
		return rows * c.FLOPs(), 3 * 4 * (float64(c.Layout().Len(engine.Trained)) + rows*float64(c.Activations()))
	}
	if c := s.Llama; c != nil {
		rows *= float64(c.Context)
		// Attention is six products, each over half the context on average, and
		// passes over its queries, keys, values and output three times.
		values := rows * float64(c.Layers) * float64(c.Heads*c.HeadDim)
		flops, bytes = 6*values*float64(c.Context), 3*4*4*values
	}
	for i, t := range s.Layout() {
		lookupOnly := i == 0 && s.Llama != nil && !s.Llama.Tied // the embedding
		if len(t.Shape) != 2 || lookupOnly {
			continue
		}
		products := 2.0 // forward, and for the input's gradient
		if t.Role == engine.Trained {
			products++
		}
		flops += products * 2 * rows * float64(t.Len())
		bytes += products * 4 * (float64(t.Len()) + rows*float64(t.Shape[0]+t.Shape[1]))
	}
	return flops, bytes
}
