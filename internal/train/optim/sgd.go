package optim

func (o *Optimizer) sgd(u update) {
	const momentum = 0.9
	x, g, velocity := u.Weights[u.start:u.end], u.Gradient[u.start:u.end], o.first[u.start:u.end]
	scale, rate := float32(u.Scale), float32(u.Rate)
	for i := range x {
		v := flush(momentum*velocity[i] + scale*g[i])
		x[i] -= rate * v
		velocity[i], g[i] = v, 0
	}
}

// flush returns 0 for a velocity so small that a dead unit's would go subnormal, which is slow.
func flush(v float32) float32 {
	const tiny = 1e-30
	if -tiny < v && v < tiny {
		return 0
	}
	return v
}
