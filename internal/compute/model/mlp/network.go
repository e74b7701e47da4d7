package mlp

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// network implements [nn.Model].
type network struct {
	Config
	layers      []nn.Linear
	mean, scale []float32 // per input
	lanes       []workspace
	logits      []float32 // if not nil, takes each sample's scores by its Number
}

// A workspace holds each layer's input, then the logits, and their gradients.
// The logits are replaced by theirs, and the features have none.
type workspace struct{ values, gradients []kernel.Matrix }

func (c Config) newWorkspace(arena *nn.Arena, rows int) workspace {
	var w workspace
	for i, width := range c.widths() {
		m := arena.Matrix(rows, width)
		w.values = append(w.values, m)
		if 0 < i && i <= len(c.Hidden) {
			m = arena.Matrix(rows, width)
		}
		w.gradients = append(w.gradients, m)
	}
	return w
}

func newNetwork(c Config, params *nn.Params) *network {
	n := &network{Config: c, mean: c.perInput(c.Mean, 0), scale: c.perInput(c.Std, 1)}
	for i, std := range n.scale {
		n.scale[i] = 1 / std
	}
	for i := range len(c.Hidden) + 1 {
		weight, bias := params.Layout[2*i], params.Layout[2*i+1]
		n.layers = append(n.layers, nn.NewLinear("linear", i, params.Get(weight.Name), params.Get(bias.Name)))
	}
	n.layers[0].Weight.ForwardOnly = true
	return n
}

func (c Config) perInput(values []float32, otherwise float32) []float32 {
	if len(values) == 0 {
		values = []float32{otherwise}
	}
	return slices.Repeat(values, c.Inputs/len(values))
}

func (n *network) Rows(s *engine.Sample) (int, error) {
	if features := cmp.Or(len(s.Features), len(s.Bytes)); features != n.Inputs {
		return 0, fmt.Errorf("it has %d features; the classifier takes %d", features, n.Inputs)
	}
	if s.Label < 0 || int(s.Label) >= n.Classes {
		return 0, fmt.Errorf("its label is %d; the classifier has %d classes", s.Label, n.Classes)
	}
	return 1, nil
}

func (n *network) Pass(t *nn.Thread, samples []*engine.Sample) {
	w := &n.lanes[t.Group]
	n.forward(t, w, samples)
	if n.Target != nil {
		n.squaredError(t, &w.values[len(n.layers)], samples)
	} else {
		n.loss(t, &w.values[len(n.layers)], samples)
	}
	if t.Train {
		n.backward(t, w, len(samples))
	}
}

func (n *network) forward(t *nn.Thread, w *workspace, samples []*engine.Sample) {
	rows := len(samples)
	for i, end := t.Share(rows); i < end; i++ {
		row, features := w.values[0].Row(i), samples[i].Features
		if len(features) == 0 {
			kernel.WidenBytes(row, samples[i].Bytes)
			features = row
		}
		kernel.Standardize(row, features, n.mean, n.scale)
	}
	t.Sync()
	t.Count(rows, n.Inputs, 2, 2)
	t.Lap("standardize", optrace.NoLayer, optrace.Elementwise)

	for l := range n.layers {
		y := w.values[l+1].Top(rows)
		n.layers[l].Forward(t, y, w.values[l].Top(rows), kernel.Set)
		if l == len(n.Hidden) {
			return
		}
		for i, end := t.Share(rows); i < end; i++ {
			kernel.ReLU(y.Row(i))
		}
		t.Sync()
		t.Count(rows, y.Cols, 1, 2)
		t.Lap("relu", l, optrace.Elementwise)
	}
}

func (n *network) loss(t *nn.Thread, logits *kernel.Matrix, samples []*engine.Sample) {
	for i, end := t.Share(len(samples)); i < end; i++ {
		row, label := logits.Row(i), int(samples[i].Label)
		if n.logits != nil {
			copy(n.logits[samples[i].Number*int64(n.Classes):], row)
		}
		if slices.Index(row, slices.Max(row)) == label {
			t.Totals.Correct++
		}
		t.Totals.Loss += kernel.CrossEntropy(row, label)
		t.Totals.Terms++
		t.Totals.Classified++
	}
	t.Sync()
	t.Count(len(samples), n.Classes, kernel.SoftmaxFLOPs, 2)
	t.Lap("cross-entropy", optrace.NoLayer, optrace.Loss)
}

// squaredError replaces each output by its gradient, as loss does.
func (n *network) squaredError(t *nn.Thread, outputs *kernel.Matrix, samples []*engine.Sample) {
	for i, end := t.Share(len(samples)); i < end; i++ {
		output := &outputs.Row(i)[0]
		if n.logits != nil {
			n.logits[samples[i].Number] = n.Target.Mean + *output*n.Target.Std
		}
		miss := *output - (samples[i].Target-n.Target.Mean)/n.Target.Std
		*output = 2 * miss
		t.Totals.Loss += float64(miss) * float64(miss)
		t.Totals.Terms++
	}
	t.Sync()
	t.Count(len(samples), 1, 4, 2)
	t.Lap("squared error", optrace.NoLayer, optrace.Loss)
}

func (n *network) backward(t *nn.Thread, w *workspace, rows int) {
	for l := len(n.layers) - 1; l >= 0; l-- {
		x, dx, dy := w.values[l].Top(rows), w.gradients[l].Top(rows), w.gradients[l+1].Top(rows)
		n.layers[l].BackwardParams(t, dy, x)
		n.layers[l].Done(t)
		if l == 0 {
			return
		}
		n.layers[l].BackwardInput(t, dx, dy, kernel.Set)
		for i, end := t.Share(rows); i < end; i++ {
			kernel.ReLUBackward(dx.Row(i), x.Row(i))
		}
		t.Sync()
		t.Count(rows, x.Cols, 1, 3)
		t.Lap("relu backward", l-1, optrace.Elementwise)
	}
}
