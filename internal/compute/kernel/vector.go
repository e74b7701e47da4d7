package kernel

import "math"

// Axpy adds a*x to y.
func Axpy(y []float32, a float32, x []float32) { axpy(y, a, x[:len(y)]) }

func axpyGo(y []float32, a float32, x []float32) {
	for i, v := range x {
		y[i] += a * v
	}
}

// Dot returns the sum of x[i]*y[i].
func Dot(x, y []float32) float32 { return dot(x, y[:len(x)]) }

func dotGo(x, y []float32) (sum float32) {
	for i, v := range x {
		sum += v * y[i]
	}
	return sum
}

// SumSquares returns the sum of x[i]², which is finite exactly if every x[i] is.
func SumSquares(x []float32) float64 {
	const blockSize = 1024 // float32 sums of this length keep six digits
	var total float64
	for len(x) > 0 {
		block := x[:min(blockSize, len(x))]
		x = x[len(block):]
		if sum := dot(block, block); sum <= math.MaxFloat32 {
			total += float64(sum)
			continue
		}
		for _, v := range block {
			total += float64(v) * float64(v)
		}
	}
	return total
}

// Standardize sets y to (x - mean) * scale.
func Standardize(y, x, mean, scale []float32) {
	standardize(y, x[:len(y)], mean[:len(y)], scale[:len(y)])
}

func standardizeGo(y, x, mean, scale []float32) {
	for i := range y {
		y[i] = (x[i] - mean[i]) * scale[i]
	}
}

// WidenBytes sets dst to the values, 0 to 255, of the bytes in src.
func WidenBytes(dst []float32, src []byte) { widenBytes(dst, src[:len(dst)]) }

func widenBytesGo(dst []float32, src []byte) {
	for i, b := range src {
		dst[i] = float32(b)
	}
}

// AdamStep holds the constants of one AdamW step.
type AdamStep struct {
	GradScale    float32 // multiplies the gradient: averaging and clipping
	Beta1, Beta2 float32
	StepSize     float32 // lr / (1 - Beta1^t)
	InvSqrtBias2 float32 // 1 / sqrt(1 - Beta2^t)
	Eps          float32
	Shrink       float32 // 1 - lr*decay
}

// adamFloor is the magnitude under which a gradient or first moment counts as
// zero; its square does the same for second moments and weights. That is far
// below any usual Eps, and keeps decaying values out of the subnormal range,
// where arithmetic is a hundred times slower.
const adamFloor = 1e-16

// AdamW updates weights x and moments m and v from gradient g, and zeroes g.
func AdamW(x, m, v, g []float32, s AdamStep) {
	n := len(x)
	adamW(x, m[:n], v[:n], g[:n], s.GradScale, s.Beta1, s.Beta2, s.StepSize, s.InvSqrtBias2, s.Eps, s.Shrink, adamFloor)
}

func adamWGo(x, m, v, grad []float32, scale, beta1, beta2, step, invSqrtBias2, eps, shrink, floor float32) {
	for i := range x {
		g := flush(grad[i]*scale, floor)
		grad[i] = 0
		m[i] = flush(beta1*m[i]+(1-beta1)*g, floor)
		v[i] = flush(beta2*v[i]+(1-beta2)*g*g, floor*floor)
		x[i] = flush(x[i]*shrink-step*m[i]/(sqrt(v[i])*invSqrtBias2+eps), floor*floor)
	}
}

// Nesterov moves the running mean m toward scale*g, keeping a share beta of it,
// and replaces g by where a second such move would take m. Means of a magnitude
// under floor become zero. It returns the largest magnitude in the new g, which
// is unspecified if g holds a NaN.
func Nesterov(m, g []float32, scale, beta, floor float32) (largest float32) {
	return nesterov(m, g[:len(m)], scale, beta, floor)
}

func nesterovGo(m, grad []float32, scale, beta, floor float32) (largest float32) {
	weight := (1 - beta) * scale
	for i := range m {
		g := grad[i] * weight
		m[i] = flush(beta*m[i]+g, floor)
		grad[i] = beta*m[i] + g
		largest = max(largest, grad[i], -grad[i])
	}
	return largest
}

// Rescale zeroes the values of x whose magnitude is under floor, and multiplies
// the rest by factor.
func Rescale(x []float32, factor, floor float32) { rescale(x, factor, floor) }

func rescaleGo(x []float32, factor, floor float32) {
	for i, v := range x {
		x[i] = flush(v, floor) * factor
	}
}

// flush returns zero if value's magnitude is under limit, and otherwise value.
func flush(value, limit float32) float32 {
	if math.Abs(float64(value)) < float64(limit) {
		return 0
	}
	return value
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }
