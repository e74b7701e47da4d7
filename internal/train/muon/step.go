package muon

import (
	"math"
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// updateRMS is the root mean square of an orthogonal update at a rate of 1. It is
// about AdamW's, so that both optimizers can follow one schedule.
const updateRMS = 0.2

// Magnitudes under these floors count as zero. No product of what remains is
// subnormal, where arithmetic can be a hundred times slower.
const (
	stateFloor     = 1e-30 // for weights and momentum
	directionFloor = 1e-9  // for the Nesterov direction, as a share of its largest value
	squareFloor    = 1e-12 // for the square matrices, whose norms are about 1 or more
)

// A workspace is the scratch space of one group of threads. All of the group make
// each call that takes a Thread, and return from it when the whole work is done.
type workspace struct {
	floats []float32

	// gram is the Gram matrix, with a trace of 1. A Method turns it into
	// preconditioner, and has spare for its own use.
	gram, preconditioner kernel.Matrix // side by side values each
	spare                kernel.Matrix // two such squares, each padded to whole vectors

	largest  []float32 // the largest magnitude that each thread found in the direction
	definite bool      // whether the rows that were eliminated last had sound pivots
}

func padded(n int) int { return (n + kernel.MaxLanes - 1) / kernel.MaxLanes * kernel.MaxLanes }

// workspaceLen returns the floats that a Gram matrix of this side needs.
func workspaceLen(side int) int64 {
	return int64(side) * int64(2*kernel.Stride(side)+kernel.Stride(2*padded(side)))
}

// fit lays the workspace out for a Gram matrix of this side, and grows it if need be.
func (w *workspace) fit(side int) {
	if need := int(workspaceLen(side)); len(w.floats) < need {
		w.floats = kernel.Floats(need)
	}
	free := w.floats
	take := func(cols int) kernel.Matrix {
		stride := kernel.Stride(cols)
		m := kernel.Matrix{Data: free[:side*stride], Rows: side, Cols: cols, RowStride: stride, ColStride: 1}
		free = free[side*stride:]
		return m
	}
	w.gram, w.preconditioner, w.spare = take(side), take(side), take(2*padded(side))
}

// halves returns the two squares of spare.
func (w *workspace) halves() (left, right kernel.Matrix) {
	side := w.spare.Rows
	return w.spare.Block(0, 0, side, side), w.spare.Block(0, padded(side), side, side)
}

// step updates a tensor that the workspace has been fitted to. The gradient's
// memory holds the direction meanwhile.
func (w *workspace) step(t *kernel.Thread, tensor Tensor, s Settings) {
	if tensor.side() == 0 {
		return
	}
	top, bottom := t.Share(tensor.Rows)
	own := func(values []float32) []float32 { return values[top*tensor.Cols : bottom*tensor.Cols] }

	kernel.Rescale(own(tensor.Weights), float32(1-s.Rate*s.WeightDecay), stateFloor)
	w.largest[t.Rank] = kernel.Nesterov(own(tensor.Momentum), own(tensor.Gradient), float32(s.GradScale), float32(s.Momentum), stateFloor)
	t.Sync()

	// Only the direction's shape matters, so scale it to where its squares can
	// neither overflow nor vanish.
	largest := max(slices.Max(w.largest[:t.Size]), stateFloor)
	kernel.Rescale(own(tensor.Gradient), 1/largest, max(largest*directionFloor, stateFloor))
	t.Sync()

	w.descend(t, kernel.Dense(tensor.Weights, tensor.Rows, tensor.Cols), kernel.Dense(tensor.Gradient, tensor.Rows, tensor.Cols), s)
	clear(own(tensor.Gradient))
}

// descend moves the weights against the orthogonalised direction.
func (w *workspace) descend(t *kernel.Thread, weights, direction kernel.Matrix, s Settings) {
	tall := direction.Rows > direction.Cols
	wide := direction
	if tall {
		wide = direction.T()
	}
	t.MatMulSkip(w.gram, wide, wide.T(), kernel.Set, kernel.BelowC)
	squaredNorm := trace(w.gram)
	if squaredNorm == 0 {
		return
	}
	t.Sync()
	symmetrize(t, w.gram, 1/squaredNorm)

	if s.Method == Rational {
		w.rational(t)
	} else {
		w.newtonSchulz(t)
	}
	symmetrize(t, w.preconditioner, -s.Rate*updateRMS*math.Sqrt(float64(wide.Cols)/squaredNorm))
	if tall {
		t.MatMul(weights, direction, w.preconditioner, kernel.Add)
	} else {
		t.MatMul(weights, w.preconditioner, direction, kernel.Add)
	}
}

func trace(m kernel.Matrix) (sum float64) {
	for i := range m.Rows {
		sum += float64(m.Row(i)[i])
	}
	return sum
}

// symmetrize completes a matrix of which the upper triangle is known, zeroes its
// negligible values, and multiplies the rest by factor.
func symmetrize(t *kernel.Thread, m kernel.Matrix, factor float64) {
	t.Mirror(m)
	top, bottom := t.Share(m.Rows)
	for i := top; i < bottom; i++ {
		kernel.Rescale(m.Row(i), float32(factor), squareFloor)
	}
	t.Sync()
}
