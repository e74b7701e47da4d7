package main

import "math"

// The routines of package kernel's softmax.go.
func init() {
	const causal = "mask []uint32, rows, first, cols, stride int, scale float32)"
	define("softmax", "softmax(x []float32) (peak, sum float32)", softmax)
	define("softmax", "causalSoftmax(x, stats []float32, "+causal, causalSoftmax)
	define("softmax", "causalSoftmaxBackward(x, d, stats, means []float32, "+causal, causalSoftmaxBackward)
	define("softmax", "rowDots(dots, x, y []float32, rows, cols, stride int)", rowDots)
}

// expLimit matches package kernel's.
const expLimit = 30

// exp returns e^x for x up to expLimit, holding x to at least -expLimit.
func (k *builder) exp(x vec) vec {
	// Adding 1.5*2^23 rounds to an integer n and leaves it in the low bits; with
	// the exponent's bias beside it, a shift makes those bits 2^n.
	const rounder = 3<<22 + 127
	x = k.do(opMax, k.float(-expLimit), x)
	biased := k.mulAdd(x, k.float(math.Log2E), k.float(rounder))
	r := k.mulAdd(k.sub(biased, k.float(rounder)), k.float(-math.Ln2), x)

	// Taylor's series of degree 6 is within 2e-7 of e^r for |r| <= ln(2)/2.
	series := k.float(1.0 / 720)
	for _, c := range []float32{1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1} {
		series = k.mulAdd(series, r, k.float(c))
	}
	return k.mul(series, k.shiftLeft(biased, 23))
}

func softmax(k *builder) {
	x, n := k.pointer("x"), k.length("x")
	largest, total := k.broadcast(x), k.zero()
	k.each(n, func() { k.fold(opMax, largest, k.load(x)) })
	peak := k.across(opMax, largest)
	k.each(n, func() {
		e := k.exp(k.sub(k.load(x), peak))
		k.store(x, e)
		k.fold(opAdd, total, e)
	})
	sum := k.across(opAdd, total)
	share := k.div(k.float(1), sum)
	k.each(n, func() { k.store(x, k.mul(k.load(x), share)) })
	k.result("peak", peak)
	k.result("sum", sum)
}

// A causalRow is one row of scores, in which the first values are live.
type causalRow struct {
	*builder
	x, peak, share pointer
	mask           pointer // has all bits set at the live values' places
}

// eachCausalRow runs body on each row, and moves the other pointers on with it.
// A routine takes each stage over all rows, so that the processor can overlap short ones.
func eachCausalRow(k *builder, others []pointer, body func(causalRow)) {
	x, stats, mask := k.pointer("x"), k.pointer("stats"), k.pointer("mask")
	middle := k.compute(k.length("mask"), halved, 1)
	k.advance(mask, k.compute(k.compute(middle, minus, k.intArg("first")), shifted, 2))
	k.eachRow(append(others, x), func() {
		body(causalRow{k, x, stats, stats.at(1), mask})
		k.advance(stats, 8)
		k.update(mask.base, minus, 4)
	})
}

// eachVector runs body over the row's whole vectors. Body is given a function
// that zeroes the lanes that are not live.
func (r causalRow) eachVector(body func(live func(vec) vec)) {
	r.index = r.integer(0)
	first, allLive := r.intArg("first"), func() { body(func(v vec) vec { return v }) }
	r.braidedTurns(first, allLive)
	r.turns(first, 1, allLive)
	r.turns(r.intArg("cols"), 1, func() {
		mask := r.load(r.mask)
		body(func(v vec) vec { return r.do(opAnd, v, mask) })
	})
	r.index = nil
}

// raised returns e^(scale*(x - peak)) in the live lanes. The others may hold
// anything, so they are zeroed both before the exponential and after it.
func (r causalRow) raised(peak, scale vec, live func(vec) vec) vec {
	return live(r.exp(live(r.mul(r.sub(r.load(r.x), peak), scale))))
}

func causalSoftmax(k *builder) {
	eachCausalRow(k, nil, func(r causalRow) {
		// The row's first value, which is always live, stands in for those that are not.
		first := k.broadcast(r.x)
		largest := k.variable(first)
		r.eachVector(func(live func(vec) vec) {
			k.fold(opMax, largest, k.do(opXor, first, live(k.do(opXor, first, k.load(r.x)))))
		})
		k.storeFirst(r.peak, k.across(opMax, largest))
	})
	scale := k.arg("scale")
	eachCausalRow(k, nil, func(r causalRow) {
		peak := k.broadcast(r.peak)
		r.eachVector(func(live func(vec) vec) { k.store(r.x, r.raised(peak, scale, live)) })
	})
	// The sum goes over the live values alone, as softmax's does. Without masked tails, as on
	// AVX2 and NEON, whole vectors would add them in another order and change a run's last bits.
	n := k.intArg("first")
	eachCausalRow(k, nil, func(r causalRow) {
		total := k.zero()
		k.each(n, func() { k.fold(opAdd, total, k.load(r.x)) })
		k.storeFirst(r.share, k.across(opAdd, total))
		k.update(n, plus, 1)
	})
	eachCausalRow(k, nil, func(r causalRow) {
		share := k.div(k.float(1), k.broadcast(r.share))
		k.storeFirst(r.share, share)
		r.eachVector(func(func(vec) vec) { k.store(r.x, k.mul(k.load(r.x), share)) })
	})
}

func causalSoftmaxBackward(k *builder) {
	d, means, scale := k.pointer("d"), k.pointer("means"), k.arg("scale")
	eachCausalRow(k, []pointer{d}, func(r causalRow) {
		peak, share, mean := k.broadcast(r.peak), k.broadcast(r.share), k.broadcast(means)
		r.eachVector(func(live func(vec) vec) {
			p := k.mul(r.raised(peak, scale, live), share)
			k.store(r.x, p)
			k.store(d, k.mul(p, live(k.mul(k.sub(k.load(d), mean), scale))))
		})
		k.advance(means, 4)
	})
}

func rowDots(k *builder) {
	dots, x, y, cols := k.pointer("dots"), k.pointer("x"), k.pointer("y"), k.intArg("cols")
	k.eachRow([]pointer{x, y}, func() {
		sum := k.zero()
		k.each(cols, func() { k.foldProduct(sum, k.load(x), k.load(y)) })
		k.storeFirst(dots, k.across(opAdd, sum))
		k.advance(dots, 4)
	})
}
