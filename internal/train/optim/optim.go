// Package optim is the optimizers and their learning-rate schedule.
package optim

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// Kind names an optimizer.
type Kind string

// The optimizers.
const (
	AdamW Kind = "adamw"
	SGD   Kind = "sgd" // with momentum, and no weight decay
)

const (
	beta1       = 0.9 // also SGD's momentum
	beta2       = 0.99
	epsilon     = 1e-8
	weightDecay = 0.1 // on matrices

	maxNorm   = 1
	warmUp    = 0.05 // of the run
	finalRate = 0.1  // of the peak
)

// Rate returns the learning rate of a step, counted from 1: a linear warm-up on
// a cosine decay.
func Rate(peak float64, step, steps int64) float64 {
	progress := min(float64(step)/float64(steps), 1)
	return peak * min(progress/warmUp, 1) * (finalRate + (1-finalRate)*(1+math.Cos(math.Pi*progress))/2)
}

// Clip returns the factor that brings a gradient of that norm within the limit.
func Clip(norm float64) float64 { return min(1, maxNorm/(norm+1e-6)) }

// State is an optimizer's memory of a model's weights.
type State struct {
	First  []float32 // moment
	Second []float32 // moment; AdamW only
}

// NewState returns the state before the first step.
func NewState(kind Kind, weights int) State {
	s := State{First: make([]float32, weights)}
	if kind == AdamW {
		s.Second = make([]float32, weights)
	}
	return s
}

// A Step is one update of one tensor.
type Step struct {
	Rate   float64
	Scale  float64 // of the gradient
	Count  int64   // of this tensor's updates, this one included
	Matrix bool    // it has two dimensions or more
}

// Apply updates values [start, end) of weights, and zeroes them in gradient.
func (s State) Apply(step Step, weights, gradient []float32, start, end int) {
	x, g, m := weights[start:end], gradient[start:end], s.First[start:end]
	if s.Second == nil {
		momentum(x, m, g, float32(step.Scale), float32(step.Rate))
		return
	}
	shrink := 1.0
	if step.Matrix {
		shrink -= step.Rate * weightDecay
	}
	kernel.AdamW(x, m, s.Second[start:end], g, kernel.AdamStep{
		GradScale: float32(step.Scale), Beta1: beta1, Beta2: beta2, Eps: epsilon, Shrink: float32(shrink),
		StepSize:     float32(step.Rate / (1 - math.Pow(beta1, float64(step.Count)))),
		InvSqrtBias2: float32(1 / math.Sqrt(1-math.Pow(beta2, float64(step.Count)))),
	})
}

func momentum(x, velocity, g []float32, scale, rate float32) {
	const tiny = 1e-30 // below this a dead unit's velocity would go subnormal
	for i := range x {
		v := beta1*velocity[i] + scale*g[i]
		if -tiny < v && v < tiny {
			v = 0
		}
		x[i] -= rate * v
		velocity[i], g[i] = v, 0
	}
}
