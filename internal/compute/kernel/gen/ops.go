package main

import "math"

// A vectorOp is one instruction in each set. Go's assembler lacks most of NEON's
// arithmetic, so that is given as an encoding with all registers zero.
type vectorOp struct {
	avx2, avx512 string // avx512 is empty if it is the same
	neonName     string
	neon         uint32
}

var (
	opAdd  = vectorOp{"VADDPS", "", "FADD", 0x4E20D400}
	opSub  = vectorOp{"VSUBPS", "", "FSUB", 0x4EA0D400}
	opMul  = vectorOp{"VMULPS", "", "FMUL", 0x6E20DC00}
	opDiv  = vectorOp{"VDIVPS", "", "FDIV", 0x6E20FC00}
	opSqrt = vectorOp{"VSQRTPS", "", "FSQRT", 0x6EA1F800}

	// The result of these is NaN if b is. If only a is, the sets disagree.
	opMax = vectorOp{"VMAXPS", "", "FMAX", 0x4E20F400}
	opMin = vectorOp{"VMINPS", "", "FMIN", 0x4EA0F400}

	// opGreater gives all ones where a > b, and zero elsewhere or for NaN.
	opGreater = vectorOp{"VCMPPS $0x1E,", "", "FCMGT", 0x6EA0E400}

	opAnd       = vectorOp{"VANDPS", "", "AND", 0x4E201C00}
	opAndNot    = vectorOp{"VANDNPS", "", "BIC", 0x4E601C00} // a &^ b
	opShiftLeft = vectorOp{"VPSLLD", "", "SHL", 0x4F005400}
)

// do applies an operation to one vector or two.
func (k *builder) do(op vectorOp, operands ...vec) vec {
	dst := newVec()
	operands = append(operands, nil)
	k.isa.apply(k, op, dst, operands[0], operands[1])
	return dst
}

func (k *builder) add(a, b vec) vec { return k.do(opAdd, a, b) }
func (k *builder) sub(a, b vec) vec { return k.do(opSub, a, b) }
func (k *builder) mul(a, b vec) vec { return k.do(opMul, a, b) }
func (k *builder) div(a, b vec) vec { return k.do(opDiv, a, b) }

func (k *builder) shiftLeft(a vec, bits int) vec { return k.isa.shift(k, opShiftLeft, a, bits) }

// mulAdd returns a*b + c, rounded once.
func (k *builder) mulAdd(a, b, c vec) vec {
	sum := k.variable(c)
	k.isa.addProduct(k, sum, a, b)
	return sum
}

// float returns a constant, which must not be changed in place.
func (k *builder) float(x float32) vec { return k.bits(math.Float32bits(x)) }

// bits returns a constant. With 32 registers it is loaded once, on entry, and
// with fewer at each use.
func (k *builder) bits(x uint32) vec {
	if k.vectors < 32 {
		return k.isa.constant(k, x)
	}
	if k.constants[x] == nil {
		k.prologue = append(k.prologue, k.capture(func() { k.constants[x] = k.isa.constant(k, x) })...)
	}
	return k.constants[x]
}

// zero returns a new accumulator.
func (k *builder) zero() vec { return k.isa.constant(k, 0) }

// variable returns a copy of v that may be changed in place.
func (k *builder) variable(v vec) vec {
	dst := newVec()
	k.isa.copy(k, dst, v)
	return dst
}

// fold sets total to op(total, v) in place, but for a tail's idle lanes.
func (k *builder) fold(op vectorOp, total, v vec) {
	if k.inTail {
		k.isa.merge(k, total, k.do(op, total, v))
	} else {
		k.isa.apply(k, op, total, total, v)
	}
}

// foldProduct adds a*b to total as fold would.
func (k *builder) foldProduct(total, a, b vec) {
	if k.inTail {
		k.isa.merge(k, total, k.mulAdd(a, b, total))
	} else {
		k.isa.addProduct(k, total, a, b)
	}
}

// across combines v's lanes by op, and returns the outcome in every lane.
func (k *builder) across(op vectorOp, v vec) vec {
	for lanes := k.lanes / 2; lanes > 0; lanes /= 2 {
		v = k.do(op, v, k.isa.swap(k, v, lanes))
	}
	return v
}

// transposeFours transposes each 4x4 block that four rows hold side by side,
// given the operations that interleave the low and high halves of 128 bits.
func (k *builder) transposeFours(r []vec, low, high vectorOp) []vec {
	t0, t1 := k.do(low, r[0], r[2]), k.do(high, r[0], r[2])
	t2, t3 := k.do(low, r[1], r[3]), k.do(high, r[1], r[3])
	return []vec{k.do(low, t0, t2), k.do(high, t0, t2), k.do(low, t1, t3), k.do(high, t1, t3)}
}
