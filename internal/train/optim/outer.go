package optim

// Average is Apply for a step whose Gradient, times its Scale, is the mean of how far
// workers' local steps took the weights back. It moves the weights that way, with that
// much Nesterov momentum, and ignores the step's Rate. Under Muon, the tensors that it
// leaves to AdamW get half of it: their steps are large already, and would overshoot.
//
// Its momentum takes the place of the optimizer's own, so [Optimizer.Reset] must come
// between the two kinds of step.
func (o *Optimizer) Average(step Step, momentum float32, tensor, start, end int) {
	if o.orthogonal != nil && !o.hidden[tensor] {
		momentum /= 2
	}
	x, g, velocity := step.Weights[start:end], step.Gradient[start:end], o.first[start:end]
	scale := float32(step.Scale)
	for i := range x {
		mean := scale * g[i]
		v := flush(momentum*velocity[i] + mean)
		x[i] -= mean + momentum*v
		velocity[i], g[i] = v, 0
	}
}

// Reset forgets all earlier steps.
func (o *Optimizer) Reset() {
	clear(o.first)
	clear(o.second)
	clear(o.updates)
}
