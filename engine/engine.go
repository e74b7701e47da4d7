// Package engine is the contract between a worker and whatever computes
// gradients for it: weights and samples go in, a gradient comes out.
//
// swarm ships a native engine and one that drives PyTorch. A Go program brings
// its own model by implementing [Engine] and handing it to worker.Run.
package engine

import "context"

// An Engine computes losses and gradients for one model. Its methods are never
// called concurrently.
type Engine interface {
	// Describe returns the same value for the engine's whole life.
	Describe() Description

	// State returns views of the engine's own memory, the same ones each time.
	// The caller writes Weights, Buffers and Frozen between calls to Run.
	State() State

	// Run does one task. It checks ctx between micro-batches; once cancelled it
	// returns ctx's error and a Result whose Samples says how far it came.
	Run(ctx context.Context, task Task) (Result, error)

	Close() error
}

// A Description says what an engine computes, and on what.
type Description struct {
	Layout Layout `json:"layout"`

	// TrainSamples and EvalSamples are the sizes of the engine's own data sets.
	// They are zero for an engine that is handed each sample's content.
	TrainSamples int64 `json:"train_samples,omitempty"`
	EvalSamples  int64 `json:"eval_samples,omitempty"`

	// MinBatch is the fewest samples a training micro-batch may hold. Batch
	// statistics need two. Zero means one.
	MinBatch int `json:"min_batch,omitempty"`

	// Device names where the work is done, for people: "cpu (avx512)".
	Device string `json:"device,omitempty"`
}

// State is a model's tensors, laid end to end by role as [Layout.Spans] says.
type State struct {
	Weights  []float32 // trained tensors
	Gradient []float32 // shaped as Weights
	Buffers  []byte    // buffers, little-endian, each in its own type

	// Frozen holds frozen tensors as Buffers holds buffers. It is nil when the
	// engine was given them at construction.
	Frozen []byte
}

// Kind says what a task is for.
type Kind uint8

// A Train task overwrites State.Gradient with the gradient of Result.Loss and
// may change State.Buffers. An Evaluate task changes neither.
const (
	Train Kind = iota
	Evaluate
)

// A Task is one lease's work.
type Task struct {
	Kind    Kind
	Batches []Batch // micro-batches, nearly equal in size
	Seed    uint64  // for dropout and augmentation

	// Version changes whenever the caller has written to the State, and is
	// never zero. An engine may keep what it derived from one version.
	Version uint64

	// Finished, if not nil, may be called with a trained tensor's index in the
	// Layout once its gradient is final, so that it can be sent while the
	// backward pass goes on. Calls never overlap, name a tensor at most once,
	// and end before Run returns. The callee may overwrite that gradient.
	Finished func(tensor int)
}

// A Batch is the samples of one forward pass.
type Batch []Sample

// A Sample is a text, a row of features, or just a number in the engine's own
// data set.
type Sample struct {
	Number int64

	// Tokens[i] is predicted from those before it, for each i >= 1 where Scored
	// is nil or Scored[i] is true. Samples of one batch may differ in length.
	Tokens []int32
	Scored []bool

	Features []float32
	Label    int32
	Target   float32 // It stands in for Label in a regression.

	// Bytes stands in for Features where each is a whole number from 0 to 255. Only swarm's
	// native classifier is given it.
	Bytes []byte
}

// A Result is a task's totals. They are sums and not means, so that results
// add up to the same step however its samples were divided.
type Result struct {
	Samples int     // samples done
	Terms   int64   // terms in Loss: scored tokens for text, otherwise samples
	Loss    float64 // sum of the terms

	// Classified counts the samples for which a class was predicted, and
	// Correct those that got their own.
	Classified, Correct int64

	// Untouched lists the trained tensors, by index in the Layout, that took no
	// part in the loss. A tensor that no worker touches in a step is left alone.
	Untouched []int

	// MaxBatch, if not zero, is the largest micro-batch that the engine has
	// found to fit its memory.
	MaxBatch int

	// Metrics are an Evaluate task's other measures, by name, whose means are shown beside
	// the held-out loss. There may be 16. A name has up to 64 letters, digits, spaces and _-./@%().
	Metrics map[string]Metric
}

// A Metric is a measure's sum over some samples, and their number.
type Metric struct {
	Sum     float64 `json:"sum"`
	Samples int64   `json:"samples"`
}
