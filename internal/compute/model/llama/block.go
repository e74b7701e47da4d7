package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A block is one layer:
//
//	stream += o(attention(q, k, v of attentionNorm(stream)))
//	stream += down(SwiGLU(gate, up of mlpNorm(stream)))
type block struct {
	attention
	attentionNorm, mlpNorm     norm
	q, k, v, o, gate, up, down nn.Linear
}

// projections returns the linear layers in the order of [Config.modules].
func (b *block) projections() [7]*nn.Linear {
	return [7]*nn.Linear{&b.q, &b.k, &b.v, &b.o, &b.gate, &b.up, &b.down}
}

// forward advances w.stream by this block.
func (b *block) forward(t *nn.Thread, w *workspace, a *activations) {
	rows := len(w.tokens)
	b.attentionNorm.forward(t, w.normed.Top(rows), w.stream, a.input)
	b.fill(t, w, a)

	hidden := w.hidden.Top(rows)
	for i, end := t.Share(rows); i < end; i++ {
		kernel.SwiGLU(hidden.Row(i), a.gate.Row(i), a.up.Row(i))
	}
	t.Sync()
	t.Count(rows, hidden.Cols, kernel.SoftmaxFLOPs, 3)
	t.Lap("swiglu", b.layer, optrace.Elementwise)
	b.down.Forward(t, w.stream.Top(rows), hidden, kernel.Add)
}

// recompute restores the activations from a.input, at the cost of w.stream.
func (b *block) recompute(t *nn.Thread, w *workspace, a *activations) {
	b.attentionNorm.forward(t, w.normed.Top(len(w.tokens)), a.input, w.stream)
	b.fill(t, w, a)
}

// fill is the forward pass from the first norm's output to gate and up.
func (b *block) fill(t *nn.Thread, w *workspace, a *activations) {
	rows := len(w.tokens)
	normed := w.normed.Top(rows)
	q, k, v := a.q.Top(rows), a.k.Block(w.past, 0, rows, a.k.Cols), a.v.Block(w.past, 0, rows, a.v.Cols)
	b.q.Forward(t, q, normed, kernel.Set)
	b.k.Forward(t, k, normed, kernel.Set)
	b.v.Forward(t, v, normed, kernel.Set)
	w.rotate(t, q, k, 1, b.layer)
	b.attention.forward(t, w, a)
	b.o.Forward(t, w.stream.Top(rows), a.mixed.Top(rows), kernel.Add)

	b.mlpNorm.forward(t, normed, w.stream, a.middle)
	b.gate.Forward(t, a.gate.Top(rows), normed, kernel.Set)
	b.up.Forward(t, a.up.Top(rows), normed, kernel.Set)
}

// backward turns w.dStream from the gradient of the block's output into that of
// its input. It uses the activations up.
func (b *block) backward(t *nn.Thread, w *workspace, a *activations) {
	rows := len(w.tokens)
	dStream, normed, dNormed := w.dStream.Top(rows), w.normed.Top(rows), w.dNormed.Top(rows)

	hidden := w.hidden.Top(rows)
	b.down.BackwardInput(t, hidden, dStream, kernel.Set)
	for i, end := t.Share(rows); i < end; i++ {
		kernel.SwiGLUBackward(hidden.Row(i), a.gate.Row(i), a.up.Row(i))
	}
	t.Sync()
	t.Count(rows, hidden.Cols, kernel.SoftmaxFLOPs, 6)
	t.Lap("swiglu backward", b.layer, optrace.Elementwise)
	b.down.BackwardParams(t, dStream, hidden)

	b.mlpNorm.forward(t, normed, a.middle, kernel.Matrix{})
	b.up.Backward(t, dNormed, a.up.Top(rows), normed, kernel.Set)
	b.gate.Backward(t, dNormed, a.gate.Top(rows), normed, kernel.Add)
	b.mlpNorm.backward(t, dStream, dNormed, a.middle)

	b.o.Backward(t, w.dMixed.Top(rows), dStream, a.mixed.Top(rows), kernel.Set)
	b.attention.backward(t, w, a)
	dq, dk, dv := w.dq.Top(rows), w.dk.Top(rows), w.dv.Top(rows)
	w.rotate(t, dq, dk, -1, b.layer)

	b.attentionNorm.forward(t, normed, a.input, kernel.Matrix{})
	b.q.Backward(t, dNormed, dq, normed, kernel.Set)
	b.k.Backward(t, dNormed, dk, normed, kernel.Add)
	b.v.Backward(t, dNormed, dv, normed, kernel.Add)
	b.attentionNorm.backward(t, dStream, dNormed, a.input)

	for _, linear := range b.projections() {
		linear.Done(t)
	}
}
