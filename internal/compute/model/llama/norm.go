package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A norm is an RMSNorm layer. A row that is longer than its weight holds heads
// side by side, and each is normalized on its own.
type norm struct {
	weight *nn.Param // nil if the model lacks this norm
	offset bool      // see [Variant.NormOffset]
	eps    float32
	layer  int
}

func (n *norm) present() bool { return n.weight != nil }

// gain returns what the normalized values are multiplied by.
func (n *norm) gain(t *nn.Thread, w *workspace) []float32 {
	if !n.offset {
		return n.weight.Vector
	}
	gain := w.gains.Row(t.ID)[:len(n.weight.Vector)]
	for i, v := range n.weight.Vector {
		gain[i] = 1 + v
	}
	return gain
}

// forward fills y's rows from x's. In training it also copies those to kept, if
// that is not empty.
func (n *norm) forward(t *nn.Thread, w *workspace, y, x, kept kernel.Matrix) {
	if !t.Train || kept.Data == nil {
		kept = y
	}
	start, end := t.Share(y.Rows)
	gain := n.gain(t, w)
	for col := 0; col < y.Cols && start < end; col += len(gain) {
		part := func(m kernel.Matrix) kernel.Matrix { return m.Block(start, col, end-start, len(gain)) }
		kernel.RMSNorm(part(y), part(x), part(kept), gain, n.eps)
	}
	t.Sync()
	t.Count(y.Rows, y.Cols, 4, 2)
	t.Lap("rmsnorm", n.layer, optrace.Norm)
}

// backward sets dx or adds to it, adds to the weight's gradient, and uses dy up.
func (n *norm) backward(t *nn.Thread, w *workspace, dx, dy, x kernel.Matrix, mode kernel.Mode) {
	start, end := t.Share(dy.Rows)
	for i := start; i < end && mode == kernel.Set; i++ {
		clear(dx.Row(i))
	}
	gain := n.gain(t, w)
	for col := 0; col < dy.Cols && start < end; col += len(gain) {
		part := func(m kernel.Matrix) kernel.Matrix { return m.Block(start, col, end-start, len(gain)) }
		kernel.RMSNormBackward(part(dx), part(dy), part(x), gain, n.eps)
	}
	t.Sync()
	for col := 0; col < dy.Cols; col += len(gain) {
		t.AddRows(n.weight, dy.Block(0, col, dy.Rows, len(gain)))
	}
	t.Count(dy.Rows, dy.Cols, 12, 5)
	t.Lap("rmsnorm backward", n.layer, optrace.Norm)
	t.Done(n.weight)
}
