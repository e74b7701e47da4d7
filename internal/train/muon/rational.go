package muon

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// The Rational method takes each singular value x to
//
//	x (constant + Σ weight / (x² + shift)).
//
// Of all such functions with two fractions, this one has the least relative error
// from 0.93 (x/0.04)^-0.05 for x from 0.0018 to 1. That level is Newton-Schulz's, so
// a learning rate means the same under both. The slight fall toward large x trains
// better than a flat target.
const constant = 0.75795

var fractions = [...]struct{ weight, shift float32 }{
	{0.00860554, 1.45184e-5},
	{0.155008, 7.84909e-3},
}

// rational sets the upper triangle of the preconditioner.
//
// Each fraction is the inverse of the shifted Gram matrix. If that matrix has the
// Cholesky factors Uᵀ×U, and T is the inverse of Uᵀ, then its inverse is Tᵀ×T. All
// of this takes as many multiplications as one symmetric product.
func (w *workspace) rational(t *kernel.Thread) {
	top, bottom := t.Share(w.gram.Rows)
	for i := top; i < bottom; i++ {
		row := w.preconditioner.Row(i)
		clear(row)
		row[i] = constant
	}
	_, inverse := w.halves()
	for _, f := range fractions {
		// Rounding can leave the Gram matrix of very long rows with an eigenvalue
		// under -shift. A larger shift only lifts the smallest singular values less.
		for !w.factor(t, f.weight, f.shift) {
			f.weight, f.shift = 2*f.weight, 4*f.shift
		}
		t.MatMulSkip(w.preconditioner, inverse.T(), inverse, kernel.Add, kernel.BelowC|kernel.AboveB)
	}
}

// factor sets the halves of spare to U and √weight T, for the Gram matrix with
// shift added to its diagonal. What lies below U's diagonal is unspecified. It
// reports whether the shifted matrix was safely positive definite.
//
// The row operations that turn that matrix into U turn the identity into T. Rows
// are held negated until they are finished, since a product can only add.
func (w *workspace) factor(t *kernel.Thread, weight, shift float32) bool {
	u, inverse := w.halves()
	top, bottom := t.Share(u.Rows)
	for i := top; i < bottom; i++ {
		clear(w.spare.Row(i))
		kernel.Axpy(u.Row(i), -1, w.gram.Row(i))
		u.Row(i)[i] -= shift
		inverse.Row(i)[i] = -sqrt(weight)
	}
	t.Sync()
	// In exact arithmetic no pivot is under shift.
	return w.eliminate(t, 0, u.Rows, shift/2)
}

// leafRows is the most rows that one thread eliminates without matrix products.
const leafRows = 16

// eliminate finishes the rows of spare from top to bottom, given that the rows
// above them have been taken out of them. It gives up at a pivot under minPivot.
func (w *workspace) eliminate(t *kernel.Thread, top, bottom int, minPivot float32) bool {
	if bottom-top <= leafRows {
		if t.Rank == 0 {
			w.definite = w.eliminateLeaf(top, bottom, minPivot)
		}
		t.Sync()
		return w.definite
	}
	middle := top + padded((bottom-top)/2)
	if !w.eliminate(t, top, middle, minPivot) {
		return false
	}
	u, inverse := w.halves()
	done, rest, right := middle-top, bottom-middle, u.Cols-middle
	multiples := u.Block(top, middle, done, rest).T()
	t.MatMulSkip(u.Block(middle, middle, rest, right), multiples, u.Block(top, middle, done, right), kernel.Add, kernel.BelowC)
	t.MatMulSkip(inverse.Block(middle, 0, rest, middle), multiples, inverse.Block(top, 0, done, middle), kernel.Add, kernel.AboveB)
	return w.eliminate(t, middle, bottom, minPivot)
}

func (w *workspace) eliminateLeaf(top, bottom int, minPivot float32) bool {
	// These rows matter from U's column top to T's column bottom, which is one run.
	rows := w.spare.Block(top, top, bottom-top, padded(w.spare.Rows)+padded(bottom)-top)
	for i := range rows.Rows {
		row := rows.Row(i)
		for k := range i {
			above := rows.Row(k)
			kernel.Axpy(row, above[i], above)
		}
		pivot := -row[i]
		if pivot < minPivot {
			return false
		}
		kernel.Rescale(row, -1/sqrt(pivot), squareFloor)
	}
	return true
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }
