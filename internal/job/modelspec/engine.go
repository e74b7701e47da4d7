package modelspec

import (
	"errors"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/convnet"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// EngineOptions fit an engine to a machine.
type EngineOptions struct {
	Threads, Batch int

	// MemoryBudget is for the whole worker process, mapped frozen weights
	// included; zero means no cap. A Llama gives up speed to stay within it.
	MemoryBudget int64

	// MayRound lets training multiply 16-bit integers, if this CPU is faster that way,
	// and keep a large model's activations in 8 or 16 bits.
	MayRound bool

	// Frozen is packed as the layout's Spans say or, if Quantized, as nn.Quantize writes it.
	Frozen    []byte
	Quantized bool

	Trace *optrace.Trace
}

// llama leaves out Rounded, which takes time to decide and changes no engine's size.
func (o EngineOptions) llama() llama.Options {
	l := llama.Options{Threads: o.Threads, Batch: o.Batch, Compact: o.MayRound, Frozen: o.Frozen, Quantized: o.Quantized, Trace: o.Trace}
	if o.MemoryBudget > 0 {
		l.MemoryBudget = max(o.MemoryBudget-runtimeBytes, 1)
	}
	return l
}

// NewEngine returns a native engine for the model. Its weights are zero.
func (s Spec) NewEngine(o EngineOptions) (engine.Engine, error) {
	rounded := o.MayRound && kernel.RoundingPays()
	switch {
	case s.Llama != nil:
		l := o.llama()
		l.Rounded = rounded
		return orNil(llama.New(*s.Llama, l))
	case s.Convnet != nil:
		return orNil(convnet.New(*s.Convnet, convnet.Options{Threads: o.Threads, Batch: o.Batch, Trace: o.Trace}))
	case s.MLP != nil:
		return orNil(mlp.New(*s.MLP, mlp.Options{Threads: o.Threads, Batch: o.Batch, Rounded: rounded, Trace: o.Trace}))
	}
	return nil, errors.New("this job's model is defined by the workers; start this one with --script")
}

// A Predictor is the engine of a model that has labels.
type Predictor interface {
	engine.Engine

	// Logits returns a score for each class of each sample in turn, or a regression's estimates.
	Logits(engine.Batch) []float32
}

// NewPredictor is NewEngine for a model that has labels.
func (s Spec) NewPredictor(threads, batch int) (Predictor, error) {
	e, err := s.NewEngine(EngineOptions{Threads: threads, Batch: batch})
	if err != nil {
		return nil, err
	}
	return e.(Predictor), nil
}

// orNil keeps a nil pointer out of the interface.
func orNil[E engine.Engine](e E, err error) (engine.Engine, error) {
	if err != nil {
		return nil, err
	}
	return e, nil
}
