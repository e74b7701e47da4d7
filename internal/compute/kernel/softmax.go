package kernel

import "math"

// expLimit bounds the arguments of exponentials. e^-30 is lost in any float32
// sum that holds a 1, and products of two such values are still not subnormal.
const expLimit = 30

// SoftmaxFLOPs is about the operations that a softmax, SwiGLU and their backward
// passes spend on a value, most of them in the exponential.
const SoftmaxFLOPs = 24

// exp returns e^x for x up to expLimit, holding x to at least -expLimit.
func exp(x float32) float32 {
	const rounder = 3<<22 + 127 // see the generator's exp
	if x < -expLimit {
		x = -expLimit
	}
	biased := x*math.Log2E + rounder
	r := float32(float64(x) - float64(biased-rounder)*math.Ln2)
	series := 1 + r*(1+r*(1.0/2+r*(1.0/6+r*(1.0/24+r*(1.0/120+r*(1.0/720))))))
	return series * math.Float32frombits(math.Float32bits(biased)<<23)
}

// Softmax replaces logits by probabilities, and returns the log of the sum of their exponentials.
func Softmax(logits []float32) float64 {
	peak, sum := softmax(logits)
	return float64(peak) + math.Log(float64(sum))
}

// softmaxGo replaces x by e^(x - peak) / sum, where peak is its largest value and
// sum makes it add up to 1.
func softmaxGo(x []float32) (peak, sum float32) { return softmaxRow(x, 1) }

func softmaxRow(x []float32, scale float32) (peak, sum float32) {
	peak = x[0]
	for _, v := range x {
		if v > peak {
			peak = v
		}
	}
	var total float64
	for j, v := range x {
		x[j] = exp((v - peak) * scale)
		total += float64(x[j])
	}
	share := float32(1 / total)
	for j := range x {
		x[j] *= share
	}
	return peak, float32(total)
}

// causalMask has all bits set in its first half, and none in its second. The assembly
// lays its middle on the end of a row's live values, which lets it work in whole vectors.
var causalMask = func() (mask [2 * (queryStep + MaxLanes)]uint32) {
	for i := range len(mask) / 2 {
		mask[i] = math.MaxUint32
	}
	return mask
}()

// causalSoftmaxGo takes the softmax of scale times the first+i live values of each row i,
// and zeroes the rest of its cols. There are at most queryStep rows, and cols is the
// last one's live values in whole vectors. Stats gets each row's peak and 1/sum.
func causalSoftmaxGo(x, stats []float32, _ []uint32, rows, first, cols, stride int, scale float32) {
	for i := range rows {
		row := x[i*stride:][:first+i]
		peak, sum := softmaxRow(row, scale)
		clear(row[len(row):cols])
		stats[2*i], stats[2*i+1] = peak, 1/sum
	}
}

// causalSoftmaxBackwardGo repeats a causal softmax of x from its stats, and replaces d,
// the outputs' gradient, by the inputs'. Means holds the dot product of each row of
// outputs with its row of d.
func causalSoftmaxBackwardGo(x, d, stats, means []float32, _ []uint32, rows, first, cols, stride int, scale float32) {
	for i := range rows {
		row, dRow := x[i*stride:][:first+i], d[i*stride:][:first+i]
		peak, share := stats[2*i], stats[2*i+1]
		for j, v := range row {
			row[j] = exp((v-peak)*scale) * share
			dRow[j] = row[j] * (dRow[j] - means[i]) * scale
		}
		clear(row[len(row):cols])
		clear(dRow[len(row):cols])
	}
}

// rowDotsGo sets dots to the dot product of each row of x with that of y.
func rowDotsGo(dots, x, y []float32, rows, cols, stride int) {
	for i := range rows {
		dots[i] = dotGo(x[i*stride:][:cols], y[i*stride:])
	}
}

// CrossEntropy returns -log softmax(logits)[target], and replaces the logits by
// its gradient.
func CrossEntropy(logits []float32, target int) float64 {
	logit := logits[target]
	peak, sum := softmax(logits)
	logits[target]--
	return float64(peak-logit) + math.Log(float64(sum))
}
