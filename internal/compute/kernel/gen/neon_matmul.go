package main

import "fmt"

// stepsByLane is [sweep.steps] for NEON, which can multiply by any lane of a register, so
// that one load brings several factors. Each vector of b is loaded while the one before
// it is in use, since a Cortex-A53 runs in order and would otherwise wait for it.
func (s *sweep) stepsByLane(n int) {
	ahead := s.loadStrip(0)
	factors := s.loadFactors(n)
	for step := range n {
		current := factors
		for j := range s.width {
			b := ahead
			if j < s.width-1 || step < n-1 {
				ahead = s.loadStrip((j + 1) % s.width)
			}
			if j == s.width-1 && step < n-1 && s.transposed {
				factors = s.loadFactors(n)
			}
			for i, sums := range s.sums {
				if s.transposed {
					s.addByLane(sums[j], b, current[i/s.lanes], i%s.lanes)
				} else {
					s.addByLane(sums[j], b, current[i], step)
				}
			}
		}
	}
}

// loadStrip returns vector j of b's row, and after the last moves on to the next row.
func (s *sweep) loadStrip(j int) vec {
	v := s.load(s.b.at(j * s.lanes))
	if j == s.width-1 {
		s.advance(s.b, s.bStep)
	}
	return v
}

// loadFactors returns a's next n values for each row of the tile or, if a is
// transposed, its next value for all rows, side by side. It moves on past them.
func (s *sweep) loadFactors(n int) (factors []vec) {
	rows := len(s.sums)
	if s.transposed {
		for i := 0; i < rows; i += s.lanes {
			factors = append(factors, s.loadLanes(s.factor(i, 0), min(rows-i, s.lanes)))
		}
		s.nextColumn()
		return factors
	}
	for i := range rows {
		factors = append(factors, s.loadLanes(s.factor(i, 0), n))
	}
	for _, cursor := range s.cursors {
		s.advance(cursor, 4*n)
	}
	return factors
}

// loadLanes loads one, two or four floats, and reads nothing past them.
func (s *sweep) loadLanes(p pointer, n int) vec {
	v := newVec()
	s.emit("%s %d(%s), %s", neonMoves[4*n], p.offset, neon{}.base(s.builder, p.address), scalar(v))
	return v
}

// addByLane adds to sum the product of v and one lane of factors.
func (s *sweep) addByLane(sum, v, factors vec, lane int) {
	bits := 0x4F801000 | uint32(lane&1)<<21 | uint32(lane>>1)<<11
	s.emit("%s", encoded{fmt.Sprintf("FMLA.S[%d]", lane), bits, []vec{sum, v, factors}})
}
