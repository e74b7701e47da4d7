package main

// Conversions between a vector's lanes and narrower ones in its low half.
var (
	neonWiden = map[element][]vectorOp{
		half:       {{neonName: "FCVTL", neon: 0x0E217800}},
		unsigned16: {{neonName: "UXTL.4S", neon: 0x2F10A400}},
		signed16:   {{neonName: "SXTL.4S", neon: 0x0F10A400}},
		unsigned8:  {{neonName: "UXTL.8H", neon: 0x2F08A400}, {neonName: "UXTL.4S", neon: 0x2F10A400}},
		signed8:    {{neonName: "SXTL.8H", neon: 0x0F08A400}, {neonName: "SXTL.4S", neon: 0x0F10A400}},
	}
	neonNarrow = map[element][]vectorOp{
		half:       {{neonName: "FCVTN", neon: 0x0E216800}},
		unsigned16: {{neonName: "XTN.4H", neon: 0x0E612800}},
		signed16:   {{neonName: "XTN.4H", neon: 0x0E612800}},
		unsigned8:  {{neonName: "XTN.4H", neon: 0x0E612800}, {neonName: "XTN.8B", neon: 0x0E212800}},
		signed8:    {{neonName: "XTN.4H", neon: 0x0E612800}, {neonName: "XTN.8B", neon: 0x0E212800}},
	}
)

// neonMoves names the vector loads and stores, by bytes.
var neonMoves = map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}

// base returns a register that holds at, but for its offset.
func (n neon) base(k *builder, at address) integer {
	if at.index == nil {
		return at.base
	}
	sum := newInteger()
	if k.bases == nil {
		n.setAddress(k, sum, at)
		return sum
	}
	if at.offset = 0; k.bases[at] == nil {
		k.bases[at] = sum
		k.shared = append(k.shared, k.capture(func() { n.setAddress(k, sum, at) })...)
	}
	return k.bases[at]
}

// access returns the operand and the size in bytes of a load or store.
func (n neon) access(k *builder, at address, e element) (phrase, int) {
	size := e.size()
	if !k.inTail {
		size *= k.lanes
	}
	return text("%d(%s)", at.offset, n.base(k, at)), size
}

func (n neon) load(k *builder, at address, e element) vec {
	v := newVec()
	if src, size := n.access(k, at, e); size >= 4 {
		k.emit("%s %s, %s", neonMoves[size], src, scalar(v))
	} else {
		narrow := newInteger()
		k.emit("%s %s, %s", map[int]string{1: "MOVBU", 2: "MOVHU"}[size], src, narrow)
		k.emit("FMOVS %s, %s", narrow, scalar(v))
	}
	for _, op := range neonWiden[e] {
		v = k.do(op, v)
	}
	return v
}

func (n neon) store(k *builder, at address, e element, v vec) {
	for _, op := range neonNarrow[e] {
		v = k.do(op, v)
	}
	if dst, size := n.access(k, at, e); size >= 4 {
		k.emit("%s %s, %s", neonMoves[size], scalar(v), dst)
	} else {
		narrow := newInteger()
		k.emit("FMOVS %s, %s", scalar(v), narrow)
		k.emit("%s %s, %s", map[int]string{1: "MOVB", 2: "MOVH"}[size], narrow, dst)
	}
}

func (n neon) storeFirst(k *builder, at address, v vec) {
	k.emit("FMOVS %s, %d(%s)", scalar(v), at.offset, n.base(k, at))
}

func (n neon) broadcast(k *builder, at address) vec {
	v, src := newVec(), n.base(k, at)
	if at.offset != 0 {
		src = k.compute(src, plus, at.offset)
	}
	k.emit("VLD1R (%s), [%s.S4]", src, v)
	return v
}

func (n neon) addPairs(k *builder, sums, strip []vec, at address) {
	factor := n.broadcast(k, at)
	for j, sum := range sums {
		low := k.do(vectorOp{neonName: "SMULL", neon: 0x0E60C000}, factor, strip[j])
		high := k.do(vectorOp{neonName: "SMULL2", neon: 0x4E60C000}, factor, strip[j])
		n.apply(k, opAddInt, sum, sum, k.do(vectorOp{neonName: "ADDP", neon: 0x4EA0BC00}, low, high))
	}
}

func (neon) broadcastArg(k *builder, s slot) vec {
	v := newVec()
	k.emit("FMOVS %s, %s", s.operand(""), scalar(v))
	k.emit("VDUP %s.S[0], %[1]s.S4", v)
	return v
}

func (neon) storeResult(k *builder, s slot, v vec) { k.emit("FMOVS %s, %s", scalar(v), s.operand("")) }

func (n neon) prefetch(k *builder, at address, level int) {
	k.emit("PRFM %d(%s), PLDL%dKEEP", at.offset&^7, n.base(k, at), level)
}
