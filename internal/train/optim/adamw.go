package optim

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
)

const weightDecay = 0.1 // It applies to matrices only.

func (o *Optimizer) adamW(u update) { o.adam(u, 1, 0.9, 0.99) }

// adam is AdamW whose step, but not its decay, is boost times the rate's.
func (o *Optimizer) adam(u update, boost, beta1, beta2 float64) {
	const epsilon = 1e-8
	shrink, count := 1.0, float64(o.updates[u.tensor])
	if len(o.layout[u.tensor].Shape) > 1 {
		shrink -= u.Rate * weightDecay
	}
	kernel.AdamW(u.Weights[u.start:u.end], o.first[u.start:u.end], o.second[u.start:u.end], u.Gradient[u.start:u.end], kernel.AdamStep{
		GradScale: float32(u.Scale), Beta1: float32(beta1), Beta2: float32(beta2), Eps: epsilon, Shrink: float32(shrink),
		StepSize:     float32(boost * u.Rate / (1 - math.Pow(beta1, count))),
		InvSqrtBias2: float32(1 / math.Sqrt(1-math.Pow(beta2, count))),
	})
}
