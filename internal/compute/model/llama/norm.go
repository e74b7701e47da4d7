package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A norm is an RMSNorm layer.
type norm struct {
	weight *nn.Param
	eps    float32
	layer  int
}

// forward fills y's rows from x's. In training it also copies those to kept, if
// that is not empty.
func (n *norm) forward(t *nn.Thread, y, x, kept kernel.Matrix) {
	if !t.Train || kept.Data == nil {
		kept = y
	}
	start, end := t.Share(y.Rows)
	kernel.RMSNorm(y.Slice(start, end), x.Slice(start, end), kept.Slice(start, end), n.weight.Vector, n.eps)
	t.Sync()
	t.Count(y.Rows, y.Cols, 4, 2)
	t.Lap("rmsnorm", n.layer, optrace.Norm)
}

// backward adds to dx and to the weight's gradient, and uses dy up.
func (n *norm) backward(t *nn.Thread, dx, dy, x kernel.Matrix) {
	start, end := t.Share(dy.Rows)
	kernel.RMSNormBackward(dx.Slice(start, end), dy.Slice(start, end), x.Slice(start, end), n.weight.Vector, n.eps)
	t.Sync()
	t.AddRows(n.weight, dy)
	t.Count(dy.Rows, dy.Cols, 12, 5)
	t.Lap("rmsnorm backward", n.layer, optrace.Norm)
	t.Done(n.weight)
}
