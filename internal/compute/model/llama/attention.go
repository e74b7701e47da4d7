package llama

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// queryBlock is the queries whose scores exist at one time. A block meets only
// the keys up to its last query, which skips most of the masked half.
const queryBlock = 32

// attention is causal and grouped-query. It keeps no scores: the backward pass
// computes them again, given each row's softmax peak and sum.
type attention struct {
	heads, group, dim int // group is the heads that share a key-value head
	scale             float32
	layer             int
}

func newAttention(c Config, layer int) attention {
	return attention{c.Heads, c.Heads / c.KVHeads, c.HeadDim, float32(1 / math.Sqrt(float64(c.HeadDim))), layer}
}

// attentionScratch is one thread's.
type attentionScratch struct {
	keys, values    kernel.Matrix // (dim, keys): one head's, transposed
	scores, dScores kernel.Matrix // (queryBlock, keys)
}

func (c Config) newAttentionScratch(arena *nn.Arena, keys int, train bool) attentionScratch {
	s := attentionScratch{keys: arena.Matrix(c.HeadDim, keys), scores: arena.Matrix(queryBlock, keys)}
	if train {
		s.values, s.dScores = arena.Matrix(c.HeadDim, keys), arena.Matrix(queryBlock, keys)
	}
	return s
}

// head returns one head's columns of so many rows of m.
func (at *attention) head(m *kernel.Matrix, head, start, rows int) kernel.Matrix {
	return m.Block(start, head*at.dim, rows, at.dim)
}

// dots returns each row of x's dot products with the first keys columns of
// transposed. It computes whole vectors of them, and the extra ones are ignored.
func dots(t *nn.Thread, into *kernel.Matrix, x kernel.Matrix, transposed *kernel.Matrix, keys int) kernel.Matrix {
	whole := (keys + kernel.MaxLanes - 1) &^ (kernel.MaxLanes - 1)
	t.MatMulSmall(into.Block(0, 0, x.Rows, whole), x, transposed.Block(0, 0, x.Cols, whole), kernel.Set)
	return into.Block(0, 0, x.Rows, keys)
}

// forward sets a.mixed from a.q, a.k and a.v.
func (at *attention) forward(t *nn.Thread, w *workspace, a *activations) {
	s := &w.scratch[t.ID]
	first, end := t.Share(len(w.sequences) * at.heads)
	for unit := first; unit < end; unit++ {
		seq, h := w.sequences[unit/at.heads], unit%at.heads
		k := at.head(&a.k, h/at.group, seq.start, w.past+seq.rows)
		v := at.head(&a.v, h/at.group, seq.start, w.past+seq.rows)
		if seq.rows > 1 && (unit == first || h%at.group == 0) {
			kernel.Copy(s.keys, k.T())
		}
		for top := 0; top < seq.rows; top += queryBlock {
			start, rows := seq.start+top, min(queryBlock, seq.rows-top)
			q, p := at.head(&a.q, h, start, rows), s.scores.Block(0, 0, rows, w.past+top+rows)
			if seq.rows > 1 {
				dots(t, &s.scores, q, &s.keys, p.Cols)
			} else {
				t.MatMulSmall(p, q, k.T(), kernel.Set) // one query does not repay a transpose
			}
			kernel.Softmax(p, a.softmax.Row(h)[2*start:], at.scale)
			t.MatMulSmall(at.head(&a.mixed, h, start, rows), p, v.Top(p.Cols), kernel.Set)
		}
	}
	t.Sync()
	at.count(t, w, 2, 2)
	t.Lap("attention", at.layer, optrace.Attention)
}

// backward sets w.dq, w.dk and w.dv from w.dMixed.
func (at *attention) backward(t *nn.Thread, w *workspace, a *activations) {
	var means [queryBlock]float32
	s, kvHeads := &w.scratch[t.ID], at.heads/at.group
	for unit, end := t.Share(len(w.sequences) * kvHeads); unit < end; unit++ {
		seq, kv := w.sequences[unit/kvHeads], unit%kvHeads
		k, dk := at.head(&a.k, kv, seq.start, seq.rows), at.head(&w.dk, kv, seq.start, seq.rows)
		v, dv := at.head(&a.v, kv, seq.start, seq.rows), at.head(&w.dv, kv, seq.start, seq.rows)
		kernel.Copy(s.keys, k.T())
		kernel.Copy(s.values, v.T())

		// The last block goes first: it meets every key, and so sets all of dk and dv.
		mode := kernel.Set
		for h := kv * at.group; h < (kv+1)*at.group; h++ {
			for top := (seq.rows - 1) / queryBlock * queryBlock; top >= 0; top -= queryBlock {
				start, rows := seq.start+top, min(queryBlock, seq.rows-top)
				q, mixed, dMixed := at.head(&a.q, h, start, rows), at.head(&a.mixed, h, start, rows), at.head(&w.dMixed, h, start, rows)
				keys := top + rows
				p, d := dots(t, &s.scores, q, &s.keys, keys), dots(t, &s.dScores, dMixed, &s.values, keys)
				kernel.RowDots(means[:], mixed, dMixed)
				kernel.SoftmaxBackward(p, d, a.softmax.Row(h)[2*start:], means[:], at.scale)
				t.MatMulSmall(at.head(&w.dq, h, start, rows), d, k.Top(keys), kernel.Set)
				t.MatMulSmall(dk.Top(keys), d.T(), q, mode)
				t.MatMulSmall(dv.Top(keys), p.T(), dMixed, mode)
				mode = kernel.Add
			}
		}
	}
	t.Sync()
	at.count(t, w, 5, 4)
	t.Lap("attention backward", at.layer, optrace.Attention)
}

// count notes so many products over the unmasked scores, and traffic in so many
// matrices shaped as the queries and as many shaped as the keys.
func (at *attention) count(t *nn.Thread, w *workspace, products, matrices int) {
	for _, seq := range w.sequences {
		t.Count(seq.rows*at.heads, w.past+(seq.rows+1)/2, 2*products*at.dim+kernel.SoftmaxFLOPs, 0)
		t.Count(seq.rows*at.heads+(w.past+seq.rows)*at.heads/at.group, at.dim, 0, matrices)
	}
}
