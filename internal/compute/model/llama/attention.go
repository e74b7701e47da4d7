package llama

import (
	"cmp"
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// attention is causal and grouped-query.
type attention struct {
	heads, group, dim int // group is the heads that share a key-value head
	window            int // see [kernel.Head.Window]
	layer             int
}

func newAttention(c Config, layer int) attention {
	return attention{c.Heads, c.Heads / c.KVHeads, c.HeadDim, c.Variant.window(layer), layer}
}

// newScratch returns each thread's room for attention over so many keys.
func (c Config) newScratch(arena *nn.Arena, threads, keys int) []kernel.Attention {
	scale := float32(1 / math.Sqrt(cmp.Or(c.Variant.ScoreDim, float64(c.HeadDim))))
	scratch := make([]kernel.Attention, min(max(threads, 1), kernel.MaxThreads))
	for i := range scratch {
		scratch[i] = kernel.NewAttention(arena.Matrix, c.HeadDim, keys, scale, !c.Inference)
	}
	return scratch
}

// head returns head h of a sequence, from matrices that hold all heads side by side.
func (at *attention) head(all *kernel.Head, h int, seq sequence, past int) kernel.Head {
	return kernel.Head{
		Q: all.Q.Block(seq.start, h*at.dim, seq.rows, at.dim), Mixed: all.Mixed.Block(seq.start, h*at.dim, seq.rows, at.dim),
		K: all.K.Block(seq.start, h/at.group*at.dim, past+seq.rows, at.dim), V: all.V.Block(seq.start, h/at.group*at.dim, past+seq.rows, at.dim),
		Window: at.window,
	}
}

// forward sets a.mixed from a.q, a.k and a.v.
func (at *attention) forward(t *nn.Thread, w *workspace, a *activations) {
	all := kernel.Head{Q: a.q, Mixed: a.mixed, K: a.k, V: a.v}
	first, end := t.Share(len(w.sequences) * at.heads)
	for unit := first; unit < end; unit++ {
		seq, h := w.sequences[unit/at.heads], unit%at.heads
		head := at.head(&all, h, seq, w.past)
		w.scratch[t.ID].Forward(t.Thread, &head, a.softmax.Row(h)[2*seq.start:], unit > first && h%at.group > 0)
	}
	t.Sync()
	at.count(t, w, 2, 2)
	t.Lap("attention", at.layer, optrace.Attention)
}

// backward sets w.dq, w.dk and w.dv from w.dMixed.
func (at *attention) backward(t *nn.Thread, w *workspace, a *activations) {
	all, gradients := kernel.Head{Q: a.q, Mixed: a.mixed, K: a.k, V: a.v}, kernel.Head{Q: w.dq, Mixed: w.dMixed, K: w.dk, V: w.dv}
	first, end := t.Share(len(w.sequences) * at.heads / at.group) // Heads that share keys go to one thread.
	for unit := first * at.group; unit < end*at.group; unit++ {
		seq, h := w.sequences[unit/at.heads], unit%at.heads
		head, d := at.head(&all, h, seq, 0), at.head(&gradients, h, seq, 0)
		w.scratch[t.ID].Backward(t.Thread, &head, &d, a.softmax.Row(h)[2*seq.start:], h%at.group == 0)
	}
	t.Sync()
	at.count(t, w, 5, 4)
	t.Lap("attention backward", at.layer, optrace.Attention)
}

// count notes so many products over the unmasked scores, and traffic in so many
// matrices shaped as the queries and as many shaped as the keys.
func (at *attention) count(t *nn.Thread, w *workspace, products, matrices int) {
	for _, seq := range w.sequences {
		keys := w.past + (seq.rows+1)/2
		t.Count(seq.rows*at.heads, min(keys, cmp.Or(at.window, keys)), 2*products*at.dim+kernel.SoftmaxFLOPs, 0)
		t.Count(seq.rows*at.heads+(w.past+seq.rows)*at.heads/at.group, at.dim, 0, matrices)
	}
}
