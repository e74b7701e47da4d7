package nn

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A Thread is one thread's view of a pass. Its Group is the number of its lane.
type Thread struct {
	*kernel.Thread
	Train  bool
	Totals engine.Result // this thread's part of the loss and counts

	runner   *Runner
	gradient []float32 // the lane's
	begun    []bool    // by tensor: this task has overwritten its gradient, and adds from now on
	lastPass bool
	rounder  *kernel.Rounder // nil unless training rounds its products

	// Only thread 0 has a trace. Lanes work side by side, so it multiplies its
	// own lane's counts by weight to stand for all.
	trace        *optrace.Trace
	weight       float64
	flops, bytes float64

	_ [64]byte // keeps threads off each other's cache lines
}

// Count notes the group's arithmetic and float32 traffic for the next Lap: so
// many FLOPs and so many values read or written, for each of rows by cols.
func (t *Thread) Count(rows, cols, flops, values int) {
	if t.trace != nil {
		n := float64(rows) * float64(cols)
		t.flops += n * float64(flops)
		t.bytes += n * float64(4*values)
	}
}

// Lap charges the time and counts since the last one to an operation.
func (t *Thread) Lap(op string, layer int, category string) {
	if t.trace != nil {
		t.trace.Lap(op, layer, category, int64(t.flops*t.weight), int64(t.bytes*t.weight))
		t.flops, t.bytes = 0, 0
	}
}

// Gradient returns the lane's sum so far for a trained tensor.
func (t *Thread) Gradient(p *Param) kernel.Matrix {
	sum, mode := t.beginGradient(p)
	if mode == kernel.Set {
		start, end := t.Share(len(sum.Data))
		clear(sum.Data[start:end])
		t.Sync()
	}
	return sum
}

// beginGradient returns the place of p's gradient, and how the caller must write
// to it. Overwriting the last task's saves clearing it and reading the zeros.
func (t *Thread) beginGradient(p *Param) (kernel.Matrix, kernel.Mode) {
	mode := kernel.Add
	if !t.begun[p.index] {
		mode, t.begun[p.index] = kernel.Set, true
	}
	return kernel.Dense(t.gradient[p.span.Start:], p.Matrix.Rows, p.Matrix.Cols), mode
}

// AddRows adds m's rows to the gradient of vector p, if it is trained.
func (t *Thread) AddRows(p *Param, m kernel.Matrix) {
	if p.Trained() {
		t.accumulate(p, kernel.Ones(m.Rows), m)
	}
}

// Done says that this pass will add no more to p's gradient, if it has one.
// Each training pass adds to each trained tensor, and then says so once.
func (t *Thread) Done(p *Param) {
	if t.lastPass && t.Rank == 0 && p.Trained() {
		t.runner.arrive(p)
		t.Lap(gatherOp, optrace.NoLayer, optrace.Elementwise)
	}
}

func (t *Thread) accumulate(p *Param, a, b kernel.Matrix) {
	sum, mode := t.beginGradient(p)
	right := b.Weights()
	t.product(sum, a, &right, mode)
	t.Count(a.Rows, b.Cols, 2*a.Cols, 2)
	t.Count(a.Cols, a.Rows+b.Cols, 0, 1)
}

func (t *Thread) multiply(c, a kernel.Matrix, b *kernel.Weights, mode kernel.Mode) {
	t.product(c, a, b, mode)
	t.Count(c.Rows, c.Cols, 2*a.Cols, 1)
	t.Count(a.Rows, a.Cols, 0, 1)
	t.bytes += float64(b.Size())
}

func (t *Thread) product(c, a kernel.Matrix, b *kernel.Weights, mode kernel.Mode) {
	if t.Train && t.rounder != nil {
		t.MatMulRounded(t.rounder, c, a, b, mode)
	} else {
		t.MatMulWeights(c, a, b, mode)
	}
}

func (t *Thread) scale(m kernel.Matrix, factor float32) {
	for i, end := t.Share(m.Rows); i < end; i++ {
		row := m.Row(i)
		for j := range row {
			row[j] *= factor
		}
	}
	t.Sync()
}
