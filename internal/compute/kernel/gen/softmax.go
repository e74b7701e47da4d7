package main

import "math"

// The routines of package kernel's softmax.go. Row i has first+i live values out
// of cols. Each stage goes over all rows before the next begins, so that the
// processor can overlap short rows.
func init() {
	define("softmax", "softmax(x, stats []float32, rows, first, cols, stride int, scale float32)", softmax)
	define("softmax", "softmaxBackward(x, d, stats, means []float32, rows, first, cols, stride int, scale float32)", softmaxBackward)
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

// eachTriangleRow runs body on each row of x, with its length and its peak and sum.
func eachTriangleRow(k *builder, others []pointer, body func(x pointer, n integer, peak, sum pointer)) {
	x, stats, n := k.pointer("x"), k.pointer("stats"), k.intArg("first")
	k.eachRow(append(others, x), func() {
		body(x, n, stats, stats.at(1))
		k.advance(stats, 8)
		k.update(n, plus, 1)
	})
}

// clearRest zeroes a row from n to the parameter cols.
func clearRest(k *builder, row pointer, n integer) {
	rest := k.cursor(row, k.compute(n, shifted, 2))
	k.each(k.compute(k.intArg("cols"), minus, n), func() { k.store(rest, k.float(0)) })
}

func softmax(k *builder) {
	eachTriangleRow(k, nil, func(x pointer, n integer, peak, _ pointer) {
		largest := k.broadcast(x)
		k.each(n, func() { k.fold(opMax, largest, k.load(x)) })
		k.storeFirst(peak, k.across(opMax, largest))
	})
	scale := k.arg("scale")
	eachTriangleRow(k, nil, func(x pointer, n integer, peak, sum pointer) {
		largest, total := k.broadcast(peak), k.zero()
		k.each(n, func() {
			e := k.exp(k.mul(k.sub(k.load(x), largest), scale))
			k.store(x, e)
			k.fold(opAdd, total, e)
		})
		k.storeFirst(sum, k.across(opAdd, total))
	})
	eachTriangleRow(k, nil, func(x pointer, n integer, _, sum pointer) {
		share := k.div(k.float(1), k.broadcast(sum))
		k.each(n, func() { k.store(x, k.mul(k.load(x), share)) })
		clearRest(k, x, n)
	})
}

func softmaxBackward(k *builder) {
	d, means, scale := k.pointer("d"), k.pointer("means"), k.arg("scale")
	eachTriangleRow(k, []pointer{d}, func(x pointer, n integer, peak, sum pointer) {
		largest, share, mean := k.broadcast(peak), k.div(k.float(1), k.broadcast(sum)), k.broadcast(means)
		k.each(n, func() {
			p, slope := k.mul(k.exp(k.mul(k.sub(k.load(x), largest), scale)), share), k.sub(k.load(d), mean)
			k.store(x, p)
			k.store(d, k.mul(p, k.mul(slope, scale)))
		})
		clearRest(k, x, n)
		clearRest(k, d, n)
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
