package main

import (
	"fmt"
	"strings"
)

// A vec holds 32-bit lanes, read as floats or integers by each operation.
type vec = *register

// An integer is a 64-bit general register.
type integer = *register

// shape is what a description may know about its target.
type shape struct {
	name       string
	lanes      int
	vectors    int // registers
	vectorName string
	integers   []string

	// braid is how many vectors a loop works on at once, with their instructions
	// taking turns. A core that runs in order would otherwise wait for each result.
	braid int
}

// An instructionSet spells the portable machine's primitives.
type instructionSet interface {
	shape() shape
	ret(k *builder)

	// Integers. A source is an integer, an int or, for set, a stack operand.
	set(k *builder, dst integer, src any)
	loadInteger(k *builder, at address) integer // from 32 bits with no sign
	storeInteger(k *builder, dst string, src integer)
	arithmetic(k *builder, op integerOp, dst integer, src any)
	setAddress(k *builder, dst integer, at address) // at has an index and no offset
	decrement(k *builder, n integer, label string)  // and jump if n is still above zero
	jumpIf(k *builder, a integer, c condition, b any, label string)

	// Memory. In a tail, load zeroes the idle lanes and store skips them.
	load(k *builder, at address, e element) vec
	store(k *builder, at address, e element, v vec)
	storeFirst(k *builder, at address, v vec)
	broadcast(k *builder, at address) vec
	broadcastArg(k *builder, s slot) vec
	storeResult(k *builder, s slot, v vec)
	constant(k *builder, bits uint32) vec
	prefetch(k *builder, at address, level int)

	// Vectors.
	copy(k *builder, dst, src vec)
	apply(k *builder, op vectorOp, dst, a, b vec) // b is nil for a unary op
	shift(k *builder, op vectorOp, a vec, bits int) vec
	addProduct(k *builder, sum, a, b vec)
	// addPairs multiplies the word at an address by each of strip, as pairs of 16-bit
	// integers, and adds both products to each of sums.
	addPairs(k *builder, sums, strip []vec, at address)
	joinHalves(k *builder, low, high vec) vec    // puts the low 16 bits of two words side by side
	swap(k *builder, v vec, lanes int) vec       // exchanges neighbouring groups of lanes
	slideFours(k *builder, v vec, lanes int) vec // moves each four lanes up, and zeros in
	lastOfFours(k *builder, v vec) vec           // fills each four lanes with their last
	transpose(k *builder, rows []vec) []vec

	// tail runs body over the elements from k.index to n, fewer than a vector's.
	tail(k *builder, n integer, body func())
	// merge copies into dst the lanes of src that a tail is working on.
	merge(k *builder, dst, src vec)
}

// A builder is the portable vector machine. Its operations return new virtual
// registers, unless they say that they work in place.
type builder struct {
	program
	shape
	isa       instructionSet
	routine   routine
	labels    int
	constants map[uint32]vec
	pool      []uint32 // constants kept in memory

	// Inside each, lane 0 holds element index+skip.
	index    integer
	skip     int
	inTail   bool
	deferred []func()

	// Inside a braided turn, the lines that go before all its vectors, and the sums that they hold.
	shared []operand
	bases  map[address]integer
}

// assemble returns the routine's source for one instruction set.
func assemble(r routine, isa instructionSet) string {
	s := isa.shape()
	k, code, err := build(r, isa, s)
	for err != nil && s.braid > 1 { // Fewer vectors at once take fewer registers.
		s.braid /= 2
		k, code, err = build(r, isa, s)
	}
	if err != nil {
		panic(fmt.Sprintf("%s: %v", k.symbol(), err))
	}

	var out strings.Builder
	fmt.Fprintf(&out, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $0-%[3]d\n%s", k.symbol(), r.signature, r.frame, code)
	for i, bits := range k.pool {
		fmt.Fprintf(&out, "DATA %s<>+%d(SB)/4, $%#08x\n", k.symbol(), 4*i, bits)
	}
	if k.pool != nil {
		fmt.Fprintf(&out, "GLOBL %s<>(SB), RODATA|NOPTR, $%d\n", k.symbol(), 4*len(k.pool))
	}
	return out.String()
}

func build(r routine, isa instructionSet, s shape) (k *builder, code string, err error) {
	k = &builder{shape: s, isa: isa, routine: r, constants: make(map[uint32]vec)}
	r.body(k)
	isa.ret(k)
	code, err = k.allocate(s)
	return k, code, err
}

func (k *builder) symbol() string { return k.routine.name + k.name }

func newVec() vec         { return &register{vector: true} }
func newInteger() integer { return &register{} }

// intArg loads an int parameter.
func (k *builder) intArg(name string) integer {
	return k.integer(k.routine.slot(name).operand(""))
}

// length loads the length of a slice parameter.
func (k *builder) length(name string) integer {
	return k.integer(k.routine.slot(name).operand("_len"))
}

// arg loads a 32-bit parameter into every lane.
func (k *builder) arg(name string) vec { return k.isa.broadcastArg(k, k.routine.slot(name)) }

// result sets a 32-bit result to lane 0 of v.
func (k *builder) result(name string, v vec) { k.isa.storeResult(k, k.routine.slot(name), v) }

// intResult sets an int result.
func (k *builder) intResult(name string, n integer) {
	k.isa.storeInteger(k, k.routine.slot(name).operand(""), n)
}
