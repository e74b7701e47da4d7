package main

// The routines of package kernel's codec_pick.go. None picks a zero, so a
// tail's idle lanes need no care.
func init() {
	const picking = "(entries []uint32, x []float32, lanes []uint32, table []byte, first uint32, "

	defineCodec("pickAtLeast"+picking+"under uint32) (count int)", func(k *builder) {
		x, under, magnitude, p := k.pointer("x"), k.arg("under"), k.magnitudes(), k.newPicker()
		// An earlier pass has fetched x, so this one fetches what follows it.
		n := k.length("x")
		next := k.cursor(x, k.compute(n, shifted, 2))
		k.each(n, func() {
			k.prefetch(next)
			k.prefetchNear(x.at(nearAhead))
			v := k.load(x)
			p.pick(k, v, k.do(opSubInt, under, magnitude(v)))
		})
		k.intResult("count", p.count)
	})

	defineCodec("pickComb"+picking+"scale float32, sum uint32) (count int)", func(k *builder) {
		const combBits = 22
		x, scale, sum, fraction := k.pointer("x"), k.arg("scale"), k.arg("sum"), k.bits(1<<combBits-1)
		magnitude, p := k.magnitudes(), k.newPicker()
		k.each(k.length("x"), func() {
			k.prefetch(x.at(2 * streamAhead)) // ahead of maxMagnitude, which would only wait
			v := k.load(x)
			length := k.do(opTruncate, k.mul(magnitude(v), scale))
			pastTooth := k.do(opAnd, k.runningSums(length, sum), fraction)
			p.pick(k, v, k.do(opSubInt, pastTooth, length))
		})
		k.intResult("count", p.count)
	})

	defineCodec("entryGaps(gaps []byte, entries []uint32) (widest uint32)", func(k *builder) {
		gaps, entries, one, widest := k.pointer("gaps"), k.pointer("entries"), k.bits(1), k.zero()
		k.each(k.length("gaps"), func() {
			from, to := k.load(entries), k.load(entries.at(1))
			distance := k.do(opSubInt, to, k.do(opAndNot, from, one))
			gap := k.do(opMaxUnsigned, k.do(opXor, distance, k.do(opAnd, from, one)), one)
			k.store(gaps, gap)
			k.fold(opMaxUnsigned, widest, gap)
		})
		k.result("widest", k.across(opMaxUnsigned, widest))
	})

	// One sum carries the distance in its low bits and the parity of the flips in its top one.
	defineCodec("followGaps(entries []uint32, gaps []byte, from uint32) (widest uint32)", func(k *builder) {
		entries, gaps, from := k.pointer("entries"), k.pointer("gaps"), k.arg("from")
		sum, widest, distance := k.zero(), k.zero(), k.magnitudes()
		k.each(k.length("gaps"), func() {
			gap := k.load(gaps)
			k.fold(opMaxUnsigned, widest, k.do(opSubInt, gap, k.bits(2)))
			sums := k.runningSums(k.do(opAddInt, k.do(opAndNot, gap, k.bits(1)), k.shiftLeft(gap, 31)), sum)
			k.store(entries, k.do(opXor, k.do(opAddInt, from, distance(sums)), k.isa.shift(k, opShiftRight, sums, 31)))
		})
		k.result("widest", k.across(opMaxUnsigned, widest))
	})
}

// runningSums gives each lane the sum of carry and the integers up to and
// including its own. It adds all of them to carry.
func (k *builder) runningSums(v, carry vec) vec {
	for lanes := 1; lanes < 4; lanes *= 2 {
		v = k.do(opAddInt, v, k.isa.slideFours(k, v, lanes))
	}
	total := k.isa.lastOfFours(k, v)
	if k.isa == avx2 {
		const lowerToUpper = 0x08 // and zeros below
		v = k.do(opAddInt, v, k.do(shuffle(lowerToUpper), total, total))
		total = k.do(opAddInt, total, k.isa.swap(k, total, 4))
	}
	v = k.do(opAddInt, v, carry)
	k.isa.apply(k, opAddInt, carry, carry, total)
	return v
}

// A picker appends the entries of chosen lanes, which it packs together by a
// permutation from a table.
type picker struct {
	entries, table pointer
	count          integer
	unsigned       counter // each lane's entry, without its sign
	weights        vec     // NEON's: 256 + 1<<lane
}

func (k *builder) newPicker() picker {
	lanes := k.load(k.pointer("lanes"))
	p := picker{entries: k.pointer("entries"), table: k.pointer("table"), count: k.integer(0)}
	p.unsigned = k.newCounter(k.arg("first"), k.bits(2), lanes)
	if k.isa == (neon{}) {
		shiftByLane := vectorOp{neonName: "USHL", neon: 0x6EA04400}
		p.weights = k.do(opAddInt, k.bits(256), k.do(shiftByLane, k.bits(1), lanes))
	}
	return p
}

// pick picks the lanes of values in which chosen has its sign bit set.
func (p picker) pick(k *builder, values, chosen vec) {
	entries := k.do(opAddInt, p.unsigned.value, k.isa.shift(k, opShiftRight, values, 31))
	mask, picked, packed := newInteger(), newInteger(), newVec()
	lookUp := func() vec { return k.isa.load(k, address{base: p.table.base, index: mask, scale: 8}, unsigned8) }
	if k.isa == avx2 {
		k.emit("VMOVMSKPS %s, %s", chosen, mask)
		k.emit("POPCNTL %s, %s", mask, picked)
		k.emit("VPERMD %s, %s, %s", entries, lookUp(), packed)
	} else {
		// One sum across the lanes gives the mask in its low byte and the count above.
		weighted := k.do(opAnd, k.isa.shift(k, opShiftRightSigned, chosen, 31), p.weights)
		k.emit("FMOVS %s, %s", scalar(k.do(vectorOp{neonName: "ADDV", neon: 0x4EB1B800}, weighted)), mask)
		picked = k.compute(mask, halved, 8)
		k.update(mask, masked, 0xFF)
		bytes := k.do(opAddInt, k.do(opMulInt, lookUp(), k.bits(0x04040404)), k.bits(0x03020100))
		packed = k.do(vectorOp{neonName: "TBL", neon: 0x4E000000}, entries, bytes)
	}
	// A load may have to wait until earlier stores have their addresses, and these come late.
	k.atTurnEnd(func() {
		k.isa.store(k, address{base: p.entries.base, index: p.count, scale: 4}, word, packed)
		k.update(p.count, plus, picked)
	})
	p.unsigned.advance(k)
}
