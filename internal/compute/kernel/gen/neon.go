package main

import "fmt"

// neon is ARMv8.0's vector unit, as a Raspberry Pi 3 has it.
type neon struct{}

func (neon) shape() shape {
	var integers []string
	for i := range 26 {
		if i != 18 { // the operating system's
			integers = append(integers, fmt.Sprint("R", i))
		}
	}
	return shape{"NEON", 4, 32, "V%d", integers, 4}
}

// scalar names a vector register as loads, stores and scalar moves do.
func scalar(v vec) view { return view{"F%d", v} }

// An encoded instruction is one that Go's assembler has no name for.
type encoded struct {
	name     string
	bits     uint32
	operands []vec // the destination, then the sources
}

func (e encoded) registers() []*register { return e.operands }

func (e encoded) String() string {
	bits, comment := e.bits, e.name
	for i, v := range e.operands {
		bits |= uint32(v.number) << [...]int{0, 5, 16}[i]
		comment += " " + v.name
	}
	return fmt.Sprintf("WORD $%#08x // %s", bits, comment)
}

func (neon) ret(k *builder) { k.emit("RET") }

func (neon) set(k *builder, dst integer, src any) {
	if from, ok := src.(integer); ok {
		k.emitMove("MOVD %s, %s", from, dst)
		return
	}
	k.emit("MOVD %s, %s", immediate(src), dst)
}

func (n neon) loadInteger(k *builder, at address) integer {
	dst := newInteger()
	k.emit("MOVWU %d(%s), %s", at.offset, n.base(k, at), dst)
	return dst
}

func (neon) storeInteger(k *builder, dst string, src integer) { k.emit("MOVD %s, %s", src, dst) }

func (neon) arithmetic(k *builder, op integerOp, dst integer, src any) {
	k.emit("%s %s, %s", op.arm, immediate(src), dst)
}

func (neon) setAddress(k *builder, dst integer, at address) {
	k.emit("ADD %s<<%d, %s, %s", at.index, log2(at.scale), at.base, dst)
}

func (neon) decrement(k *builder, n integer, label string) {
	k.emit("SUBS $1, %s", n)
	k.emit("BGT %s", label)
}

func (neon) jumpIf(k *builder, a integer, c condition, b any, label string) {
	k.emit("CMP %s, %s", immediate(b), a)
	k.emit("%s %s", c.arm, label)
}

func (neon) constant(k *builder, bits uint32) vec {
	v, n := newVec(), newInteger()
	if bits == 0 {
		k.emit("VMOVI $0, %s.B16", v)
		return v
	}
	k.emit("MOVD $%#08x, %s", bits, n)
	k.emit("VDUP %s, %s.S4", n, v)
	return v
}

func (neon) copy(k *builder, dst, src vec) { k.emitMove("VMOV %s.B16, %s.B16", src, dst) }

func (neon) apply(k *builder, op vectorOp, dst, a, b vec) {
	operands := []vec{dst, a}
	if b != nil {
		operands = append(operands, b)
	}
	k.emit("%s", encoded{op.neonName, op.neon, operands})
}

func (neon) shift(k *builder, op vectorOp, a vec, bits int) vec {
	field := 64 - bits
	if op == opShiftLeft {
		field = 32 + bits
	}
	return k.do(vectorOp{neonName: fmt.Sprintf("%s #%d", op.neonName, bits), neon: op.neon | uint32(field)<<16}, a)
}

func (neon) addProduct(k *builder, sum, a, b vec) { k.emit("VFMLA %s.S4, %s.S4, %s.S4", b, a, sum) }

func (neon) joinHalves(k *builder, low, high vec) vec {
	return k.do(vectorOp{neonName: "TRN1.8H", neon: 0x4E402800}, low, high)
}

func (neon) swap(k *builder, v vec, lanes int) vec {
	swapped := newVec()
	if lanes == 2 {
		k.emit("VEXT $8, %s.B16, %[1]s.B16, %s.B16", v, swapped)
	} else {
		k.emit("VREV64 %s.S4, %s.S4", v, swapped)
	}
	return swapped
}

func (neon) slideFours(k *builder, v vec, lanes int) vec {
	moved := newVec()
	k.emit("VEXT $%d, %s.B16, %s.B16, %s.B16", 16-4*lanes, v, k.bits(0), moved)
	return moved
}

func (neon) lastOfFours(k *builder, v vec) vec {
	spread := newVec()
	k.emit("VDUP %s.S[3], %s.S4", v, spread)
	return spread
}

func (neon) transpose(k *builder, rows []vec) []vec {
	return k.transposeFours(rows, vectorOp{neonName: "ZIP1", neon: 0x4E803800}, vectorOp{neonName: "ZIP2", neon: 0x4E807800})
}

func (neon) tail(k *builder, n integer, body func()) { k.countUp(n, 1, body) }

func (neon) merge(k *builder, dst, src vec) { k.emit("VMOV %s.S[0], %s.S[0]", src, dst) }
