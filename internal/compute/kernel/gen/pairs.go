package main

// The routines of package kernel's pairs.go, which turn floats into words that
// hold two 16-bit integers each.
func init() {
	define("pairs", "roundRows(dst, x, scales []float32, rows, half, dstRow, stride int)", roundRows)
	define("pairs", "roundColumns(dst, x []float32, cols, half, dstRow, stride int)", roundColumns)
}

// These match package kernel's.
const (
	roundedNorm  = 32750
	leastSquares = 1e-30
	unitPerNorm  = 1.0 / roundedNorm
)

// pair rounds low and high times scale, and packs the two integers into one word.
func (k *builder) pair(low, high, scale vec) vec {
	const rounder = 3 << 22 // Adding it leaves the nearest integer in the low bits.
	return k.isa.joinHalves(k, k.mulAdd(low, scale, k.float(rounder)), k.mulAdd(high, scale, k.float(rounder)))
}

// roundRows goes over all rows in each stage, so that one square root serves a vector of them.
func roundRows(k *builder) {
	half := k.intArg("half")
	eachHalvedRow := func(body func(low, high, scale pointer)) {
		low, scale := k.pointer("x"), k.pointer("scales")
		high := k.cursor(low, k.compute(half, shifted, 2))
		k.eachRow([]pointer{low, high}, func() {
			body(low, high, scale)
			k.advance(scale, 4)
		})
	}
	eachHalvedRow(func(low, high, scale pointer) {
		sums := []vec{k.variable(k.float(leastSquares)), k.variable(k.float(leastSquares))}
		k.each(half, func() {
			for i, p := range []pointer{low, high} {
				v := k.load(p)
				k.foldProduct(sums[i], v, v)
			}
		})
		k.storeFirst(scale, k.across(opAdd, k.add(sums[0], sums[1])))
	})

	scales, rows := k.pointer("scales"), k.intArg("rows")
	units := k.cursor(scales, k.compute(rows, shifted, 2))
	k.each(rows, func() {
		unit := k.mul(k.do(opSqrt, k.load(scales)), k.float(unitPerNorm))
		k.store(units, unit)
		k.store(scales, k.div(k.float(1), unit))
	})

	dst := k.pointer("dst")
	eachHalvedRow(func(low, high, scale pointer) {
		factor := k.broadcast(scale)
		k.each(half, func() { k.store(dst, k.pair(k.load(low), k.load(high), factor)) })
		k.storeFirst(dst.row(4, half), k.broadcast(units))
		k.advance(dst, k.stride("dstRow", dst))
		k.advance(units, 4)
	})
}

// roundColumns walks down a vector's width of columns twice, the second time in cache.
func roundColumns(k *builder) {
	x := k.pointer("x")
	stride, dstRow := k.stride("stride", x), k.stride("dstRow", x)
	middle := k.cursor(x)
	k.repeat(k.intArg("half"), func() { k.advance(middle, stride) })

	k.braid = 1 // Each vector has loops of its own.
	k.each(k.intArg("cols"), func() {
		low, high := k.cursor(x), k.cursor(middle)
		sums := make([]vec, 4)
		for i := range sums {
			sums[i] = k.variable(k.float(leastSquares))
		}
		addSquares := func(sums []vec) {
			for i, sum := range sums {
				p := []pointer{low, high}[i%2]
				v := k.load(p)
				k.isa.addProduct(k, sum, v, v)
				k.advance(p, stride)
			}
		}
		k.repeat(k.compute(k.intArg("half"), halved, 1), func() { addSquares(sums) })
		k.repeat(k.compute(k.intArg("half"), masked, 1), func() { addSquares(sums[:2]) })
		unit := k.mul(k.do(opSqrt, k.add(k.add(sums[0], sums[1]), k.add(sums[2], sums[3]))), k.float(unitPerNorm))
		scale := k.div(k.float(1), unit)

		low, high = k.cursor(x), k.cursor(middle)
		dst := k.pointer("dst")
		k.repeat(k.intArg("half"), func() {
			k.store(dst, k.pair(k.load(low), k.load(high), scale))
			k.advance(low, stride)
			k.advance(high, stride)
			k.advance(dst, dstRow)
		})
		k.store(dst, unit)
	})
}
