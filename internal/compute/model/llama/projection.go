package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

// These functions run a linear layer l and the norm n after it, which a model may lack.
// If it has the norm, raw keeps the linear layer's output for the backward pass.

// project sets y to n(l(x)).
func project(t *nn.Thread, w *workspace, y kernel.Matrix, l *nn.Linear, x kernel.Matrix, n *norm, raw kernel.Matrix) {
	if !n.present() {
		l.Forward(t, y, x, kernel.Set)
		return
	}
	l.Forward(t, raw.Top(x.Rows), x, kernel.Set)
	n.forward(t, w, y, raw, kernel.Matrix{})
}

// addToStream adds n(l(x)) to w.stream. It may overwrite w.normed.
func addToStream(t *nn.Thread, w *workspace, l *nn.Linear, x kernel.Matrix, n *norm, raw kernel.Matrix) {
	if !n.present() {
		l.Forward(t, w.stream.Top(x.Rows), x, kernel.Add)
		return
	}
	project(t, w, w.normed.Top(x.Rows), l, x, n, raw)
	for i, end := t.Share(x.Rows); i < end; i++ {
		kernel.Axpy(w.stream.Row(i), 1, w.normed.Row(i))
	}
	t.Sync()
}

// addedGradient returns the gradient of the linear layer's output in [addToStream].
// It may overwrite w.dNormed.
func addedGradient(t *nn.Thread, w *workspace, n *norm, raw kernel.Matrix) kernel.Matrix {
	rows := len(w.tokens)
	if !n.present() {
		return w.dStream.Top(rows)
	}
	for i, end := t.Share(rows); i < end; i++ { // The norm shares the rows in the same way.
		copy(w.dNormed.Row(i), w.dStream.Row(i))
	}
	n.backward(t, w, w.dRaw, w.dNormed.Top(rows), raw, kernel.Set)
	return w.dRaw.Top(rows)
}
