package learner

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	heatColumns = 16
	heatFades   = 0.8 // per step
)

// Heat records where the model changes: a row per tensor, a column per equal
// slice of it.
type Heat struct {
	model   *replica.Map
	updates []int64
	recent  []float64 // fading mean of squared changes, summed over the slice
	step    []float64 // this step's sum of squares
}

func newHeat(model *replica.Map) *Heat {
	cells := len(model.Layout) * heatColumns
	return &Heat{model, make([]int64, cells), make([]float64, cells), make([]float64, cells)}
}

// slice returns the weights [start, end) of one cell.
func (h *Heat) slice(row, column int) (start, end int) {
	span := h.model.Spans[row]
	at := func(column int) int { return span.Start + int(int64(span.End-span.Start)*int64(column)/heatColumns) }
	return at(column), at(column + 1)
}

// observe takes the change in one piece, and reports whether it is finite.
func (h *Heat) observe(piece replica.Piece, change []float32) bool {
	for column := range heatColumns {
		start, end := h.slice(piece.Tensor, column)
		start, end = max(start, piece.Start), min(end, piece.End)
		if start < end {
			squares := kernel.SumSquares(change[start-piece.Start : end-piece.Start])
			if !(squares < maxNorm) {
				return false
			}
			h.step[piece.Tensor*heatColumns+column] += squares
		}
	}
	return true
}

func (h *Heat) endStep() {
	for i, squares := range h.step {
		if squares > 0 {
			h.updates[i]++
		}
		h.recent[i] = heatFades*h.recent[i] + (1-heatFades)*squares
	}
	clear(h.step)
}

// Status returns a copy of the heat, with each row's tier as tier says.
func (h *Heat) Status(tier func(engine.Tensor) int) status.Heat {
	out := status.Heat{Columns: heatColumns, Updates: slices.Clone(h.updates), Change: make([]float32, len(h.recent))}
	for row, t := range h.model.Layout {
		out.Tensors, out.Tiers = append(out.Tensors, status.Printable(t.Name)), append(out.Tiers, tier(t))
		for column := range heatColumns {
			start, end := h.slice(row, column)
			cell := row*heatColumns + column
			out.Change[cell] = float32(math.Sqrt(h.recent[cell] / float64(max(end-start, 1))))
		}
	}
	return out
}

// WriteCounts writes a "row col count" line for each cell that has been updated.
func (h *Heat) WriteCounts(w io.Writer) error {
	for cell, n := range h.updates {
		if n == 0 {
			continue
		}
		if _, err := fmt.Fprintln(w, cell/heatColumns, cell%heatColumns, n); err != nil {
			return err
		}
	}
	return nil
}

// AddCounts adds lines from WriteCounts, skipping any that do not fit the model.
func (h *Heat) AddCounts(r io.Reader) {
	for lines := bufio.NewScanner(r); lines.Scan(); {
		var row, column uint
		var n int64
		_, err := fmt.Sscan(lines.Text(), &row, &column, &n)
		if err == nil && row < uint(len(h.model.Layout)) && column < heatColumns && n > 0 {
			cell := &h.updates[row*heatColumns+column]
			*cell += min(n, math.MaxInt64/2-*cell)
		}
	}
}
