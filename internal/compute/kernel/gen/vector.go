package main

import "math"

// The routines of package kernel's vector.go.
func init() {
	define("vector", "axpy(y []float32, a float32, x []float32)", func(k *builder) {
		y, a, x := k.pointer("y"), k.arg("a"), k.pointer("x")
		k.each(k.length("y"), func() { k.store(y, k.mulAdd(a, k.load(x), k.load(y))) })
	})

	define("vector", "dot(x, y []float32) (sum float32)", func(k *builder) {
		x, y, sum := k.pointer("x"), k.pointer("y"), k.zero()
		k.each(k.length("x"), func() { k.foldProduct(sum, k.load(x), k.load(y)) })
		k.result("sum", k.across(opAdd, sum))
	})

	define("vector", "standardize(y, x, mean, scale []float32)", func(k *builder) {
		y, x, mean, scale := k.pointer("y"), k.pointer("x"), k.pointer("mean"), k.pointer("scale")
		k.each(k.length("y"), func() {
			k.prefetch(x.at(ahead))
			k.prefetch(y.at(ahead))
			k.store(y, k.mul(k.sub(k.load(x), k.load(mean)), k.load(scale)))
		})
	})

	define("vector", "widenBytes(dst []float32, src []byte)", func(k *builder) {
		dst, src := k.pointer("dst"), k.pointer("src")
		k.each(k.length("dst"), func() { k.store(dst, k.do(opToFloat, k.load(src))) })
	})

	define("vector", "adamW(x, m, v, grad []float32, scale, beta1, beta2, step, invSqrtBias2, eps, shrink, floor float32)", adamW)
	define("vector", "nesterov(m, grad []float32, scale, beta, floor float32) (largest float32)", nesterov)

	define("vector", "rescale(x []float32, factor, floor float32)", func(k *builder) {
		x, factor, floor := k.pointer("x"), k.arg("factor"), k.arg("floor")
		k.each(k.length("x"), func() { k.store(x, k.mul(k.flush(k.load(x), floor), factor)) })
	})
}

func (k *builder) abs(value vec) vec { return k.do(opAnd, value, k.bits(math.MaxInt32)) }

// flush returns zero where value's magnitude is under limit, and value elsewhere.
func (k *builder) flush(value, limit vec) vec {
	return k.do(opAndNot, value, k.do(opGreater, limit, k.abs(value)))
}

func nesterov(k *builder) {
	m, grad, beta, floor := k.pointer("m"), k.pointer("grad"), k.arg("beta"), k.arg("floor")
	weight, largest := k.mul(k.sub(k.float(1), beta), k.arg("scale")), k.zero()
	k.each(k.length("m"), func() {
		g := k.mul(k.load(grad), weight)
		mean := k.flush(k.mulAdd(beta, k.load(m), g), floor)
		k.store(m, mean)
		direction := k.mulAdd(beta, mean, g)
		k.store(grad, direction)
		k.fold(opMax, largest, k.abs(direction))
	})
	k.result("largest", k.across(opMax, largest))
}

func adamW(k *builder) {
	x, m, v, grad := k.pointer("x"), k.pointer("m"), k.pointer("v"), k.pointer("grad")
	beta1, beta2, floor := k.arg("beta1"), k.arg("beta2"), k.arg("floor")
	rest1, rest2 := k.sub(k.float(1), beta1), k.sub(k.float(1), beta2)
	scale, step, invSqrtBias2 := k.arg("scale"), k.arg("step"), k.arg("invSqrtBias2")
	eps, shrink, floorSquared := k.arg("eps"), k.arg("shrink"), k.mul(floor, floor)
	k.each(k.length("x"), func() {
		g := k.flush(k.mul(k.load(grad), scale), floor)
		k.store(grad, k.zero())
		mean := k.flush(k.mulAdd(rest1, g, k.mul(beta1, k.load(m))), floor)
		k.store(m, mean)
		square := k.flush(k.mulAdd(k.mul(rest2, g), g, k.mul(beta2, k.load(v))), floorSquared)
		k.store(v, square)
		change := k.div(k.mul(step, mean), k.mulAdd(k.do(opSqrt, square), invSqrtBias2, eps))
		k.store(x, k.flush(k.sub(k.mul(k.load(x), shrink), change), floorSquared))
	})
}
