// Package nn is what the built-in models share: parameters, the linear layer,
// and a Runner that turns an engine's task into passes on several threads.
//
// A function that takes a *Thread is called by all threads of a group at once,
// and returns when the whole result is there for each of them.
package nn

import (
	"fmt"
	"sync/atomic"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// A Param is one tensor, as a matrix. A vector is a single row.
type Param struct {
	Matrix, Transpose kernel.Weights
	Vector            []float32 // nil for a matrix

	// ForwardOnly says that no gradient flows back through the matrix, which
	// saves packing it for that direction.
	ForwardOnly bool

	// Pack, if not nil, is called in place of packing Matrix and Transpose, by a layer
	// that keeps the tensor in a form of its own. The plan must pack.
	Pack func()

	index    int // in the layout
	trained  bool
	span     engine.Span
	arrivals atomic.Int32 // lanes that have finished its gradient
}

// Trained reports whether p has a gradient. A nil p has none.
func (p *Param) Trained() bool { return p != nil && p.trained }

// A Source returns a frozen tensor's data, or nil if it has none by that name.
type Source func(name string) (data []byte, dtype engine.DType)

// Packed returns the Source for frozen tensors laid out as layout.Spans says.
func Packed(layout engine.Layout, frozen []byte) (Source, error) {
	if err := checkLen(frozen, int64(layout.Len(engine.Frozen))); err != nil {
		return nil, err
	}
	spans, index := layout.Spans(), make(map[string]int)
	for i, t := range layout {
		index[t.Name] = i
	}
	return func(name string) ([]byte, engine.DType) {
		i := index[name]
		return frozen[spans[i].Start:spans[i].End], layout[i].DType
	}, nil
}

func checkLen(frozen []byte, want int64) error {
	if int64(len(frozen)) < want {
		return fmt.Errorf("the frozen weights have %d bytes; the model needs %d", len(frozen), want)
	}
	return nil
}

// Params holds a model's tensors.
type Params struct {
	Layout  engine.Layout
	Weights []float32

	list   []Param
	byName map[string]*Param
}

// NewParams allocates the trained tensors, and finds the frozen ones in source.
// Frozen matrices stay where they are, in their own type.
func NewParams(arena *Arena, layout engine.Layout, source Source) (*Params, error) {
	ps := &Params{
		Layout:  layout,
		Weights: arena.Floats(layout.Len(engine.Trained)),
		list:    make([]Param, len(layout)),
		byName:  make(map[string]*Param),
	}
	for i, span := range layout.Spans() {
		t, p := layout[i], &ps.list[i]
		p.index, p.span, p.trained = i, span, t.Role == engine.Trained
		for _, name := range names(t) {
			ps.byName[name] = p
		}
		cols := t.Shape[len(t.Shape)-1]
		if p.trained {
			values := ps.Weights[span.Start:span.End]
			p.Matrix = kernel.NewWeights(raw.Bytes(values), kernel.F32, t.Len()/cols, cols)
			if len(t.Shape) == 1 {
				p.Vector = values
			}
		} else {
			data, format, err := source.find(t)
			if err != nil {
				return nil, err
			}
			p.Matrix = kernel.NewWeights(data, format, t.Len()/cols, cols)
			if len(t.Shape) == 1 {
				p.Vector = arena.Floats(cols)
				p.Matrix.ReadRow(p.Vector, 0)
			}
		}
		p.Transpose = p.Matrix.T()
	}
	return ps, nil
}

func names(t engine.Tensor) []string { return append([]string{t.Name}, t.Ties...) }

var formats = map[engine.DType]kernel.Format{engine.F32: kernel.F32, engine.F16: kernel.F16, engine.BF16: kernel.BF16, q8: kernel.Q8}

func (source Source) find(t engine.Tensor) ([]byte, kernel.Format, error) {
	for _, name := range names(t) {
		data, dtype := source(name)
		if data == nil {
			continue
		}
		format, ok := formats[dtype]
		if !ok {
			return nil, 0, fmt.Errorf("tensor %q has type %.20q; convert the model to F32, F16 or BF16", name, dtype)
		}
		if cols := t.Shape[len(t.Shape)-1]; int64(len(data)) != int64(t.Len()/cols)*int64(format.RowBytes(cols)) {
			return nil, 0, fmt.Errorf("tensor %q has %d bytes of %s, but the model's configuration gives it the shape %v", name, len(data), dtype, t.Shape)
		}
		return data, format, nil
	}
	return nil, 0, fmt.Errorf("the weights lack tensor %q, which the model's configuration calls for", t.Name)
}

// Get returns the named tensor, or nil if the model has none.
func (ps *Params) Get(name string) *Param { return ps.byName[name] }
