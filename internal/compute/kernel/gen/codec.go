package main

import "math"

var (
	opAddInt           = vectorOp{"VPADDD", "", "ADD", 0x4EA08400}
	opSubInt           = vectorOp{"VPSUBD", "", "SUB", 0x6EA08400}
	opMulInt           = vectorOp{"VPMULLD", "", "MUL", 0x4EA09C00}
	opMaxUnsigned      = vectorOp{"VPMAXUD", "", "UMAX", 0x6EA06400}
	opXor              = vectorOp{"VXORPS", "", "EOR", 0x6E201C00}
	opShiftRight       = vectorOp{"VPSRLD", "", "USHR", 0x6F000400}
	opShiftRightSigned = vectorOp{"VPSRAD", "", "SSHR", 0x4F000400}
	opTruncate         = vectorOp{"VCVTTPS2DQ", "", "FCVTZS", 0x4EA1B800}
	opToFloat          = vectorOp{"VCVTDQ2PS", "", "SCVTF", 0x4E21D800}
)

// The codecs call these routines on one bucket after another, a few passes
// over each. Asking for memory this many elements ahead keeps it flowing in
// during the passes that find their bucket in the cache.
const streamAhead = 1024

// nearAhead is the same for a whole piece, which waits in the second-level cache.
const nearAhead = 256

// The routines of package kernel's codec.go and codec_half.go.
func init() {
	defineCodec("maxMagnitude(x []byte) (top uint32)", func(k *builder) {
		x, magnitude, top := k.pointer("x").as(word), k.magnitudes(), k.zero()
		k.each(k.compute(k.length("x"), halved, 2), func() {
			k.prefetch(x.at(streamAhead))
			k.fold(opMaxUnsigned, top, magnitude(k.load(x)))
		})
		k.result("top", k.across(opMaxUnsigned, top))
	})

	defineCodec("raiseMaxima(maxima []uint32, x []float32) (top uint32)", func(k *builder) {
		maxima, x, magnitude, top := k.pointer("maxima"), k.pointer("x"), k.magnitudes(), k.zero()
		k.each(k.length("x"), func() {
			k.prefetchNear(x.at(nearAhead))
			v := k.do(opMaxUnsigned, k.load(maxima), magnitude(k.load(x)))
			k.store(maxima, v)
			k.fold(opMaxUnsigned, top, v)
		})
		k.result("top", k.across(opMaxUnsigned, top))
	})

	defineCodec("countAbove(keys []uint32, limit uint32) (count uint32)", func(k *builder) {
		keys, limit, count := k.pointer("keys"), k.arg("limit"), k.zero()
		k.each(k.length("keys"), func() {
			k.fold(opAddInt, count, k.isa.shift(k, opShiftRight, k.do(opSubInt, limit, k.load(keys)), 31))
		})
		k.result("count", k.across(opAddInt, count))
	})

	defineCodec("copyFloats(dst, x []byte) (top uint32)", func(k *builder) {
		dst, x, magnitude, top := k.pointer("dst").as(word), k.pointer("x").as(word), k.magnitudes(), k.zero()
		k.each(k.compute(k.length("x"), halved, 2), func() {
			k.prefetch(x.at(streamAhead))
			k.prefetch(dst.at(streamAhead))
			v := k.load(x)
			k.store(dst, v)
			k.fold(opMaxUnsigned, top, magnitude(v))
		})
		k.result("top", k.across(opMaxUnsigned, top))
	})

	defineCodec("zeroFloats(x []float32)", func(k *builder) {
		x, zero := k.pointer("x"), k.zero()
		k.each(k.length("x"), func() {
			k.prefetch(x.at(streamAhead))
			k.store(x, zero)
		})
	})

	defineCodec("addFloats(sum []float32, x []byte)", func(k *builder) {
		sum, x := k.pointer("sum"), k.pointer("x").as(word)
		k.each(k.length("sum"), func() {
			k.prefetch(sum.at(streamAhead))
			k.store(sum, k.add(k.load(sum), k.load(x)))
		})
	})

	defineCodec("subtract(dst, a, b []float32) (top uint32)", func(k *builder) {
		dst, a, b := k.pointer("dst"), k.pointer("a"), k.pointer("b")
		magnitude, top := k.magnitudes(), k.zero()
		k.each(k.length("dst"), func() {
			k.prefetch(a.at(streamAhead))
			k.prefetch(b.at(streamAhead))
			v := k.sub(k.load(a), k.load(b))
			k.store(dst, v)
			k.fold(opMaxUnsigned, top, magnitude(v))
		})
		k.result("top", k.across(opMaxUnsigned, top))
	})

	defineCodec("sumWholeSquares(x []float32, scale float32) (sum int32)", func(k *builder) {
		x, scale, sum := k.pointer("x"), k.arg("scale"), k.zero()
		k.each(k.length("x"), func() {
			v := k.mul(k.load(x), scale)
			k.fold(opAddInt, sum, k.do(opTruncate, k.mul(v, v)))
		})
		k.result("sum", k.across(opAddInt, sum))
	})

	defineCodec("quantize(codes []byte, x []float32, lanes []uint32, scale float32, phase, stride uint32)", func(k *builder) {
		codes, x, scale := k.pointer("codes").as(signed8), k.pointer("x"), k.arg("scale")
		phase := k.newCounter(k.arg("phase"), k.arg("stride"), k.load(k.pointer("lanes")))
		k.each(k.length("x"), func() {
			fixed := k.do(opTruncate, k.mul(k.load(x), scale))
			dithered := k.do(opAddInt, fixed, k.isa.shift(k, opShiftRight, phase.value, 16))
			k.store(codes, k.isa.shift(k, opShiftRightSigned, dithered, 16))
			phase.advance(k)
		})
	})

	defineCodec("dequantize(dst []float32, codes []byte, step float32)", func(k *builder) {
		dst, codes, step := k.pointer("dst"), k.pointer("codes").as(signed8), k.arg("step")
		k.each(k.length("dst"), func() {
			k.prefetch(dst.at(streamAhead))
			k.store(dst, k.mul(k.do(opToFloat, k.load(codes)), step))
		})
	})

	defineCodec("toHalves(dst []byte, x []float32, scale float32)", func(k *builder) {
		dst, x, scale := k.pointer("dst").as(half), k.pointer("x"), k.arg("scale")
		k.each(k.length("x"), func() {
			k.prefetch(dst.at(streamAhead))
			k.store(dst, k.mul(k.load(x), scale))
		})
	})

	defineCodec("fromHalves(dst []float32, src []byte, scale float32) (top uint32)", func(k *builder) {
		dst, src, scale := k.pointer("dst"), k.pointer("src").as(half), k.arg("scale")
		magnitude, top := k.magnitudes(), k.zero()
		k.each(k.length("dst"), func() {
			k.prefetch(dst.at(streamAhead))
			k.prefetch(src.at(streamAhead))
			v := k.mul(k.load(src), scale)
			k.store(dst, v)
			k.fold(opMaxUnsigned, top, magnitude(v))
		})
		k.result("top", k.across(opMaxUnsigned, top))
	})
}

// magnitudes returns a function that clears sign bits, with its mask loaded once.
func (k *builder) magnitudes() func(vec) vec {
	mask := k.bits(math.MaxInt32)
	return func(v vec) vec { return k.do(opAnd, v, mask) }
}

// A counter holds start + i*stride in the lane of element i, inside each.
type counter struct{ value, perLane, perVector vec }

func (k *builder) newCounter(start, stride, laneNumbers vec) counter {
	return counter{k.do(opAddInt, start, k.do(opMulInt, laneNumbers, stride)), stride, k.shiftLeft(stride, log2(k.lanes))}
}

// advance moves on to each's next turn. A tail that has several turns takes one element in each.
func (c counter) advance(k *builder) {
	step := c.perVector
	if k.inTail {
		step = c.perLane
	}
	k.isa.apply(k, opAddInt, c.value, c.value, step)
}
