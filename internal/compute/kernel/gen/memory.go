package main

import "math/bits"

// An element is how one lane is kept in memory. Integers widen on loading, and
// must be in range when stored.
type element int

const (
	word      element = iota // float32, int32 or uint32
	half                     // IEEE binary16; stores round to nearest even
	brainHalf                // bfloat16; loads only
	unsigned16
	signed16
	unsigned8
	signed8
)

func (e element) size() int {
	return [...]int{word: 4, half: 2, brainHalf: 2, unsigned16: 2, signed16: 2, unsigned8: 1, signed8: 1}[e]
}

func log2(n int) int { return bits.TrailingZeros(uint(n)) }

// An address is base + index*scale + offset. The index may be nil.
type address struct {
	base, index   integer
	scale, offset int
}

// A pointer walks an array of elements, which need no alignment.
type pointer struct {
	address
	element element
}

// pointer loads the start of a slice parameter.
func (k *builder) pointer(name string) pointer {
	s := k.routine.slot(name)
	e := map[string]element{"[]uint16": unsigned16, "[]byte": unsigned8, "[]uint8": unsigned8, "[]int8": signed8}[s.typ]
	return pointer{address{base: k.integer(s.operand("_base"))}, e}
}

// as reads the same memory as another kind of element.
func (p pointer) as(e element) pointer {
	p.element = e
	return p
}

// at returns the place n elements further on.
func (p pointer) at(n int) pointer {
	p.offset += n * p.element.size()
	return p
}

// row returns the place 0, 1, 2, 4 or 8 strides further on, for use outside each.
func (p pointer) row(n int, stride integer) pointer {
	if n > 0 {
		p.index, p.scale = stride, n
	}
	return p
}

// stride loads an int parameter that counts p's elements, as bytes.
func (k *builder) stride(name string, p pointer) integer {
	return k.compute(k.intArg(name), shifted, log2(p.element.size()))
}

// advance moves p, in place, by an integer or an int of bytes.
func (k *builder) advance(p pointer, bytes any) { k.update(p.base, plus, bytes) }

// cursor returns a copy of p that moves on its own, starting past the given
// distances in bytes.
func (k *builder) cursor(p pointer, distances ...integer) pointer {
	p.base = k.integer(p.base)
	for _, bytes := range distances {
		k.advance(p, bytes)
	}
	return p
}

// current returns p's address, which inside each is that of the current element.
func (k *builder) current(p pointer) address {
	if k.index != nil {
		p = p.at(k.skip)
		p.index, p.scale = k.index, p.element.size()
	}
	return p.address
}

func (k *builder) load(p pointer) vec {
	if p.element == brainHalf {
		return k.shiftLeft(k.load(p.as(unsigned16)), 16)
	}
	return k.isa.load(k, k.current(p), p.element)
}

func (k *builder) store(p pointer, v vec) { k.isa.store(k, k.current(p), p.element, v) }

// broadcast loads the word at p into every lane, also inside each.
func (k *builder) broadcast(p pointer) vec { return k.isa.broadcast(k, p.address) }

// storeFirst stores lane 0 of v as the word at p.
func (k *builder) storeFirst(p pointer, v vec) { k.isa.storeFirst(k, p.address, v) }

// prefetch asks for p's cache line in the second-level cache, and prefetchNear
// in the first. They never fault.
func (k *builder) prefetch(p pointer)     { k.prefetchTo(2, p) }
func (k *builder) prefetchNear(p pointer) { k.prefetchTo(1, p) }

func (k *builder) prefetchTo(level int, p pointer) {
	if k.skip*p.element.size()%cacheLine == 0 { // once a line is enough
		k.isa.prefetch(k, k.current(p), level)
	}
}
