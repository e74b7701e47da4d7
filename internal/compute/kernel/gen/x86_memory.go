package main

import "fmt"

func (x86) operand(at address) phrase {
	if at.index == nil {
		return text("%d(%s)", at.offset, at.base)
	}
	return text("%d(%s)(%s*%d)", at.offset, at.base, at.index, at.scale)
}

func (x x86) load(k *builder, at address, e element) vec {
	name := map[element]string{
		word: "VMOVUPS", half: "VCVTPH2PS", unsigned16: "VPMOVZXWD", signed16: "VPMOVSXWD", unsigned8: "VPMOVZXBD", signed8: "VPMOVSXBD",
	}[e]
	v, src := newVec(), x.operand(at)
	switch {
	case !k.inTail:
		k.emit("%s %s, %s", name, src, v)
	case x.wide:
		k.emit("%s.Z %s, K1, %s", name, src, v)
	case e == word:
		k.emit("VMOVSS %s, %s", src, xmm(v))
	default:
		narrow := newInteger()
		k.emit("%s %s, %s", map[int]string{1: "MOVBLZX", 2: "MOVWLZX"}[e.size()], src, narrow)
		k.emit("VMOVD %s, %s", narrow, xmm(v))
		k.emit("%s %s, %s", name, xmm(v), v)
	}
	return v
}

func (x x86) store(k *builder, at address, e element, v vec) {
	name := map[element]string{
		word: "VMOVUPS", half: "VCVTPS2PH $0,", unsigned16: "VPMOVDW", signed16: "VPMOVDW", unsigned8: "VPMOVDB", signed8: "VPMOVDB",
	}[e]
	switch dst := x.operand(at); {
	case x.wide && k.inTail:
		k.emit("%s %s, K1, %s", name, v, dst)
	case k.inTail:
		x.storeLane(k, dst, e, v)
	case x.wide || e == word || e == half:
		k.emit("%s %s, %s", name, v, dst)
	default:
		x.storeNarrow(k, dst, e, v)
	}
}

func (x86) storeLane(k *builder, dst phrase, e element, v vec) {
	if e == half {
		rounded := newVec()
		k.emit("VCVTPS2PH $0, %s, %s", xmm(v), xmm(rounded))
		v = rounded
	}
	k.emit("%s $0, %s, %s", map[int]string{1: "VPEXTRB", 2: "VPEXTRW", 4: "VPEXTRD"}[e.size()], xmm(v), dst)
}

// storeNarrow stands in for the narrowing stores that AVX2 lacks.
func (x86) storeNarrow(k *builder, dst phrase, e element, v vec) {
	sign, packed := "US", xmm(newVec())
	if e == signed8 || e == signed16 {
		sign = "SS"
	}
	k.emit("VEXTRACTI128 $1, %s, %s", v, packed)
	k.emit("VPACK%sDW %s, %s, %[2]s", sign, packed, xmm(v))
	if e.size() == 2 {
		k.emit("VMOVDQU %s, %s", packed, dst)
		return
	}
	k.emit("VPACK%sWB %s, %[2]s, %[2]s", sign, packed)
	k.emit("VMOVQ %s, %s", packed, dst)
}

func (x x86) storeFirst(k *builder, at address, v vec) {
	k.emit("VMOVSS %s, %s", xmm(v), x.operand(at))
}

func (x x86) broadcast(k *builder, at address) vec {
	v := newVec()
	k.emit("VBROADCASTSS %s, %s", x.operand(at), v)
	return v
}

func (x x86) addPairs(k *builder, sums, strip []vec, at address) {
	factor := x.broadcast(k, at)
	for j, sum := range sums {
		switch {
		case !x.vnni:
			x.apply(k, opAddInt, sum, sum, k.do(vectorOp{avx2: "VPMADDWD"}, factor, strip[j]))
		case x.wide:
			k.emit("VPDPWSSD %s, %s, %s", strip[j], factor, sum)
		default:
			k.emit("%s", vexDotPairs{sum, factor, strip[j]})
		}
	}
}

// vexDotPairs is VPDPWSSD in AVX-VNNI's encoding. Go's assembler knows only AVX-512's.
type vexDotPairs struct{ sum, a, b vec }

func (d vexDotPairs) registers() []*register { return []*register{d.sum, d.a, d.b} }

func (d vexDotPairs) String() string {
	sum, a, b := d.sum.number, d.a.number, d.b.number
	extensions := 0xE2 ^ sum>>3<<7 ^ b>>3<<5 // inverted high bits of two registers, and the 0F38 map
	source := (15-a)<<3 | 0x05               // the inverted third register, 256 bits, and the 66 prefix
	return fmt.Sprintf("LONG $0x52%02x%02xc4; BYTE $%#02x // VPDPWSSD %s, %s, %s", source, extensions, 0xC0|sum&7<<3|b&7, d.b, d.a, d.sum)
}

func (x86) broadcastArg(k *builder, s slot) vec {
	v := newVec()
	k.emit("VBROADCASTSS %s, %s", s.operand(""), v)
	return v
}

func (x86) storeResult(k *builder, s slot, v vec) { k.emit("VMOVSS %s, %s", xmm(v), s.operand("")) }

func (x x86) prefetch(k *builder, at address, level int) {
	k.emit("PREFETCHT%d %s", level-1, x.operand(at))
}
