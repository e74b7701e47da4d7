package compress

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// A chooser adds to e.entries those of a bucket that begins at base and has
// the largest magnitude top, and returns their scale.
type chooser func(e *Encoder, bucket []float32, base int, top float32) uint32

// sample is QSGD at -1, 0 and 1: it picks each value with the probability
// |x|/scale. It lays those probabilities end to end and picks the values under
// a comb of unit spacing at a random offset (systematic sampling). Each value
// has the same mean and variance as under a draw of its own, but the gaps are
// more even, and so cheaper to code.
func (e *Encoder) sample(bucket []float32, base int, top float32) uint32 {
	scale := scaleAbove(top, ternary.dropped)
	e.entries = kernel.AppendComb(e.entries, bucket, base, scaleValue(scale, ternary.dropped), uint32(e.random.Uint64()))
	return scale
}

// snap rounds to the nearest multiple of three times the bucket's RMS.
// No value exceeds 16 times the RMS of 256, so no code exceeds 6.
func (e *Encoder) snap(bucket []float32, base int, top float32) uint32 {
	rms := rootMeanSquare(bucket, top)
	scale := scaleNear(3*rms, grid.dropped)
	if 2*top < scaleValue(scale, grid.dropped) {
		// Values of nearly one size, such as a lone bias, would round to zero for ever.
		scale = scaleNear(rms, grid.dropped)
	}
	return e.snapTo(scale, bucket, base, top)
}

// snapFinely rounds to the nearest multiple of the bucket's RMS, or of a sixth of its
// largest value if that is more, so that no code exceeds 7.
func (e *Encoder) snapFinely(bucket []float32, base int, top float32) uint32 {
	return e.snapTo(scaleNear(max(rootMeanSquare(bucket, top), top/6), grid.dropped), bucket, base, top)
}

// snapCoarsely is snapFinely with twice the RMS. Its step is never much over the largest
// value, or values of nearly one size would be overshot by as much as they lack.
func (e *Encoder) snapCoarsely(bucket []float32, base int, top float32) uint32 {
	return e.snapTo(scaleNear(min(max(2*rootMeanSquare(bucket, top), top/6), top), grid.dropped), bucket, base, top)
}

func rootMeanSquare(bucket []float32, top float32) float32 {
	const units = 2048 // in top; 256 squares of as many fit an int32
	squares := kernel.SumWholeSquares(bucket, units/top)
	return top / units * float32(math.Sqrt(float64(squares)/float64(len(bucket))))
}

// snapTo is a chooser that rounds to the nearest multiple of scale.
func (e *Encoder) snapTo(scale uint32, bucket []float32, base int, top float32) uint32 {
	step := scaleValue(scale, grid.dropped)
	if top < 1.5*step {
		e.entries = kernel.AppendAtLeast(e.entries, bucket, base, magnitude(step/2))
		return scale
	}
	e.keys = kernel.AppendAtLeast(e.keys[:0], bucket, base, magnitude(step/2))
	for _, entry := range e.keys {
		size := magnitude(bucket[int(entry/2)-base])
		for edge := step / 2; magnitude(edge) <= size; edge += step {
			e.entries = append(e.entries, entry)
		}
	}
	return scale
}
