package main

// The routines of package kernel's quantized.go.
func init() {
	for _, format := range []struct {
		name    string
		element element
	}{{"Q8", signed8}, {"Q16", signed16}} {
		const block = "(dst []float32, src, units []byte, dstRow, srcRow, rows, cols int)"
		e := format.element
		define("quantized", "widen"+format.name+block, func(k *builder) { widenQuantized(k, e) })
		define("quantized", "transpose"+format.name+block, func(k *builder) { transposeQuantized(k, e) })
		define("quantized", "round"+format.name+"(dst []byte, x []float32, blocks, size int)", func(k *builder) { roundBlocks(k, e) })
	}
}

// These match package kernel's.
const (
	unitBytes    = 4
	leastLargest = 1e-30
)

func widenQuantized(k *builder, e element) {
	dst, src, units, cols := k.pointer("dst"), k.pointer("src").as(e), k.pointer("units"), k.intArg("cols")
	dstRow, srcRow := k.stride("dstRow", dst), k.intArg("srcRow")
	k.repeat(k.intArg("rows"), func() {
		unit := k.broadcast(units)
		k.each(cols, func() { k.store(dst, k.mul(k.do(opToFloat, k.load(src)), unit)) })
		k.advance(dst, dstRow)
		k.advance(src, srcRow)
		k.advance(units, srcRow)
	})
}

func transposeQuantized(k *builder, e element) {
	units, srcRow := k.pointer("units"), k.intArg("srcRow")
	var unit pointer
	transposeSquares(k, e, srcRow, func(row int, from pointer) vec {
		if row == 0 {
			unit = k.cursor(units)
		}
		v := k.mul(k.do(opToFloat, k.load(from)), k.broadcast(unit))
		k.advance(unit, srcRow)
		return v
	}, units)
}

func roundBlocks(k *builder, e element) {
	const rounder = 3 << 22 // Adding it leaves the nearest integer in the low bits.
	limit := float32(int(1)<<(8*e.size()-1) - 1)
	dst, x, size := k.pointer("dst").as(e), k.pointer("x"), k.intArg("size")
	k.repeat(k.intArg("blocks"), func() {
		largest, spoilt := k.variable(k.float(leastLargest)), k.zero()
		k.each(size, func() {
			v := k.load(x)
			k.fold(opMax, largest, k.abs(v))
			k.foldProduct(spoilt, v, k.float(0))
		})
		peak := k.across(opMax, largest)
		k.storeFirst(dst, k.add(k.div(peak, k.float(limit)), k.across(opAdd, spoilt)))
		k.advance(dst, unitBytes)

		scale := k.div(k.float(limit), peak)
		k.each(size, func() { k.store(dst, k.do(opSubInt, k.mulAdd(k.load(x), scale, k.float(rounder)), k.float(rounder))) })
		k.advance(dst, k.stride("size", dst))
		k.advance(x, k.stride("size", x))
	})
}
