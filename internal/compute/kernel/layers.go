package kernel

import "math"

// ReLU replaces negative values by zero.
func ReLU(x []float32) { relu(x) }

func reluGo(x []float32) {
	for i, v := range x {
		x[i] = max(v, 0)
	}
}

// ReLUBackward zeroes gradient d wherever ReLU's output y is zero.
func ReLUBackward(d, y []float32) { reluBackward(d, y[:len(d)]) }

func reluBackwardGo(d, y []float32) {
	for i, v := range y {
		if !(v > 0) {
			d[i] = 0
		}
	}
}

// RMSNorm sets each row of y to w * x / sqrt(mean(x²) + eps), and copies x to
// kept on the way. If no copy is wanted, kept is y.
func RMSNorm(y, x, kept Matrix, w []float32, eps float32) {
	if alike(&y, &x, &kept) {
		rmsNorm(y.Data, x.Data, kept.Data, w[:y.Cols], y.Rows, y.RowStride, eps, 1/float32(y.Cols))
	}
}

func rmsNormGo(y, x, kept, w []float32, rows, stride int, eps, share float32) {
	for i := range rows {
		y, x, kept := y[i*stride:], x[i*stride:][:len(w)], kept[i*stride:]
		r := 1 / sqrt(dotGo(x, x)*share+eps)
		for j, v := range x {
			kept[j] = v
			y[j] = v * r * w[j]
		}
	}
}

// RMSNormBackward adds x's gradient to dx, and replaces each row of dy by its
// part of w's gradient.
func RMSNormBackward(dx, dy, x Matrix, w []float32, eps float32) {
	if alike(&dy, &dx, &x) {
		rmsNormBackward(dx.Data, dy.Data, x.Data, w[:dy.Cols], dy.Rows, dy.RowStride, eps, 1/float32(dy.Cols))
	}
}

func rmsNormBackwardGo(dx, dy, x, w []float32, rows, stride int, eps, share float32) {
	for i := range rows {
		dx, dy, x := dx[i*stride:], dy[i*stride:], x[i*stride:][:len(w)]
		var along float32
		for j, v := range x {
			along += dy[j] * w[j] * v
		}
		r := 1 / sqrt(dotGo(x, x)*share+eps)
		pull := r * r * along * share
		for j, v := range x {
			dx[j] += dy[j]*w[j]*r - v*r*pull
			dy[j] *= v * r
		}
	}
}

// SwiGLU sets h to gate * sigmoid(gate) * up.
func SwiGLU(h, gate, up []float32) { swiGLU(h, gate[:len(h)], up[:len(h)]) }

func swiGLUGo(h, gate, up []float32) {
	for i, g := range gate {
		h[i] = g * up[i] * sigmoid(g)
	}
}

// SwiGLUBackward takes the output's gradient in h. It replaces gate and up by
// their gradients, and h by the output, which so need not have been kept.
func SwiGLUBackward(h, gate, up []float32) { swiGLUBackward(h, gate[:len(h)], up[:len(h)]) }

func swiGLUBackwardGo(h, gate, up []float32) {
	for i, g := range gate {
		d, u, s := h[i], up[i], sigmoid(g)
		silu := g * s
		h[i], up[i], gate[i] = silu*u, d*silu, d*u*(s+silu*(1-s))
	}
}

// GELU's tanh approximation equals x * sigmoid(geluLinear*x + geluCubic*x³).
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

// GeGLU sets h to GELU(gate) * up, with GELU in its tanh approximation.
func GeGLU(h, gate, up []float32) { geGLU(h, gate[:len(h)], up[:len(h)]) }

func geGLUGo(h, gate, up []float32) {
	for i, g := range gate {
		h[i] = g * up[i] * sigmoid(g*(geluLinear+geluCubic*g*g))
	}
}

// GeGLUBackward is to [GeGLU] what [SwiGLUBackward] is to SwiGLU.
func GeGLUBackward(h, gate, up []float32) { geGLUBackward(h, gate[:len(h)], up[:len(h)]) }

func geGLUBackwardGo(h, gate, up []float32) {
	for i, g := range gate {
		d, u, s := h[i], up[i], sigmoid(g*(geluLinear+geluCubic*g*g))
		gelu := g * s
		h[i], up[i], gate[i] = gelu*u, d*gelu, d*u*(s+gelu*(geluLinear+3*geluCubic*g*g)*(1-s))
	}
}

func sigmoid(x float32) float32 { return 1 / (1 + exp(min(-x, expLimit))) }

// Rotate applies rotary positions to x, which holds whole heads of 2*len(cos)
// values: value i of a head turns with value i+len(cos). A sign of -1 turns
// them back, which is also the backward pass.
func Rotate(x, cos, sin []float32, sign float32) {
	rotate(x, cos, sin[:len(cos)], len(x)/(2*len(cos)), sign)
}

func rotateGo(x, cos, sin []float32, heads int, sign float32) {
	n := len(cos)
	for head := range heads {
		low, high := x[2*head*n:][:n], x[(2*head+1)*n:][:n]
		for i, c := range cos {
			a, b, s := low[i], high[i], sign*sin[i]
			low[i], high[i] = a*c-b*s, b*c+a*s
		}
	}
}
