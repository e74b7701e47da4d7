package optim

func (o *Optimizer) sgd(u update) {
	const momentum = 0.9
	const tiny = 1e-30 // Below this, a dead unit's velocity would go subnormal.
	x, g, velocity := u.Weights[u.start:u.end], u.Gradient[u.start:u.end], o.first[u.start:u.end]
	scale, rate := float32(u.Scale), float32(u.Rate)
	for i := range x {
		v := momentum*velocity[i] + scale*g[i]
		if -tiny < v && v < tiny {
			v = 0
		}
		x[i] -= rate * v
		velocity[i], g[i] = v, 0
	}
}
