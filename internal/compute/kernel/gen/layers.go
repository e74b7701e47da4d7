package main

import "math"

// The routines of package kernel's layers.go.
func init() {
	define("layers", "relu(x []float32)", func(k *builder) {
		x := k.pointer("x")
		k.each(k.length("x"), func() { k.store(x, k.do(opMax, k.float(0), k.load(x))) })
	})
	define("layers", "reluBackward(d, y []float32)", func(k *builder) {
		d, y := k.pointer("d"), k.pointer("y")
		k.each(k.length("d"), func() { k.store(d, k.do(opAnd, k.load(d), k.do(opGreater, k.load(y), k.float(0)))) })
	})
	define("layers", "rmsNorm(y, x, kept, w []float32, rows, stride int, eps, share float32)", rmsNorm)
	define("layers", "rmsNormBackward(dx, dy, x, w []float32, rows, stride int, eps, share float32)", rmsNormBackward)
	define("layers", "swiGLU(h, gate, up []float32)", swiGLU)
	define("layers", "swiGLUBackward(h, gate, up []float32)", swiGLUBackward)
	define("layers", "geGLU(h, gate, up []float32)", geGLU)
	define("layers", "geGLUBackward(h, gate, up []float32)", geGLUBackward)
	define("layers", "rotate(x, cos, sin []float32, heads int, sign float32)", rotate)
}

// ahead is how many floats before their use activations are asked for. Those
// that the forward pass saved have left the near caches by the backward pass.
const ahead = 512

func (k *builder) sigmoid(x vec) vec {
	negated := k.do(opMin, k.float(expLimit), k.sub(k.float(0), x))
	return k.div(k.float(1), k.add(k.exp(negated), k.float(1)))
}

// inverseRMS returns 1/sqrt(mean square + eps), given each lane's sum of squares.
func inverseRMS(k *builder, squares vec) vec {
	return k.div(k.float(1), k.do(opSqrt, k.mulAdd(k.across(opAdd, squares), k.arg("share"), k.arg("eps"))))
}

// eachRow runs body for each of the parameter rows, moving the pointers on by the
// parameter stride.
func (k *builder) eachRow(pointers []pointer, body func()) {
	k.repeat(k.intArg("rows"), func() {
		body()
		stride := k.stride("stride", pointers[0])
		for _, p := range pointers {
			k.advance(p, stride)
		}
	})
}

func rmsNorm(k *builder) {
	y, x, kept, w, n := k.pointer("y"), k.pointer("x"), k.pointer("kept"), k.pointer("w"), k.length("w")
	k.eachRow([]pointer{y, x, kept}, func() {
		squares := k.zero()
		k.each(n, func() {
			v := k.load(x)
			k.foldProduct(squares, v, v)
			k.prefetch(x.at(ahead))
			k.prefetch(kept.at(ahead))
		})
		r := inverseRMS(k, squares)
		k.each(n, func() {
			v := k.load(x)
			k.store(kept, v)
			k.store(y, k.mul(k.mul(v, r), k.load(w)))
		})
	})
}

func rmsNormBackward(k *builder) {
	dx, dy, x, w, n := k.pointer("dx"), k.pointer("dy"), k.pointer("x"), k.pointer("w"), k.length("w")
	k.eachRow([]pointer{dx, dy, x}, func() {
		squares, along := k.zero(), k.zero()
		k.each(n, func() {
			v := k.load(x)
			k.foldProduct(squares, v, v)
			k.foldProduct(along, k.mul(k.load(dy), k.load(w)), v)
			k.prefetch(x.at(ahead))
			k.prefetch(dx.at(ahead))
		})
		r := inverseRMS(k, squares)
		pull := k.mul(k.mul(r, r), k.mul(k.across(opAdd, along), k.arg("share")))
		k.each(n, func() {
			d, unit := k.load(dy), k.mul(k.load(x), r)
			sum := k.mulAdd(k.mul(d, k.load(w)), r, k.load(dx))
			k.store(dx, k.sub(sum, k.mul(unit, pull)))
			k.store(dy, k.mul(d, unit))
		})
	})
}

func swiGLU(k *builder) {
	h, gate, up := k.pointer("h"), k.pointer("gate"), k.pointer("up")
	k.each(k.length("h"), func() {
		k.prefetch(h.at(ahead))
		k.prefetch(gate.at(ahead))
		g := k.load(gate)
		k.store(h, k.mul(k.mul(g, k.load(up)), k.sigmoid(g)))
	})
}

func swiGLUBackward(k *builder) {
	h, gate, up := k.pointer("h"), k.pointer("gate"), k.pointer("up")
	k.each(k.length("h"), func() {
		k.prefetch(gate.at(ahead))
		k.prefetch(up.at(ahead))
		g, u, d := k.load(gate), k.load(up), k.load(h)
		s := k.sigmoid(g)
		silu := k.mul(g, s)
		slope := k.mulAdd(silu, k.sub(k.float(1), s), s)
		k.store(h, k.mul(silu, u))
		k.store(up, k.mul(d, silu))
		k.store(gate, k.mul(k.mul(d, u), slope))
	})
}

// geluLinear and geluCubic match package kernel's.
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715 * geluLinear
)

// geluShare returns GELU(g) / g.
func (k *builder) geluShare(g vec) vec {
	return k.sigmoid(k.mul(g, k.mulAdd(k.mul(g, g), k.float(geluCubic), k.float(geluLinear))))
}

func geGLU(k *builder) {
	h, gate, up := k.pointer("h"), k.pointer("gate"), k.pointer("up")
	k.each(k.length("h"), func() {
		k.prefetch(h.at(ahead))
		k.prefetch(gate.at(ahead))
		g := k.load(gate)
		s := k.geluShare(g)
		k.store(h, k.mul(k.mul(g, k.load(up)), s))
	})
}

func geGLUBackward(k *builder) {
	h, gate, up := k.pointer("h"), k.pointer("gate"), k.pointer("up")
	k.each(k.length("h"), func() {
		k.prefetch(gate.at(ahead))
		k.prefetch(up.at(ahead))
		g := k.load(gate)
		s := k.geluShare(g)
		gelu := k.mul(g, s)
		inner := k.mulAdd(k.mul(g, g), k.float(3*geluCubic), k.float(geluLinear))
		slope := k.mulAdd(k.mul(gelu, inner), k.sub(k.float(1), s), s)
		u, d := k.load(up), k.load(h)
		k.store(h, k.mul(gelu, u))
		k.store(up, k.mul(d, gelu))
		k.store(gate, k.mul(k.mul(d, u), slope))
	})
}

func rotate(k *builder) {
	low, cos, sin, n, sign := k.pointer("x"), k.pointer("cos"), k.pointer("sin"), k.length("cos"), k.arg("sign")
	halfHead, head := k.compute(n, shifted, 2), k.compute(n, shifted, 3)
	high := k.cursor(low, halfHead)
	k.repeat(k.intArg("heads"), func() {
		k.each(n, func() {
			a, b, c, s := k.load(low), k.load(high), k.load(cos), k.mul(k.load(sin), sign)
			k.store(low, k.sub(k.mul(a, c), k.mul(b, s)))
			k.store(high, k.mulAdd(a, s, k.mul(b, c)))
		})
		k.advance(low, head)
		k.advance(high, head)
	})
}
