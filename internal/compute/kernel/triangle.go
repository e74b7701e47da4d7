package kernel

// A Skip is a set of triangles that a product leaves out.
type Skip int

const (
	// BelowC says that only the elements of c on and above the diagonal from its
	// first corner are wanted. Some of the others are computed too.
	BelowC Skip = 1 << iota

	// AboveB says that b is zero above the diagonal that ends in its last corner.
	// Some of those zeros are read.
	AboveB
)

// band returns how many columns a product with triangles takes at once. The
// narrower the band, the closer it follows a diagonal; under two vectors the
// multipliers would idle.
func band() int { return max(MaxLanes, 2*implementations[active].lanes) }

// MatMulSkip is MatMul without the triangles that skip names. With AboveB, b has
// no more rows than columns.
func (t *Thread) MatMulSkip(c, a, b Matrix, mode Mode, skip Skip) {
	checkProduct(&c, &a, b.Rows, b.Cols)
	width, depth, height := band(), evenPart(b.Rows, maxDepth), evenPart(c.Rows, maxRows)
	for top := 0; top < c.Rows; top += height {
		for p := 0; p < b.Rows; p += depth {
			// Threads take bands in turn, since neighbours cost about the same.
			for j := t.Rank * width; j < c.Cols; j += t.Size * width {
				cols, bottom, firstRow := min(width, c.Cols-j), min(top+height, c.Rows), 0
				if skip&BelowC != 0 {
					bottom = min(bottom, j+cols)
				}
				if skip&AboveB != 0 {
					firstRow = max(0, j-(b.Cols-b.Rows))
				}
				start, end, partMode := max(p, firstRow), min(p+depth, b.Rows), mode
				if start > firstRow {
					partMode = Add
				}
				if top < bottom && start < end {
					strip := b.Block(start, j, end-start, cols)
					w := strip.Weights()
					t.multiplyBlock(c.Block(top, j, bottom-top, cols), a.Block(top, start, bottom-top, end-start), &w, 0, cols, partMode)
				}
			}
		}
	}
	t.Sync()
}

// Mirror makes the square matrix m, whose ColStride is 1, symmetric: it copies
// what is above the diagonal to below it. All threads of a group make the same
// call, and return when it is done.
func (t *Thread) Mirror(m Matrix) {
	if m.Rows != m.Cols || m.ColStride != 1 {
		panic("kernel: only a square matrix with contiguous rows can be mirrored")
	}
	lanes := implementations[active].lanes
	for top := t.Rank * lanes; top < m.Rows; top += t.Size * lanes {
		rows := min(lanes, m.Rows-top)
		if top > 0 {
			Copy(m.Block(top, 0, rows, top), m.Block(0, top, top, rows).T())
		}
		for i := top + 1; i < top+rows; i++ {
			row := m.Row(i)
			for j := top; j < i; j++ {
				row[j] = m.Data[j*m.RowStride+i]
			}
		}
	}
	t.Sync()
}
