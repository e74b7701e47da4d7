package nn

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A Linear layer maps x (rows, in) to y (rows, out) = x Wᵀ + bias + scale x Aᵀ Bᵀ.
type Linear struct {
	Weight, Bias *Param   // (out, in), and (out) or nil
	Adapter      *Adapter // or nil

	layer                     int
	forward, input, parameter string // the operations' names in a trace
}

// An Adapter is LoRA's pair of matrices.
type Adapter struct {
	A, B  *Param // (rank, in) and (out, rank)
	Scale float32

	// Per lane, (rows, rank): scale x Aᵀ from the forward pass, and x Aᵀ's gradient.
	low, dLow []kernel.Matrix
}

// NewLinear returns a layer that a trace knows by name and layer.
func NewLinear(name string, layer int, weight, bias *Param) Linear {
	return Linear{Weight: weight, Bias: bias, layer: layer, forward: name, input: name + " dx", parameter: name + " dw"}
}

// Allocate gives the adapter its activations.
func (a *Adapter) Allocate(arena *Arena, plan Plan, rank int) {
	for range plan.Lanes {
		a.low = append(a.low, arena.Matrix(plan.PassRows, rank))
		a.dLow = append(a.dLow, arena.Matrix(plan.PassRows, rank))
	}
}

// Forward sets y, or adds to it.
func (l *Linear) Forward(t *Thread, y, x kernel.Matrix, mode kernel.Mode) {
	t.multiply(y, x, &l.Weight.Transpose, mode)
	if l.Bias != nil {
		t.MatMul(y, kernel.Ones(y.Rows).T(), kernel.Dense(l.Bias.Vector, 1, y.Cols), kernel.Add)
	}
	if a := l.Adapter; a != nil {
		low := a.low[t.Group].Top(x.Rows)
		t.multiply(low, x, &a.A.Transpose, kernel.Set)
		t.scale(low, a.Scale)
		t.multiply(y, low, &a.B.Transpose, kernel.Add)
	}
	t.Lap(l.forward, l.layer, optrace.MatMul)
}

// ForwardPart sets y to the outputs from first on, for a layer with no bias or adapter.
func (l *Linear) ForwardPart(t *Thread, y, x kernel.Matrix, first int) {
	part := l.Weight.Matrix.Slice(first, first+y.Cols).T()
	t.multiply(y, x, &part, kernel.Set)
	t.Lap(l.forward, l.layer, optrace.MatMul)
}

// BackwardPart sets dx to what comes from the outputs that ForwardPart gave.
func (l *Linear) BackwardPart(t *Thread, dx, dy kernel.Matrix, first int) {
	part := l.Weight.Matrix.Slice(first, first+dy.Cols)
	t.multiply(dx, dy, &part, kernel.Set)
	t.Lap(l.input, l.layer, optrace.MatMul)
}

// Backward is BackwardInput and then BackwardParams.
func (l *Linear) Backward(t *Thread, dx, dy, x kernel.Matrix, mode kernel.Mode) {
	l.BackwardInput(t, dx, dy, mode)
	l.BackwardParams(t, dy, x)
}

// BackwardInput sets dx, or adds to it.
func (l *Linear) BackwardInput(t *Thread, dx, dy kernel.Matrix, mode kernel.Mode) {
	t.multiply(dx, dy, &l.Weight.Matrix, mode)
	if a := l.Adapter; a != nil {
		dLow := a.dLow[t.Group].Top(dy.Rows)
		t.multiply(dLow, dy, &a.B.Matrix, kernel.Set)
		t.scale(dLow, a.Scale)
		t.multiply(dx, dLow, &a.A.Matrix, kernel.Add)
	}
	t.Lap(l.input, l.layer, optrace.MatMul)
}

// BackwardParams adds to the gradients of the trained tensors. With an adapter
// it must follow BackwardInput.
func (l *Linear) BackwardParams(t *Thread, dy, x kernel.Matrix) {
	if a := l.Adapter; a != nil {
		t.accumulate(a.B, dy.T(), a.low[t.Group].Top(x.Rows))
		t.accumulate(a.A, a.dLow[t.Group].Top(x.Rows).T(), x)
	} else if l.Weight.Trained() {
		t.accumulate(l.Weight, dy.T(), x)
		t.AddRows(l.Bias, dy)
	} else {
		return
	}
	t.Lap(l.parameter, l.layer, optrace.MatMul)
}

// Done is [Thread.Done] for each of the layer's tensors.
func (l *Linear) Done(t *Thread) {
	t.Done(l.Weight)
	t.Done(l.Bias)
	if a := l.Adapter; a != nil {
		t.Done(a.A)
		t.Done(a.B)
	}
}
