package kernel

// A Mode says what a product does with its destination.
type Mode int

// Set overwrites the destination, and Add adds to it.
const (
	Set Mode = iota
	Add
)

// A product works on blocks of a that stay in the second-level cache while
// strips of b, one panel wide, sweep down them. The left factor is never copied.
const (
	maxDepth = 128
	maxRows  = 528
)

// scratchLen is the floats for one strip of b and one vector's width of c.
const scratchLen = maxDepth*maxPanel + maxRows*MaxLanes

// evenPart returns the size of the fewest nearly equal parts of n, in whole
// vectors, that are no larger than limit.
func evenPart(n, limit int) int {
	if n <= limit {
		return n
	}
	return roundUp(ceilDiv(n, ceilDiv(n, limit)), MaxLanes)
}

// MatMul sets c, whose ColStride is 1, to a×b, or adds that to it. No dimension
// is zero. All threads of a group make the same call, and return when all of c
// is done; how many they are does not change a bit of it.
func (t *Thread) MatMul(c, a, b Matrix, mode Mode) {
	w := b.Weights()
	t.MatMulWeights(c, a, &w, mode)
}

// MatMulWeights is MatMul with a right factor in any format.
func (t *Thread) MatMulWeights(c, a Matrix, b *Weights, mode Mode) {
	checkProduct(&c, &a, b.Rows, b.Cols)
	top, bottom, left, right := t.split(c.Rows, c.Cols)
	if a.Rows == 1 && a.ColStride == 1 && b.rowStride == 1 && b.packed == nil && !b.format.isQuantized() {
		if top < bottom {
			multiplyRow(c.Data, a.Data[:a.Cols], b, left, right, mode)
		}
	} else if top < bottom {
		height := evenPart(bottom-top, maxRows)
		for i := top; i < bottom; i += height {
			rows := min(height, bottom-i)
			t.multiplyBlock(c.Block(i, 0, rows, c.Cols), a.Block(i, 0, rows, a.Cols), b, left, right, mode)
		}
	}
	t.Sync()
}

func checkProduct(c, a *Matrix, bRows, bCols int) {
	if c.Rows != a.Rows || a.Cols != bRows || c.Cols != bCols || c.ColStride != 1 || min(c.Rows, bRows, bCols) < 1 {
		panic("kernel: the shapes of a product do not match")
	}
	c.check()
	a.check()
}

// split returns the thread's part of a product. The group forms the grid that
// leaves its busiest member the least to do.
func (t *Thread) split(rows, cols int) (top, bottom, left, right int) {
	if t.Size == 1 {
		return 0, rows, 0, cols
	}
	const packingRows = 16 // packing a strip costs about as much as these
	panel := implementations[active].panel
	panels := ceilDiv(cols, panel)
	cost := func(across int) int { return ceilDiv(panels, across) * (ceilDiv(rows, t.Size/across) + packingRows) }
	across := t.Size
	for n := t.Size - 1; n > 0; n-- {
		if t.Size%n == 0 && cost(n) < cost(across) {
			across = n
		}
	}
	top, bottom = share(rows, t.Rank/across, t.Size/across)
	left, right = share(panels, t.Rank%across, across)
	return top, bottom, left * panel, min(right*panel, cols)
}

// multiplyBlock computes columns left to right of c.
func (t *Thread) multiplyBlock(c, a Matrix, b *Weights, left, right int, mode Mode) {
	depth, panel := evenPart(b.Rows, maxDepth), implementations[active].panel
	for p := 0; p < b.Rows; p += depth {
		part := a.Block(0, p, a.Rows, min(depth, b.Rows-p))
		for j := left; j < right; j += panel {
			cols := min(panel, right-j)
			strip, next := t.scratch, t.scratch
			if b.packed == nil || b.rounded {
				b.packStrip(strip, p, j, part.Cols, cols)
			} else {
				strip = b.packedStrip(p, j, part.Cols)
				next = strip[part.Cols*padded(cols):]
			}
			t.sweepStrip(&floatSweeps, c.Block(0, j, c.Rows, cols), &part, strip, next, mode)
		}
		mode = Add
	}
}

// sweepStrip computes c from a and a packed strip. Columns past the last whole
// vector go by way of scratch.
func (t *Thread) sweepStrip(kinds *sweepKinds, c Matrix, a *Matrix, strip, next []float32, mode Mode) {
	lanes := implementations[active].lanes
	width, whole := padded(c.Cols), c.Cols&-lanes
	kinds.multiplyStrip(c.Data, c.RowStride, a, strip, width, whole, next, mode)
	if whole == c.Cols {
		return
	}
	c = c.Block(0, whole, c.Rows, c.Cols-whole)
	edge := Matrix{t.scratch[maxDepth*maxPanel:], c.Rows, c.Cols, lanes, 1}
	if mode == Add {
		Copy(edge, c)
	}
	kinds.multiplyStrip(edge.Data, lanes, a, strip[whole:], width, lanes, strip, mode)
	Copy(c, edge)
}

// multiplyRow computes columns left to right of x×b, for a b with contiguous
// columns. One row has no second use for a packed strip.
func multiplyRow(c, x []float32, b *Weights, left, right int, mode Mode) {
	dotFour := formats[b.format].dotFour
	if mode == Set && left < right {
		clear(c[left:right])
	}
	j := left
	for ; j+4 <= right; j += 4 {
		d0, d1, d2, d3 := dotFour(x, b.from(0, j), b.colStride)
		c[j], c[j+1], c[j+2], c[j+3] = c[j]+d0, c[j+1]+d1, c[j+2]+d2, c[j+3]+d3
	}
	for ; j < right; j++ {
		d, _, _, _ := dotFour(x, b.from(0, j), 0)
		c[j] += d
	}
}
