package kernel

const (
	// queryStep is the queries whose scores are computed at once. They meet only the
	// keys up to the last of them, which skips most of the masked half.
	queryStep = MaxLanes

	// queryBlock is the queries whose scores the backward pass keeps until it adds
	// them to the keys' and values' gradients, so that those products are deep enough.
	// It fixes the order of those sums, so another value would change a run's last bits.
	queryBlock = 2 * queryStep
)

// A Head is one head of causal attention over one sequence, or its gradient. Its
// matrices have contiguous rows. The last query sees every key, and each one
// before it sees one fewer.
type Head struct {
	Q, Mixed Matrix // (queries, head size)
	K, V     Matrix // (keys, head size)

	// Window, if not zero, is the most keys that a query sees: its own and those just before it.
	Window int
}

// hiddenScore replaces the score of a key outside a query's window. The softmax
// gives it the least share that it gives any key, e^-expLimit of the largest.
const hiddenScore = -1e30

// unseen returns how many of the first keys are outside a query's window.
func (h *Head) unseen(query int) int {
	if h.Window == 0 {
		return 0
	}
	return max(h.K.Rows-h.Q.Rows+query+1-h.Window, 0)
}

// skipped is unseen in whole vectors. Products leave those keys out.
func (h *Head) skipped(query int) int { return h.unseen(query) / MaxLanes * MaxLanes }

// hide masks the scores outside the windows of so many queries from top on.
// Their first column is that of key skip.
func (h *Head) hide(scores corner, top, rows, skip int) {
	for i := 0; i < rows && h.Window > 0; i++ {
		row := scores.data[i*scores.rowStride:][:h.unseen(top+i)-skip]
		for j := range row {
			row[j] = hiddenScore
		}
	}
}

// Attention is one thread's room for heads. It keeps no scores: the backward pass
// computes them again, from two statistics for each query.
type Attention struct {
	scale           float32
	keys, values    Matrix // (head size, keys): transposed
	scores, dScores Matrix // (queries at once, keys)
}

// NewAttention takes its room from matrix, whose rows must be padded to MaxLanes.
// Scale multiplies the scores.
func NewAttention(matrix func(rows, cols int) Matrix, headSize, keys int, scale float32, train bool) Attention {
	if !train {
		return Attention{scale: scale, keys: matrix(headSize, keys), scores: matrix(queryStep, keys)}
	}
	rows := min(queryBlock, keys)
	return Attention{scale, matrix(headSize, keys), matrix(headSize, keys), matrix(rows, keys), matrix(rows, keys)}
}

func (at *Attention) check(h *Head) {
	alike(&h.Q, &h.Mixed)
	alike(&h.K, &h.V)
	if h.Q.Rows < 1 || h.Q.Rows > h.K.Rows || h.K.Rows > at.keys.Cols || h.Q.Cols != at.keys.Rows || h.K.Cols != at.keys.Rows {
		panic("kernel: a head does not fit its attention")
	}
}

// Forward sets h.Mixed, and two stats for each query. With sameKeys, h.K is what
// it was in the last call.
func (at *Attention) Forward(t *Thread, h *Head, stats []float32, sameKeys bool) {
	at.check(h)
	if n := h.unseen(0); n > 0 { // No query sees these keys of a long cache.
		h = &Head{h.Q, h.Mixed, h.K.Slice(n, h.K.Rows), h.V.Slice(n, h.V.Rows), h.Window}
	}
	queries, size, scores := h.Q.Rows, h.Q.Cols, &at.scores
	if queries > 1 && !sameKeys {
		Copy(at.keys, h.K.T())
	}
	for top := 0; top < queries; top += queryStep {
		rows, skip := min(queryStep, queries-top), h.skipped(top)
		keys := h.K.Rows - queries + top + rows - skip
		if queries > 1 {
			t.small(scores.from(0), h.Q.from(top), at.keys.fromColumn(skip), rows, padded(keys), size, Set)
		} else { // One query does not repay a transpose.
			alone := t.alone()
			alone.MatMul(scores.Block(0, 0, 1, keys), h.Q, h.K.T(), Set)
		}
		h.hide(scores.from(0), top, rows, skip)
		causalSoftmax(scores.Data, stats[2*top:][:2*rows], causalMask[:], rows, keys-rows+1, padded(keys), scores.RowStride, at.scale)
		t.small(h.Mixed.from(top), scores.from(0), h.V.from(skip), rows, size, keys, Set)
	}
}

// Backward takes d.Mixed and sets d.Q, for a head with as many queries as keys. The
// first head of those that share keys and values sets d.K and d.V, and the others add.
func (at *Attention) Backward(t *Thread, h, d *Head, stats []float32, first bool) {
	at.check(h)
	at.check(d)
	alike(&h.Q, &d.Q, &h.Mixed)
	if h.K.Rows != h.Q.Rows || d.K.Rows != h.Q.Rows {
		panic("kernel: a backward pass needs a query for each key")
	}
	// The last block goes first. It sets d.K and d.V for every key that it meets.
	mode, last := Add, (h.Q.Rows-1)/queryBlock*queryBlock
	if first {
		for key := range h.skipped(last) {
			clear(d.K.Row(key))
			clear(d.V.Row(key))
		}
		Copy(at.keys, h.K.T())
		Copy(at.values, h.V.T())
		mode = Set
	}
	for top := last; top >= 0; top -= queryBlock {
		bottom := min(top+queryBlock, h.Q.Rows)
		at.backwardQueries(t, h, d, stats, top, bottom)
		at.backwardKeys(t, h, d, top, bottom, mode)
		mode = Add
	}
}

// backwardQueries sets rows top to bottom of d.Q, and leaves their probabilities
// in at.scores and their scores' gradient in at.dScores. The first column of
// both is that of the first key that is not skipped.
func (at *Attention) backwardQueries(t *Thread, h, d *Head, stats []float32, top, bottom int) {
	var means [queryStep]float32
	size, skip := h.Q.Cols, h.skipped(top)
	for i := top; i < bottom; i += queryStep {
		rows := min(queryStep, bottom-i)
		keys, p, dp := i+rows-skip, at.scores.from(i-top), at.dScores.from(i-top)
		t.small(p, h.Q.from(i), at.keys.fromColumn(skip), rows, padded(keys), size, Set)
		h.hide(p, i, rows, skip)
		t.small(dp, d.Mixed.from(i), at.values.fromColumn(skip), rows, padded(keys), size, Set)
		rowDots(means[:], h.Mixed.from(i).data, d.Mixed.from(i).data, rows, size, h.Mixed.RowStride)
		causalSoftmaxBackward(p.data, dp.data, stats[2*i:][:2*rows], means[:], causalMask[:], rows, i+1-skip, padded(keys), p.rowStride, at.scale)
		t.small(d.Q.from(i), dp, h.K.from(skip), rows, size, keys, Set)
	}
}

// backwardKeys gives d.K and d.V the part of queries top to bottom. Keys before
// the block meet all its queries, and those within it only the later ones.
func (at *Attention) backwardKeys(t *Thread, h, d *Head, top, bottom int, mode Mode) {
	skip := h.skipped(top)
	for start, i := skip, top; i < bottom; i += queryStep {
		end := min(i+queryStep, bottom)
		t.small(d.K.from(start), at.dScores.columnsFrom(i-top, start-skip), h.Q.from(i), end-start, h.Q.Cols, bottom-i, mode)
		t.small(d.V.from(start), at.scores.columnsFrom(i-top, start-skip), d.Mixed.from(i), end-start, h.Q.Cols, bottom-i, mode)
		start = end
	}
}

// A corner is a Matrix without its size, small enough to be passed in registers.
type corner struct {
	data                 []float32
	rowStride, colStride int
}

// from returns m from row i on.
func (m *Matrix) from(i int) corner { return corner{m.Data[i*m.RowStride:], m.RowStride, 1} }

// fromColumn returns m from column j on.
func (m *Matrix) fromColumn(j int) corner { return corner{m.Data[j:], m.RowStride, 1} }

// columnsFrom returns the transpose of m from element (i, j) on.
func (m *Matrix) columnsFrom(i, j int) corner {
	return corner{m.Data[i*m.RowStride+j:], 1, m.RowStride}
}

func (c corner) sized(rows, cols int) Matrix {
	return Matrix{c.data, rows, cols, c.rowStride, c.colStride}
}

// small is one thread's own product of factors that are in cache, and that the
// caller has checked. It reads b, whose rows are contiguous, where it lies if it can.
func (t *Thread) small(c, a, b corner, rows, cols, depth int, mode Mode) {
	if cols != padded(cols) {
		alone := t.alone()
		alone.MatMul(c.sized(rows, cols), a.sized(rows, depth), b.sized(depth, cols), mode)
		return
	}
	left := Matrix{a.data, rows, depth, a.rowStride, a.colStride}
	floatSweeps.multiplyStrip(c.data, c.rowStride, &left, b.data, b.rowStride, cols, b.data, mode)
}

// alone returns t as a group of one.
func (t *Thread) alone() Thread { return Thread{Size: 1, scratch: t.scratch} }
