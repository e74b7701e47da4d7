package schedule

import (
	"math"
	"time"
)

// A cost predicts, in seconds, how long a worker takes over a lease.
type cost struct {
	overhead  float64 // link, codecs and queues
	perSample float64
	spread    float64 // mean error of recent predictions
	rounds    int     // measurements so far
}

// smoothing is the weight of one measurement. At 0.3 a change of speed is mostly
// absorbed in four rounds.
const smoothing = 0.3

// Evaluating a sample is about this many times as quick as training on it.
const forwardOnly = 3

func (c *cost) predict(samples float64) float64 { return c.overhead + samples*c.perSample }

// settled reports whether enough leases have been measured to trust the spread.
func (c *cost) settled() bool { return c.rounds >= 3 }

// allowance returns how long to wait for a lease before leasing it again.
// Erring short only wastes an idle worker's time.
func (c *cost) allowance(samples float64) float64 {
	if !c.settled() {
		return 1.5*c.predict(samples) + 0.1
	}
	return 1.2*c.predict(samples) + 4*c.spread + 0.02
}

// entry returns the shortest round that the worker can safely take part in. One
// that only just fits would gain the round less than its lateness costs.
func (c *cost) entry(minBatch int) float64 { return 1.3*c.predict(float64(minBatch)) + 2*c.spread }

// observe takes in a lease of which done samples took compute in the engine, and
// total in all. The first measurement, a trial and a lease that came too late
// each replace the estimate, which was evidently not worth keeping.
func (c *cost) observe(l *Lease, done int, compute, total time.Duration) {
	effort := float64(max(done, 1)) * (1 + l.stepCost)
	perSample := max(compute.Seconds(), 1e-9) / effort
	overhead := max(total-compute, 0).Seconds()
	if done == 0 {
		perSample = max(perSample, c.perSample) // only a lower bound
	}
	if l.settled { // cut short, so its upload is missing
		overhead = max(overhead, c.overhead)
	}
	switch {
	case l.interrupted || l.settled && !l.late:
		return
	case l.settled || l.trial || c.rounds == 0:
		c.overhead, c.perSample, c.spread = overhead, perSample, min(c.spread, total.Seconds())/2
	default:
		c.spread += smoothing * (math.Abs(total.Seconds()-c.predict(effort)) - c.spread)
		c.overhead += smoothing * (overhead - c.overhead)
		c.perSample += smoothing * (perSample - c.perSample)
	}
	c.rounds++
}

// observe measures w by a lease. Until it has evaluated, that is taken to go with its training speed.
func (w *worker) observe(l *Lease, done int, compute, total time.Duration) {
	w.cost(l.Task).observe(l, done, compute, total+l.saved)
	if w.evaluate.rounds == 0 {
		w.evaluate.perSample = w.train.perSample / forwardOnly
	}
}

func (w *worker) cost(task Task) *cost {
	if task == Evaluate {
		return &w.evaluate
	}
	return &w.train
}
