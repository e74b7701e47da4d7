package main

// The routines of package kernel's tiles.go. Each sweeps one narrow strip of b
// down a and c, in tiles of six rows, then four, then one. A tile of c stays in
// registers for the whole depth. Those named T read a transposed a; aStride is
// whichever of a's strides is not 1.
//
// Those named Rounded take the words of package kernel's pairs.go. One more step
// of depth follows the words in a and in b, and holds their units.
func init() {
	const signature = "(c, a, b, next []float32, cRow, aStride, bStep, depth, sixes, fours, ones, add int)"
	for _, t := range []string{"", "T"} {
		for _, width := range []string{"Panel", "Pair", "Vector"} {
			body := func(k *builder) {
				multiply(k, map[string]int{"Panel": panelVectors(k), "Pair": 2, "Vector": 1}[width], t != "")
			}
			define("matmul", "multiply"+width+t+signature, body)

			rounded := parseRoutine("multiplyRounded"+width+t+signature, body)
			rounded.pairs = true
			units["rounded"] = append(units["rounded"], rounded)
		}
	}
}

const (
	cacheLine = 64
	burst     = 16 // steps of depth between prefetches
)

// panelVectors is the width of a tile whose six rows fill three quarters of the registers.
func panelVectors(k *builder) int { return k.vectors / 8 }

// A sweep is the state of one routine. The inner loop is as short as it can be:
// a core whose other hardware thread is busy runs out of instruction slots long
// before it runs out of multipliers.
type sweep struct {
	*builder
	width          int // vectors
	transposed     bool
	c, a, next     pointer
	aStride, bStep integer

	// The tile in hand.
	sums    [][]vec
	b       pointer
	cursors []pointer // into a: one for each three rows, or one for all if transposed
}

func multiply(k *builder, width int, transposed bool) {
	s := &sweep{builder: k, width: width, transposed: transposed, c: k.pointer("c"), a: k.pointer("a"), next: k.pointer("next")}
	s.aStride, s.bStep = k.stride("aStride", s.a), k.stride("bStep", s.a)
	k.repeat(k.intArg("sixes"), func() { s.tile(6, 4) })
	k.repeat(k.intArg("fours"), func() { s.tile(4, 2) })
	k.repeat(k.intArg("ones"), func() { s.tile(1, 1) })
}

func (s *sweep) tile(rows, unroll int) {
	s.sums, s.b, s.cursors = make([][]vec, rows), s.pointer("b"), []pointer{s.cursor(s.a)}
	for i := range rows {
		for range s.width {
			s.sums[i] = append(s.sums[i], s.zero())
		}
	}
	if rows > 3 && !s.transposed {
		s.cursors = append(s.cursors, s.cursor(s.a, s.aStride, s.aStride, s.aStride))
	}

	// Ask for a row of c and a little of the next strip at a time: more at once
	// would hold up the loads that the arithmetic waits for.
	ahead := s.cursor(s.c)
	s.repeat(s.compute(s.intArg("depth"), halved, log2(burst)), func() {
		for j := 0; j < s.width*s.lanes; j += cacheLine / 4 {
			s.prefetch(ahead.at(j))
		}
		s.advance(ahead, s.stride("cRow", s.c))
		if !s.transposed { // a transposed a meets activations, which have no packed strips
			s.prefetch(s.next)
			s.prefetch(s.next.at(cacheLine / 4))
			s.advance(s.next, 2*cacheLine)
		}
		s.countDown(s.integer(burst/unroll), func() { s.steps(unroll) })
	})
	s.repeat(s.compute(s.intArg("depth"), masked, burst-1), func() { s.steps(1) })
	if s.routine.pairs {
		s.restore()
	}
	s.finish()
}

// steps adds the outer products of n columns of a with n rows of b.
func (s *sweep) steps(n int) {
	if _, ok := s.isa.(neon); ok && !s.routine.pairs {
		s.stepsByLane(n)
		return
	}
	for step := range n {
		strip := make([]vec, s.width)
		for j := range strip {
			strip[j] = s.load(s.b.row(step%2, s.bStep).at(j * s.lanes))
		}
		for i, sums := range s.sums {
			if s.routine.pairs {
				s.isa.addPairs(s.builder, sums, strip, s.factor(i, step).address)
				continue
			}
			factor := s.broadcast(s.factor(i, step))
			for j, sum := range sums {
				s.isa.addProduct(s.builder, sum, factor, strip[j])
			}
		}
		if s.transposed {
			s.nextColumn()
		}
		if step%2 == 1 || step == n-1 {
			s.isa.setAddress(s.builder, s.b.base, s.b.row(1+step%2, s.bStep).address)
		}
	}
	for _, cursor := range s.cursors {
		if !s.transposed {
			s.advance(cursor, 4*n)
		}
	}
}

// nextColumn moves on in a transposed a, where each step reads another cache line.
func (s *sweep) nextColumn() {
	s.prefetchNear(s.cursors[0].row(8, s.aStride).at(len(s.sums) - 1))
	s.advance(s.cursors[0], s.aStride)
}

// factor returns the place in a of the tile's row i, so many steps of depth on.
func (s *sweep) factor(i, step int) pointer {
	if s.transposed {
		return s.cursors[0].at(i)
	}
	return s.cursors[i/3].row(i%3, s.aStride).at(step)
}

// restore turns the tile's integer sums into floats. The column's unit goes
// first, so that a sum of zero never meets the product of two tiny units.
func (s *sweep) restore() {
	columnUnits := make([]vec, s.width)
	for j := range columnUnits {
		columnUnits[j] = s.load(s.b.at(j * s.lanes))
	}
	for i, sums := range s.sums {
		rowUnit := s.broadcast(s.factor(i, 0))
		for j, sum := range sums {
			s.isa.apply(s.builder, opToFloat, sum, sum, nil)
			s.fold(opMul, sum, columnUnits[j])
			s.fold(opMul, sum, rowUnit)
		}
	}
}

// finish writes the tile out and moves on to the next.
func (s *sweep) finish() {
	cRow := s.stride("cRow", s.c)
	s.unless(s.intArg("add"), atMost, 0, func() {
		old := s.cursor(s.c)
		for _, sums := range s.sums {
			for j, sum := range sums {
				s.fold(opAdd, sum, s.load(old.at(j*s.lanes)))
			}
			s.advance(old, cRow)
		}
	})
	for _, sums := range s.sums {
		for j, sum := range sums {
			s.store(s.c.at(j*s.lanes), sum)
		}
		s.advance(s.c, cRow)
		if !s.transposed {
			s.advance(s.a, s.aStride)
		}
	}
	if s.transposed {
		s.advance(s.a, 4*len(s.sums))
	}
}
