package optim

import "math"

// Rate returns the optimizer's learning rate once that share of the run is done. A schedule
// that holds its peak does so for delay longer, which is a share of the run too.
func (k Kind) Rate(peak, done, delay float64) float64 {
	return k.method().schedule(peak, min(done, 1), delay)
}

// cosine is a linear warm-up on a cosine decay.
func cosine(peak, done, _ float64) float64 {
	const warmUp, floor = 0.05, 0.1 // of the run, and of the peak
	return peak * min(done/warmUp, 1) * (floor + (1-floor)*(1+math.Cos(math.Pi*done))/2)
}

// trapezoid warms up, holds the peak, and then falls straight to all but zero.
func trapezoid(peak, done, delay float64) float64 {
	const warmUp, hold, zero = 0.02, 0.3, 1.005 // where each ends, as a share of the run
	return peak * min(done/warmUp, 1, (zero-done)/(zero-hold-delay))
}
