// Package optim is the optimizers. They work tensor by tensor and know nothing of
// workers, so either end of a link can run one.
//
// To add an optimizer, write its rule in a file of its own, and list it in kinds.
package optim

import (
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/train/muon"
)

// Kind names an optimizer.
type Kind string

// The optimizers.
const (
	AdamW Kind = "adamw"
	SGD   Kind = "sgd"  // with momentum, and no weight decay
	Muon  Kind = "muon" // for hidden matrices, with AdamW for the rest
)

// A method is what makes one kind of optimizer.
type method struct {
	kind         Kind
	secondMoment bool // It keeps two values for each weight, and not one.
	rule         func(*Optimizer, update)
	schedule     func(peak, done, delay float64) float64
}

var kinds = []method{
	{AdamW, true, (*Optimizer).adamW, cosine},
	{SGD, false, (*Optimizer).sgd, cosine},
	{Muon, true, (*Optimizer).muon, trapezoid},
}

func (k Kind) method() method {
	return kinds[slices.IndexFunc(kinds, func(m method) bool { return m.kind == k })]
}

// Names lists the kinds of optimizer.
func Names() (names []string) {
	for _, m := range kinds {
		names = append(names, string(m.kind))
	}
	return names
}

const maxNorm = 1

// Clip returns the factor that brings a gradient of that norm within the limit.
func Clip(norm float64) float64 { return min(1, maxNorm/(norm+1e-6)) }

// An Optimizer is one method's memory of a model's trained tensors.
type Optimizer struct {
	method
	layout engine.Layout
	spans  []engine.Span

	first, second []float32 // moments, shaped as the weights
	updates       []int64   // per tensor

	// These are Muon's.
	hidden     []bool // per tensor
	orthogonal *muon.Muon
	matrices   []muon.Tensor
}

// New returns an optimizer that has taken no step. kind must be one of [Names].
func New(kind Kind, layout engine.Layout, threads int) *Optimizer {
	n := layout.Len(engine.Trained)
	o := &Optimizer{
		method: kind.method(),
		layout: layout, spans: layout.Spans(), first: make([]float32, n), updates: make([]int64, len(layout)),
	}
	if o.secondMoment {
		o.second = make([]float32, n)
	}
	o.hidden = make([]bool, len(layout))
	if kind == Muon {
		o.hidden, o.orthogonal = hiddenMatrices(layout), muon.New(threads)
	}
	return o
}

// Sections returns views of everything that a checkpoint must hold.
func (o *Optimizer) Sections() [][]byte {
	return [][]byte{raw.Bytes(o.first), raw.Bytes(o.second), raw.Bytes(o.updates)}
}

// A Step is what all tensors share in one update of the model.
type Step struct {
	Rate     float64
	Scale    float64 // of the gradient
	Momentum float64 // Muon's; 0 is its default

	Weights, Gradient []float32 // of the whole model
}

// An update is a rule's work: values [start, end) of the model, all in one tensor.
type update struct {
	Step
	tensor     int
	start, end int
}

// Apply updates values [start, end) of the weights, which lie in that tensor, and
// zeroes their gradient. A tensor may be given in parts, in order from its start, so
// that the caller can use each part while it is in cache. A rule that needs the
// whole tensor does all of it with the first part.
func (o *Optimizer) Apply(step Step, tensor, start, end int) {
	if start == o.spans[tensor].Start {
		o.updates[tensor]++
	}
	o.rule(o, update{step, tensor, start, end})
}

// ApplyAll updates every trained tensor but those that are listed, as Apply would. It
// makes better use of threads.
func (o *Optimizer) ApplyAll(step Step, except []int) {
	o.matrices = o.matrices[:0]
	for i, span := range o.spans {
		switch {
		case o.layout[i].Role != engine.Trained || slices.Contains(except, i):
		case o.hidden[i]:
			o.updates[i]++
			o.matrices = append(o.matrices, o.matrix(step, i))
		default:
			o.Apply(step, i, span.Start, span.End)
		}
	}
	if len(o.matrices) > 0 {
		o.orthogonal.StepAll(o.matrices, muonSettings(step))
	}
}
