package kernel

import (
	"sync"
	"time"
	"unsafe"
)

const (
	// maxHalf is the most words in a run. A strip of them fills the cache as one of floats does.
	maxHalf = 128

	// roundedRows is the most rows of a that are rounded at once.
	roundedRows = 264

	// leastRounded is the shortest side of a product that repays rounding its factors.
	leastRounded = 32
)

// A Rounder is one thread's room for the rounded factors of a product.
type Rounder struct {
	left   []float32 // a block of a, as words
	strip  []float32 // a strip of b, as words
	turned []float32 // the same before it is transposed
	floats []float32 // the same before it is rounded
}

const (
	leftLen   = (roundedRows + 2*MaxLanes) * (maxHalf + MaxLanes) // either way round
	stripLen  = (maxHalf + MaxLanes) * maxPanel
	floatsLen = (2*maxHalf + MaxLanes) * (maxPanel + MaxLanes)

	// RounderLen is the floats that a Rounder takes.
	RounderLen = leftLen + 2*stripLen + floatsLen
)

// NewRounder returns a Rounder that works in RounderLen floats.
func NewRounder(room []float32) *Rounder {
	return &Rounder{room[:leftLen], room[leftLen:][:stripLen], room[leftLen+stripLen:][:stripLen], room[leftLen+2*stripLen:][:floatsLen]}
}

// MatMulRounded is [Thread.MatMulWeights] with both factors rounded to 16-bit
// integers, as pairs.go describes. Each element of c is then off by about 1e-5
// of the product of its row's norm in a and its column's in b. Products with a
// short side, and weights that [Weights.Pack] has packed, stay in float32.
func (t *Thread) MatMulRounded(r *Rounder, c, a Matrix, b *Weights, mode Mode) {
	if !b.rounded && (b.packed != nil || min(a.Rows, b.Rows, b.Cols) < leastRounded) {
		t.MatMulWeights(c, a, b, mode)
		return
	}
	checkProduct(&c, &a, b.Rows, b.Cols)
	top, bottom, left, right := t.split(c.Rows, c.Cols)
	height := evenPart(bottom-top, roundedRows)
	for i := top; i < bottom && left < right; i += height {
		rows := min(height, bottom-i)
		t.multiplyRounded(r, c.Block(i, 0, rows, c.Cols), a.Block(i, 0, rows, a.Cols), b, left, right, mode)
	}
	t.Sync()
}

// multiplyRounded computes columns left to right of c.
func (t *Thread) multiplyRounded(r *Rounder, c, a Matrix, b *Weights, left, right int, mode Mode) {
	words, panel := b.Rows/2, implementations[active].panel
	step := evenPart(words, maxHalf)
	for p := 0; p < words; p += step {
		half := min(step, words-p)
		part := r.roundLeft(a.Block(0, 2*p, a.Rows, 2*half))
		for j := left; j < right; j += panel {
			cols, strip, next := min(panel, right-j), r.strip, r.strip
			if b.rounded {
				strip = b.roundedStrip(p, j, half)
				next = strip[(half+1)*padded(cols):]
			} else {
				r.roundStrip(strip, b, 2*p, j, half, cols)
			}
			t.sweepStrip(&roundedSweeps, c.Block(0, j, c.Rows, cols), &part, strip, next, mode)
		}
		mode = Add
	}
	if b.Rows%2 == 1 { // The last step of depth has no partner.
		last := a.Block(0, b.Rows-1, a.Rows, 1)
		for j := left; j < right; j += panel {
			cols := min(panel, right-j)
			b.packStrip(t.scratch, b.Rows-1, j, 1, cols)
			t.sweepStrip(&floatSweeps, c.Block(0, j, c.Rows, cols), &last, t.scratch, t.scratch, Add)
		}
	}
}

// roundLeft returns a as words, laid out as a is. Their units lie in one more column.
func (r *Rounder) roundLeft(a Matrix) Matrix {
	half := a.Cols / 2
	words := Matrix{r.left, a.Rows, half + 1, Stride(half + 1), 1}
	if a.ColStride == 1 {
		roundAcross(words, a)
	} else {
		words.RowStride, words.ColStride = 1, Stride(a.Rows)
		roundDown(words.T(), a.T())
	}
	words.Cols = half
	return words
}

// roundStrip sets dst to half rows of words and a row of units, each padded by
// zeros to whole vectors, from the 2*half by cols elements of b from (i, j) on.
func (r *Rounder) roundStrip(dst []float32, b *Weights, i, j, half, cols int) {
	strip := Matrix{dst, half + 1, cols, padded(cols), 1}
	if strip.RowStride != cols {
		clear(dst[:strip.Rows*strip.RowStride])
	}
	if b.colStride == 1 {
		roundDown(strip, r.floatsOf(b, i, j, 2*half, cols))
		return
	}
	stored := b.T()
	turned := Matrix{r.turned, cols, half + 1, Stride(half + 1), 1}
	roundAcross(turned, r.floatsOf(&stored, j, i, cols, 2*half))
	Copy(strip.Top(half), turned.Block(0, 0, cols, half).T())
	for col := range cols {
		dst[half*strip.RowStride+col] = turned.Data[col*turned.RowStride+half]
	}
}

// floatsOf returns a block of w, whose rows are contiguous, in place if it can.
func (r *Rounder) floatsOf(w *Weights, i, j, rows, cols int) Matrix {
	if w.format == F32 && uintptr(unsafe.Pointer(&w.data[0]))%4 == 0 {
		data := w.from(i, j)
		return Matrix{unsafe.Slice((*float32)(unsafe.Pointer(&data[0])), len(data)/4), rows, cols, w.rowStride, 1}
	}
	m := Matrix{r.floats, rows, cols, Stride(cols), 1}
	w.read(m.Data, m.RowStride, i, j, rows, cols)
	return m
}

// roundedStrip returns the packed form from the strip at word p and column j on.
// Strips lie in the order in which a product visits them.
func (w *Weights) roundedStrip(p, j, half int) []float32 {
	unitRows := p / evenPart(w.Rows/2, maxHalf)
	return w.packed[(p+unitRows)*padded(w.Cols)+j*(half+1):]
}

// PackRounded is [Weights.Pack] for [Thread.MatMulRounded].
func (w *Weights) PackRounded(r *Rounder) {
	if w.packed == nil || min(w.Rows, w.Cols) < leastRounded {
		w.Pack()
		return
	}
	w.rounded = true
	words, panel := w.Rows/2, implementations[active].panel
	step := evenPart(words, maxHalf)
	for p := 0; p < words; p += step {
		half := min(step, words-p)
		for j := 0; j < w.Cols; j += panel {
			r.roundStrip(w.roundedStrip(p, j, half), w, 2*p, j, half, min(panel, w.Cols-j))
		}
	}
}

// RoundingPays reports whether this CPU multiplies 16-bit integers enough faster
// than floats to repay rounding them. No flag of a CPU tells, so the first call
// for an instruction set times both, which takes about a millisecond.
func RoundingPays() bool {
	if active != useAVX2 && active != useAVX512 {
		return false // NEON has no more lanes for 16-bit products than for floats.
	}
	const worthwhile = 1.25 // Cores come at about 1, 1.5 or 2.
	return roundedSpeedups[active]() > worthwhile
}

var roundedSpeedups = func() (all [len(implementations)]func() float64) {
	for i := range all {
		all[i] = sync.OnceValue(roundedSpeedup)
	}
	return all
}()

// roundedSpeedup compares the best of many short trials, since other programs can only slow one down.
func roundedSpeedup() float64 {
	const trials, rows, depth = 32, 96, 64
	panel := implementations[active].panel
	a := Matrix{Floats(rows * (depth + 1)), rows, depth, depth + 1, 1}
	b, c := Floats((depth+1)*panel), Floats(rows*panel)
	best := [2]time.Duration{time.Hour, time.Hour}
	for range trials {
		for i, kinds := range []*sweepKinds{&floatSweeps, &roundedSweeps} {
			start := time.Now()
			for range 4 {
				kinds.multiplyStrip(c, panel, &a, b, panel, panel, b, Set)
			}
			best[i] = min(best[i], time.Since(start))
		}
	}
	return 2 * best[0].Seconds() / best[1].Seconds() // A word is two steps of depth.
}
