package kernel

import "math"

// expLimit bounds the arguments of exponentials. e^-30 is lost in any float32
// sum that holds a 1, and products of two such values are still not subnormal.
const expLimit = 30

// SoftmaxFLOPs is about the operations that Softmax, SwiGLU and their backward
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

// Softmax is causal: x's last row is live in all its columns, and each row above
// in one fewer, down to no fewer than one. A live value becomes
// e^(scale*(x - peak)) / sum, where peak is the row's largest and sum makes the
// row add up to 1. The others become zero. Stats gets each row's peak and sum.
func Softmax(x Matrix, stats []float32, scale float32) {
	softmax(x.Data, stats[:2*x.Rows], x.Rows, x.firstLive(), x.Cols, x.RowStride, scale)
}

func (m *Matrix) firstLive() int {
	if !alike(m, m) || m.Rows > m.Cols {
		panic("kernel: a row of a softmax is empty")
	}
	return m.Cols - m.Rows + 1
}

func softmaxGo(x, stats []float32, rows, first, cols, stride int, scale float32) {
	for i := range rows {
		row := x[i*stride:][:first+i]
		peak, sum := row[0], 0.0
		for _, v := range row {
			if v > peak {
				peak = v
			}
		}
		for j, v := range row {
			row[j] = exp((v - peak) * scale)
			sum += float64(row[j])
		}
		share := float32(1 / sum)
		for j := range row {
			row[j] *= share
		}
		clear(row[len(row):cols])
		stats[2*i], stats[2*i+1] = peak, float32(sum)
	}
}

// SoftmaxBackward repeats a Softmax of x from its stats, and replaces d, the
// outputs' gradient, by the inputs'. Means holds the dot product of each row of
// outputs with its row of d.
func SoftmaxBackward(x, d Matrix, stats, means []float32, scale float32) {
	alike(&x, &d)
	softmaxBackward(x.Data, d.Data, stats[:2*x.Rows], means[:x.Rows], x.Rows, x.firstLive(), x.Cols, x.RowStride, scale)
}

func softmaxBackwardGo(x, d, stats, means []float32, rows, first, cols, stride int, scale float32) {
	for i := range rows {
		row, dRow := x[i*stride:][:first+i], d[i*stride:][:first+i]
		peak, share := stats[2*i], 1/stats[2*i+1]
		for j, v := range row {
			row[j] = exp((v-peak)*scale) * share
			dRow[j] = row[j] * (dRow[j] - means[i]) * scale
		}
		clear(row[len(row):cols])
		clear(dRow[len(row):cols])
	}
}

// RowDots sets dots to the dot product of each row of x with that of y.
func RowDots(dots []float32, x, y Matrix) {
	if alike(&x, &y) {
		rowDots(dots[:x.Rows], x.Data, y.Data, x.Rows, x.Cols, x.RowStride)
	}
}

func rowDotsGo(dots, x, y []float32, rows, cols, stride int) {
	for i := range rows {
		dots[i] = dotGo(x[i*stride:][:cols], y[i*stride:])
	}
}

// CrossEntropy returns -log softmax(logits)[target], and replaces the logits by
// its gradient.
func CrossEntropy(logits []float32, target int) float64 {
	var stats [2]float32
	logit := logits[target]
	softmax(logits, stats[:], 1, len(logits), len(logits), 0, 1)
	logits[target]--
	return float64(stats[0]-logit) + math.Log(float64(stats[1]))
}
