package main

import "fmt"

// An integerOp changes an integer in place.
type integerOp struct{ x86, arm string }

var (
	plus    = integerOp{"ADDQ", "ADD"}
	minus   = integerOp{"SUBQ", "SUB"}
	masked  = integerOp{"ANDQ", "AND"}
	shifted = integerOp{"SHLQ", "LSL"} // by a constant
	halved  = integerOp{"SHRQ", "LSR"} // a constant number of times
)

// A condition compares signed integers.
type condition struct{ x86, arm string }

var (
	below   = condition{"JLT", "BLT"}
	atLeast = condition{"JGE", "BGE"}
	atMost  = condition{"JLE", "BLE"}
)

// integer returns a new integer, copied from an integer or an int.
func (k *builder) integer(src any) integer {
	n := newInteger()
	k.isa.set(k, n, src)
	return n
}

// update applies op to n in place, with an integer or an int.
func (k *builder) update(n integer, op integerOp, src any) { k.isa.arithmetic(k, op, n, src) }

// compute is update on a copy of n.
func (k *builder) compute(n integer, op integerOp, src any) integer {
	n = k.integer(n)
	k.update(n, op, src)
	return n
}

func (k *builder) label(prefix string) string {
	k.labels++
	return fmt.Sprint(prefix, k.labels)
}

// unless skips body if a compares so with b, an integer or an int.
func (k *builder) unless(a integer, c condition, b any, body func()) {
	done := k.label("done")
	k.isa.jumpIf(k, a, c, b, done)
	body()
	k.emit("%s:", done)
}

// loop runs body, and then jumpBack, which is given the label of its start.
func (k *builder) loop(body func(), jumpBack func(label string)) {
	again, start := k.label("loop"), len(k.lines)
	k.emit("%s:", again)
	body()
	jumpBack(again)
	k.loops = append(k.loops, [2]int{start, len(k.lines) - 1})
}

// repeat runs body n times, and uses n up.
func (k *builder) repeat(n integer, body func()) {
	k.unless(n, atMost, 0, func() { k.countDown(n, body) })
}

// countDown is repeat for an n above zero.
func (k *builder) countDown(n integer, body func()) {
	k.loop(body, func(label string) { k.isa.decrement(k, n, label) })
}

// countUp runs body and adds step to k.index, until that reaches end.
func (k *builder) countUp(end integer, step int, body func()) {
	k.loop(body, func(label string) {
		k.update(k.index, plus, step)
		k.isa.jumpIf(k, k.index, below, end, label)
	})
}

// each runs body over elements 0 to n-1, a vector at a time and then a tail.
// Inside, load and store address the current elements. Body is described more
// than once, and may change outside values only through fold and foldProduct.
func (k *builder) each(n integer, body func()) {
	k.index = k.integer(0)
	if k.routine.codec {
		k.turns(n, codecUnroll, body)
	} else {
		k.braidedTurns(n, body)
	}
	k.turns(n, 1, body)
	k.inTail = true
	k.unless(k.index, atLeast, n, func() { k.isa.tail(k, n, func() { k.turn(1, body) }) })
	k.index, k.inTail = nil, false
}

// turns takes turns of so many vectors for as long as they end by n.
func (k *builder) turns(n integer, vectors int, body func()) {
	whole := k.compute(n, masked, -vectors*k.lanes)
	k.unless(k.index, atLeast, whole, func() {
		k.countUp(whole, vectors*k.lanes, func() { k.turn(vectors, body) })
	})
}

func (k *builder) turn(vectors int, body func()) {
	for i := range vectors {
		k.skip = i * k.lanes
		body()
	}
	for _, f := range k.deferred {
		f()
	}
	k.skip, k.deferred = 0, nil
}

// braidedTurns is turns for a body whose vectors do not depend on each other.
// The index must be a multiple of a turn's length.
func (k *builder) braidedTurns(n integer, body func()) {
	if k.braid == 1 {
		return
	}
	whole := k.compute(n, masked, -k.braid*k.lanes)
	k.unless(k.index, atLeast, whole, func() {
		k.countUp(whole, k.braid*k.lanes, func() { k.braidedTurn(body) })
	})
}

func (k *builder) braidedTurn(body func()) {
	k.bases = make(map[address]integer)
	strands, longest, labels := make([][]operand, k.braid), 0, k.labels
	for i := range strands {
		k.skip = i * k.lanes
		strands[i] = k.capture(body)
		longest = max(longest, len(strands[i]))
	}
	if k.labels != labels {
		panic(k.symbol() + ": a body that jumps cannot be braided")
	}
	k.lines = append(k.lines, k.shared...)
	for left := longest; left > 0; left-- { // Strands end together, since the first begins with prefetches.
		for _, strand := range strands {
			if left <= len(strand) {
				k.lines = append(k.lines, strand[len(strand)-left])
			}
		}
	}
	k.skip, k.shared, k.bases = 0, nil, nil
}

// atTurnEnd puts f off until each's turn has been through all its vectors.
func (k *builder) atTurnEnd(f func()) { k.deferred = append(k.deferred, f) }
