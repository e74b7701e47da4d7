package main

import (
	"fmt"
	"slices"
)

// x86 is AVX2 with FMA and F16C or, if wide, AVX-512 F, DQ, BW and VL. K1 holds
// the mask of a tail, and K2 that of a comparison. With vnni it also has the
// instruction that multiplies pairs of integers and adds them to a sum.
type x86 struct{ wide, vnni bool }

var avx2, avx512 = x86{}, x86{wide: true}

func (x x86) shape() shape {
	integers := []string{"AX", "BX", "CX", "DX", "SI", "DI", "R8", "R9", "R10", "R11", "R12", "R13", "R14"}
	s := shape{"AVX2", 8, 16, "Y%d", integers, 1}
	if x.wide {
		s = shape{"AVX512", 16, 32, "Z%d", integers, 1}
	}
	if x.vnni {
		s.name += "VNNI"
	}
	return s
}

func xmm(v vec) view { return view{"X%d", v} }

// immediate marks an int as a constant, and leaves other operands alone.
func immediate(src any) any {
	if n, ok := src.(int); ok {
		return fmt.Sprintf("$%d", n)
	}
	return src
}

func (x86) ret(k *builder) {
	k.emit("VZEROUPPER")
	k.emit("RET")
}

func (x86) set(k *builder, dst integer, src any) {
	if from, ok := src.(integer); ok {
		k.emitMove("MOVQ %s, %s", from, dst)
		return
	}
	k.emit("MOVQ %s, %s", immediate(src), dst)
}

func (x x86) loadInteger(k *builder, at address) integer {
	dst := newInteger()
	k.emit("MOVL %s, %s", x.operand(at), dst)
	return dst
}

func (x86) storeInteger(k *builder, dst string, src integer) { k.emit("MOVQ %s, %s", src, dst) }

func (x86) arithmetic(k *builder, op integerOp, dst integer, src any) {
	k.emit("%s %s, %s", op.x86, immediate(src), dst)
}

func (x x86) setAddress(k *builder, dst integer, at address) {
	k.emit("LEAQ %s, %s", x.operand(at), dst)
}

func (x86) decrement(k *builder, n integer, label string) {
	k.emit("SUBQ $1, %s", n)
	k.emit("JGT %s", label)
}

func (x86) jumpIf(k *builder, a integer, c condition, b any, label string) {
	k.emit("CMPQ %s, %s", a, immediate(b))
	k.emit("%s %s", c.x86, label)
}

func (x86) constant(k *builder, bits uint32) vec {
	v := newVec()
	if bits == 0 {
		k.emit("VXORPS %s, %[1]s, %[1]s", xmm(v))
		return v
	}
	if !slices.Contains(k.pool, bits) {
		k.pool = append(k.pool, bits)
	}
	k.emit("VBROADCASTSS %s<>+%d(SB), %s", k.symbol(), 4*slices.Index(k.pool, bits), v)
	return v
}

func (x86) copy(k *builder, dst, src vec) { k.emitMove("VMOVAPS %s, %s", src, dst) }

func (x x86) mnemonic(op vectorOp) string {
	if x.wide && op.avx512 != "" {
		return op.avx512
	}
	return op.avx2
}

func (x x86) apply(k *builder, op vectorOp, dst, a, b vec) {
	switch name := x.mnemonic(op); {
	case b == nil:
		k.emit("%s %s, %s", name, a, dst)
	case op == opAndNot:
		k.emit("%s %s, %s, %s", name, a, b, dst)
	case op == opGreater && x.wide:
		k.emit("%s %s, %s, K2", name, b, a)
		k.emit("VPMOVM2D K2, %s", dst)
	default:
		k.emit("%s %s, %s, %s", name, b, a, dst)
	}
}

func (x x86) shift(k *builder, op vectorOp, a vec, bits int) vec {
	v := newVec()
	k.emit("%s $%d, %s, %s", x.mnemonic(op), bits, a, v)
	return v
}

func (x86) addProduct(k *builder, sum, a, b vec) { k.emit("VFMADD231PS %s, %s, %s", b, a, sum) }

func (x x86) joinHalves(k *builder, low, high vec) vec {
	high = k.shiftLeft(high, 16)
	if !x.wide {
		return k.do(vectorOp{avx2: "VPBLENDW $0xAA,"}, low, high)
	}
	k.emit("VPTERNLOGD $0xF8, %s, %s, %s", k.bits(0xFFFF), low, high) // high |= low & 0xFFFF
	return high
}

// shuffle returns the operation that picks 128-bit parts of two vectors.
func shuffle(order int) vectorOp {
	return vectorOp{avx2: fmt.Sprintf("VPERM2F128 $%#x,", order), avx512: fmt.Sprintf("VSHUFF32X4 $%#x,", order)}
}

func (x x86) swap(k *builder, v vec, lanes int) vec {
	const pairs, neighbours = 0x4E, 0xB1 // parts 2 3 0 1, and 1 0 3 2
	switch {
	case lanes == 8:
		return k.do(shuffle(pairs), v, v)
	case lanes == 4 && x.wide:
		return k.do(shuffle(neighbours), v, v)
	case lanes == 4:
		return k.do(shuffle(0x01), v, v)
	case lanes == 2:
		return k.do(vectorOp{avx2: fmt.Sprintf("VPERMILPS $%#x,", pairs)}, v)
	}
	return k.do(vectorOp{avx2: fmt.Sprintf("VPERMILPS $%#x,", neighbours)}, v)
}

func (x86) slideFours(k *builder, v vec, lanes int) vec {
	return k.do(vectorOp{avx2: fmt.Sprintf("VPSLLDQ $%d,", 4*lanes)}, v)
}

func (x86) lastOfFours(k *builder, v vec) vec { return k.do(vectorOp{avx2: "VPSHUFD $0xff,"}, v) }

func (x x86) transpose(k *builder, rows []vec) []vec {
	var blocks [][]vec
	for four := range slices.Chunk(rows, 4) {
		blocks = append(blocks, k.transposeFours(four, vectorOp{avx2: "VUNPCKLPS"}, vectorOp{avx2: "VUNPCKHPS"}))
	}
	even, odd := shuffle(0x20), shuffle(0x31)
	if x.wide {
		even, odd = shuffle(0x88), shuffle(0xDD)
	}
	columns := make([]vec, len(rows))
	for c := range 4 {
		e0, o0 := k.do(even, blocks[0][c], blocks[1][c]), k.do(odd, blocks[0][c], blocks[1][c])
		if !x.wide {
			columns[c], columns[4+c] = e0, o0
			continue
		}
		e1, o1 := k.do(even, blocks[2][c], blocks[3][c]), k.do(odd, blocks[2][c], blocks[3][c])
		columns[c], columns[8+c] = k.do(even, e0, e1), k.do(odd, e0, e1)
		columns[4+c], columns[12+c] = k.do(even, o0, o1), k.do(odd, o0, o1)
	}
	return columns
}

func (x x86) tail(k *builder, n integer, body func()) {
	if !x.wide {
		k.countUp(n, 1, body)
		return
	}
	mask := k.integer(-1)
	k.emit("BZHIQ %s, %s, %[2]s", k.compute(n, minus, k.index), mask)
	k.emit("KMOVW %s, K1", mask)
	body()
}

func (x x86) merge(k *builder, dst, src vec) {
	if x.wide {
		k.emit("VMOVAPS %s, K1, %s", src, dst)
	} else {
		k.emit("VBLENDPS $1, %s, %s, %[2]s", src, dst)
	}
}
