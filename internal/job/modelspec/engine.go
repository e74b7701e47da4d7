package modelspec

import (
	"errors"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// runtimeBytes is a worker with no engine: code, Go's runtime, TLS and gossip.
// It does not grow with the model, since gradients are encoded as they are sent.
// Static builds measure 23 to 27 MiB, and cgo adds about 6.
const runtimeBytes = 27 << 20

// EngineOptions fit an engine to a machine.
type EngineOptions struct {
	Threads, Batch int

	// MemoryBudget is for the whole worker process, mapped frozen weights
	// included; zero means no cap. A Llama gives up speed to stay within it.
	MemoryBudget int64

	Frozen []byte // packed as the layout's Spans say
	Trace  *optrace.Trace
}

// NewEngine returns a native engine for the model. Its weights are zero.
func (s Spec) NewEngine(o EngineOptions) (engine.Engine, error) {
	switch {
	case s.Llama != nil:
		return orNil(llama.New(*s.Llama, llama.Options{
			Threads: o.Threads, Batch: o.Batch, MemoryBudget: engineBudget(o.MemoryBudget), Frozen: o.Frozen, Trace: o.Trace,
		}))
	case s.MLP != nil:
		return orNil(mlp.New(*s.MLP, mlp.Options{Threads: o.Threads, Batch: o.Batch, Trace: o.Trace}))
	}
	return nil, errors.New("this job's model is defined by the workers; start this one with --script")
}

// orNil keeps a nil pointer out of the interface.
func orNil[E engine.Engine](e E, err error) (engine.Engine, error) {
	if err != nil {
		return nil, err
	}
	return e, nil
}

// A worker holds these bytes for each trained weight, beside its engine.
const (
	ResidualBytes = 8 // for error feedback

	// Local steps take the replica, the weights at the last lease's end, the optimizer's two
	// moments, and at most one more for its scratch space.
	LocalBytes = 20
)

// WorkerMemory predicts the peak of a whole worker process that has no budget,
// less its mapped frozen weights.
func (s Spec) WorkerMemory(batch, threads int) int64 {
	if s.External() {
		return runtimeBytes
	}
	return s.model().Memory(batch, threads) + runtimeBytes
}

// WorkerMemoryWithin is WorkerMemory under [EngineOptions.MemoryBudget]. A
// budget of 1 gives the least that a worker can do the job in.
func (s Spec) WorkerMemoryWithin(batch, threads int, budget int64) int64 {
	if s.Llama == nil {
		return s.WorkerMemory(batch, threads)
	}
	return s.Llama.MemoryWithin(batch, threads, engineBudget(budget)) + runtimeBytes
}

func engineBudget(worker int64) int64 {
	if worker == 0 {
		return 0
	}
	return max(worker-runtimeBytes, 1)
}
