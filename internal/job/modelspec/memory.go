package modelspec

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

// runtimeBytes is a worker with no engine: code, Go's runtime, TLS and gossip.
// It does not grow with the model, since gradients are encoded as they are sent.
// Static builds measure 23 to 27 MiB, and cgo adds about 6.
const runtimeBytes = 27 << 20

// A worker holds these bytes for each trained weight, beside its engine.
const (
	ResidualBytes = 8 // for error feedback

	// Local steps take the replica, the weights at the last lease's end, the optimizer's two
	// moments, and at most one more for its scratch space.
	LocalBytes = 20
)

// WorkerMemory predicts the peak of a whole worker process, less its mapped frozen
// weights. A budget of 1 gives the least that a worker can do the job in.
func (s Spec) WorkerMemory(o EngineOptions) int64 { return s.EngineMemory(o) + runtimeBytes }

// EngineMemory is the part of WorkerMemory that the native engine holds.
func (s Spec) EngineMemory(o EngineOptions) int64 {
	switch {
	case s.Llama != nil:
		return s.Llama.Memory(o.llama())
	case s.Convnet != nil:
		return s.Convnet.Memory(o.Batch, o.Threads)
	case s.MLP != nil:
		return s.MLP.Memory(o.Batch, o.Threads)
	}
	return 0
}

// FrozenBytes returns the size of the frozen weights, as they are or quantized.
func (s Spec) FrozenBytes(quantized bool) int64 {
	if quantized {
		return nn.QuantizedLen(s.Layout())
	}
	return int64(s.Layout().Len(engine.Frozen))
}

// A Room is the memory that a worker may use.
type Room struct {
	Allocated  int64 // Zero means no cap.
	WithMapped int64 // It counts mapped frozen weights too.
}

// A Fit is how a native worker does a job in some room.
type Fit struct {
	EngineOptions
	Bytes  int64 // that it then takes, less the frozen weights
	Frozen int64
	Budget int64 // for both; zero means no cap
}

// OK reports whether the worker stays within its budget.
func (f Fit) OK() bool { return f.Budget == 0 || f.Bytes+f.Frozen <= f.Budget }

// Fit lowers o's batch until the worker fits the room, with extra bytes for each trained
// weight. If it never does, the batch is 1.
func (s Spec) Fit(o EngineOptions, room Room, extra int64) Fit {
	f := Fit{EngineOptions: o, Frozen: s.FrozenBytes(o.Quantized)}
	extra *= int64(s.Layout().Len(engine.Trained))
	if room.Allocated > 0 {
		f.Budget = min(room.Allocated+f.Frozen, room.WithMapped)
		f.MemoryBudget = max(f.Budget-extra, 1)
	}
	for {
		f.Bytes = s.WorkerMemory(f.EngineOptions) + extra
		if f.OK() || f.Batch <= 1 {
			return f
		}
		f.Batch -= max(1, f.Batch/8)
	}
}

// FitsOnlyQuantized reports whether the job needs its frozen weights in 8 bits to fit the room.
func (s Spec) FitsOnlyQuantized(o EngineOptions, room Room) bool {
	fits := func(quantized bool) bool {
		o.Batch, o.Quantized = 1, quantized
		return s.Fit(o, room, 0).OK()
	}
	return !fits(false) && fits(true)
}
