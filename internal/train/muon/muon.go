// Package muon is the arithmetic of the Muon optimizer, which moves a matrix of
// weights along its momentum with every singular value brought near 1.
//
// For the momentum X of a wide matrix, that direction is P×X, where the
// preconditioner P stands in for the inverse square root of the Gram matrix
// X×Xᵀ. A tall matrix is the same transposed. So only two products involve the
// longer side, and a [Method] works on small symmetric matrices alone.
package muon

import (
	"fmt"
	"sync/atomic"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// A Method is a way to bring singular values near 1. Each takes those of at least
// 0.0015 times the matrix's Frobenius norm to between 0.67 and 1.22, and multiplies
// much smaller ones by 500 to 600.
type Method int

const (
	// NewtonSchulz is the five passes of torch.optim.Muon.
	NewtonSchulz Method = iota

	// Rational inverts two matrices instead. It costs under half as much, and ends
	// at a slightly higher loss after as many steps, so it pays most with small batches.
	Rational
)

// Settings holds the constants of one step.
type Settings struct {
	Rate        float64 // on AdamW's scale: a full-rank update has an RMS of about 0.2 times this
	GradScale   float64 // multiplies the gradient: averaging and clipping
	Momentum    float64 // the share of the momentum that a step keeps, from 0 to under 1
	WeightDecay float64 // the weights shrink by a share of Rate times this
	Method      Method
}

// A Tensor is a matrix of weights with its momentum and gradient, each as Rows
// times Cols values with the rows laid end to end. Momentum starts as zeros.
type Tensor struct {
	Weights, Momentum, Gradient []float32
	Rows, Cols                  int
}

// side returns the side of the tensor's Gram matrix.
func (t Tensor) side() int { return min(t.Rows, t.Cols) }

func (t Tensor) check() {
	n := t.Rows * t.Cols
	if t.side() < 0 || len(t.Weights) != n || len(t.Momentum) != n || len(t.Gradient) != n {
		panic(fmt.Sprintf("muon: a matrix of %d by %d has %d weights, %d values of momentum and %d of gradient",
			t.Rows, t.Cols, len(t.Weights), len(t.Momentum), len(t.Gradient)))
	}
}

// All threads share the work on a matrix whose shorter side is at least this.
const (
	// Under this side, threads would spend longer waiting for each other than they save.
	minSharedAlone = 192

	// A matrix for each thread is faster at any size, but takes scratch space for each.
	minSharedAmongMany = 512
)

// A Muon holds the threads and scratch space for steps, and nothing that a later
// step depends on. It runs one call at a time, and needs no closing. The number
// of threads does not change a bit of any result.
type Muon struct {
	team   *kernel.Team
	spaces []workspace // one for each thread; the first also serves the whole team
}

// New returns a Muon that works on so many threads, and at least one.
func New(threads int) *Muon {
	team := kernel.NewTeam(threads)
	m := &Muon{team: team, spaces: make([]workspace, team.Size())}
	for i := range m.spaces {
		m.spaces[i].largest = make([]float32, 1)
	}
	m.spaces[0].largest = make([]float32, team.Size())
	return m
}

// Memory returns the most bytes that a Muon on so many threads holds, if no
// matrix has a longer short side than one of rows by cols.
func Memory(threads, rows, cols int) int64 {
	team, side := int64(min(max(threads, 1), kernel.MaxThreads)), min(rows, cols)
	floats := workspaceLen(side) + (team-1)*workspaceLen(min(side, minSharedAmongMany-1))
	return 4*floats + team*kernel.ThreadBytes
}

// Step updates the weights and momentum of one matrix, and zeroes its gradient.
// A gradient that is not finite leaves weights that are not.
func (m *Muon) Step(weights, momentum, gradient []float32, rows, cols int, s Settings) {
	tensor := Tensor{weights, momentum, gradient, rows, cols}
	tensor.check()
	if tensor.side() >= minSharedAlone {
		m.stepShared(tensor, s)
		return
	}
	m.spaces[0].fit(tensor.side())
	m.team.RunAlone(func(t *kernel.Thread) { m.spaces[0].step(t, tensor, s) })
}

// StepAll is Step for each of the tensors, with the same results. It makes better
// use of threads, by giving each its own matrices.
func (m *Muon) StepAll(tensors []Tensor, s Settings) {
	for _, tensor := range tensors {
		tensor.check()
	}
	for _, tensor := range tensors {
		if tensor.side() >= minSharedAmongMany {
			m.stepShared(tensor, s)
		}
	}
	var taken atomic.Int64
	m.team.Run(m.team.Size(), func(t *kernel.Thread) {
		for i := taken.Add(1); i <= int64(len(tensors)); i = taken.Add(1) {
			if tensor := tensors[i-1]; tensor.side() < minSharedAmongMany {
				m.spaces[t.ID].fit(tensor.side())
				m.spaces[t.ID].step(t, tensor, s)
			}
		}
	})
}

func (m *Muon) stepShared(tensor Tensor, s Settings) {
	m.spaces[0].fit(tensor.side())
	m.team.Run(1, func(t *kernel.Thread) { m.spaces[0].step(t, tensor, s) })
}
