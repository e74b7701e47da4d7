package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A block is one layer. Only some variants have the norms in brackets.
//
//	stream += [oNorm] o(attention([qNorm] q, [kNorm] k, v of attentionNorm(stream)))
//	stream += [downNorm] down(gatedUnit(gate, up of mlpNorm(stream)))
type block struct {
	attention
	rotary                        rotary
	unit                          gatedUnit
	attentionNorm, mlpNorm        norm
	qNorm, kNorm, oNorm, downNorm norm
	q, k, v, o, gate, up, down    nn.Linear
}

// A gatedUnit is the feed-forward layer's activation.
type gatedUnit struct {
	forward, backward     func(h, gate, up []float32)
	forwardOp, backwardOp string // their names in a trace
}

var (
	swiGLU = gatedUnit{kernel.SwiGLU, kernel.SwiGLUBackward, "swiglu", "swiglu backward"}
	geGLU  = gatedUnit{kernel.GeGLU, kernel.GeGLUBackward, "geglu", "geglu backward"}
)

// projections returns the linear layers in the order of [Config.modules].
func (b *block) projections() [7]*nn.Linear {
	return [7]*nn.Linear{&b.q, &b.k, &b.v, &b.o, &b.gate, &b.up, &b.down}
}

// norms returns the norms in the order of [Config.norms].
func (b *block) norms() [6]*norm {
	return [6]*norm{&b.attentionNorm, &b.mlpNorm, &b.qNorm, &b.kNorm, &b.oNorm, &b.downNorm}
}

// forward advances w.stream by this block.
func (b *block) forward(t *nn.Thread, w *workspace, a *activations) {
	b.attentionNorm.forward(t, w, w.normed.Top(len(w.tokens)), w.stream, a.input)
	b.fill(t, w, a)
	b.finish(t, w, a)
}

// recompute restores the activations from a.input, at the cost of w.stream.
func (b *block) recompute(t *nn.Thread, w *workspace, a *activations) {
	b.attentionNorm.forward(t, w, w.normed.Top(len(w.tokens)), a.input, w.stream)
	b.fill(t, w, a)
	if b.downNorm.present() {
		b.finish(t, w, a)
	}
}

// fill is the forward pass from the first norm's output to gate and up.
func (b *block) fill(t *nn.Thread, w *workspace, a *activations) {
	rows := len(w.tokens)
	normed := w.normed.Top(rows)
	q, k, v := a.q.Top(rows), a.k.Block(w.past, 0, rows, a.k.Cols), a.v.Block(w.past, 0, rows, a.v.Cols)
	project(t, w, q, &b.q, normed, &b.qNorm, a.rawQ)
	project(t, w, k, &b.k, normed, &b.kNorm, a.rawK)
	b.v.Forward(t, v, normed, kernel.Set)
	b.rotate(t, w, q, k, 1)
	b.attention.forward(t, w, a)
	addToStream(t, w, &b.o, a.mixed.Top(rows), &b.oNorm, a.rawO)

	b.mlpNorm.forward(t, w, normed, w.stream, a.middle)
	b.gate.Forward(t, a.gate.Top(rows), normed, kernel.Set)
	b.up.Forward(t, a.up.Top(rows), normed, kernel.Set)
}

// finish is the forward pass from gate and up to the block's output.
func (b *block) finish(t *nn.Thread, w *workspace, a *activations) {
	rows := len(w.tokens)
	hidden := w.hidden.Top(rows)
	for i, end := t.Share(rows); i < end; i++ {
		b.unit.forward(hidden.Row(i), a.gate.Row(i), a.up.Row(i))
	}
	t.Sync()
	t.Count(rows, hidden.Cols, kernel.SoftmaxFLOPs, 3)
	t.Lap(b.unit.forwardOp, b.layer, optrace.Elementwise)
	addToStream(t, w, &b.down, hidden, &b.downNorm, a.rawDown)
}

// backward turns w.dStream from the gradient of the block's output into that of
// its input. It uses the activations up.
func (b *block) backward(t *nn.Thread, w *workspace, a *activations) {
	rows := len(w.tokens)
	dStream, normed, dNormed := w.dStream.Top(rows), w.normed.Top(rows), w.dNormed.Top(rows)

	hidden, dDown := w.hidden.Top(rows), addedGradient(t, w, &b.downNorm, a.rawDown)
	b.down.BackwardInput(t, hidden, dDown, kernel.Set)
	for i, end := t.Share(rows); i < end; i++ {
		b.unit.backward(hidden.Row(i), a.gate.Row(i), a.up.Row(i))
	}
	t.Sync()
	t.Count(rows, hidden.Cols, kernel.SoftmaxFLOPs, 6)
	t.Lap(b.unit.backwardOp, b.layer, optrace.Elementwise)
	b.down.BackwardParams(t, dDown, hidden)

	b.mlpNorm.forward(t, w, normed, a.middle, kernel.Matrix{})
	b.up.Backward(t, dNormed, a.up.Top(rows), normed, kernel.Set)
	b.gate.Backward(t, dNormed, a.gate.Top(rows), normed, kernel.Add)
	b.mlpNorm.backward(t, w, dStream, dNormed, a.middle, kernel.Add)

	b.o.Backward(t, w.dMixed.Top(rows), addedGradient(t, w, &b.oNorm, a.rawO), a.mixed.Top(rows), kernel.Set)
	b.attention.backward(t, w, a)
	dq, dk, dv := w.dq.Top(rows), w.dk.Top(rows), w.dv.Top(rows)
	b.rotate(t, w, dq, dk, -1)
	if b.qNorm.present() { // Attention is done with a.q and a.k, so they take the projections' gradients.
		b.qNorm.backward(t, w, a.q, dq, a.rawQ, kernel.Set)
		b.kNorm.backward(t, w, a.k, dk, a.rawK, kernel.Set)
		dq, dk = a.q.Top(rows), a.k.Top(rows)
	}

	b.attentionNorm.forward(t, w, normed, a.input, kernel.Matrix{})
	b.q.Backward(t, dNormed, dq, normed, kernel.Set)
	b.k.Backward(t, dNormed, dk, normed, kernel.Add)
	b.v.Backward(t, dNormed, dv, normed, kernel.Add)
	b.attentionNorm.backward(t, w, dStream, dNormed, a.input, kernel.Add)

	for _, linear := range b.projections() {
		linear.Done(t)
	}
}
