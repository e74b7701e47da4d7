package worker

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

// A demand is what a job asks of a member's memory.
type demand struct {
	spec     modelspec.Spec
	device   device
	batch    int    // as the coordinator assigned it
	feedback bool   // The coordinator has said that leases may ask for error feedback.
	local    bool   // It has said that they may ask for local steps.
	mayRound bool   // It allows less than float32's precision.
	quantize string // It is --quantize-base.
	unmapped bool   // The frozen weights have no file, and so take memory of their own.
}

// An allotment is how a job fits a member's memory.
type allotment struct {
	batch     int
	engine    int64  // the engine's budget in bytes; 0 is no cap
	spare     int64  // bytes of the budget that a native engine and its leases leave unused
	quantized bool   // The frozen weights are held in 8 bits.
	advice    string // for PyTorch, which finds out for itself that the budget is too small

	// maxResidual is the most weights for which a residual fits beside the engine.
	// maxLocal is the like for local steps, and any residual beside them.
	maxResidual, maxLocal int64
}

// extraBytes returns the memory for each weight that leases may need beside the engine.
func (d demand) extraBytes() (bytes int64) {
	if d.feedback {
		bytes += modelspec.ResidualBytes
	}
	if d.local {
		bytes += modelspec.LocalBytes
	}
	return bytes
}

// fit lowers the batch until the job fits the budget, before anything is allocated.
// It sets room aside for a residual and local steps, unless the job would then not fit at all.
func (d demand) fit(plan profile.Plan) (allotment, error) {
	o := modelspec.EngineOptions{Threads: d.device.threads, Batch: d.batch, MayRound: d.mayRound}
	room := modelspec.Room{Allocated: plan.MemoryBudget, WithMapped: plan.MappedBudget}
	frozen := d.spec.FrozenBytes(false)
	couldQuantize := frozen > 0 && !d.device.torch && !d.unmapped
	needsQuantizing := couldQuantize && d.spec.FitsOnlyQuantized(o, room)
	o.Quantized = d.quantize == on && couldQuantize || d.quantize == auto && d.mayRound && needsQuantizing
	if plan.MemoryBudget == 0 {
		return allotment{batch: d.batch, quantized: o.Quantized, maxResidual: math.MaxInt64, maxLocal: math.MaxInt64}, nil
	}
	if d.spec.External() || d.device.torch { // PyTorch finds its own batch.
		if d.unmapped && 2*frozen > plan.MemoryBudget { // They are held twice while they are copied to it.
			return allotment{}, d.shortage(plan, 2*frozen, plan.MemoryBudget, false)
		}
		const stateBytes = 8 // A weight and its gradient lie in this process too.
		return allotment{
			batch: d.batch, engine: plan.MemoryBudget, advice: advice(plan),
			maxResidual: plan.MemoryBudget / (stateBytes + modelspec.ResidualBytes), maxLocal: plan.MemoryBudget / (stateBytes + max(d.extraBytes(), 1)),
		}, nil
	}

	if d.unmapped {
		room.WithMapped = room.Allocated
	}
	fit, weights := d.spec.Fit(o, room, d.extraBytes()), int64(d.spec.Layout().Len(engine.Trained))
	if !fit.OK() {
		fit = d.spec.Fit(o, room, 0)
	}
	if !fit.OK() {
		return allotment{}, d.shortage(plan, fit.Bytes+fit.Frozen, fit.Budget, needsQuantizing)
	}
	spare := fit.Budget - fit.Frozen - d.spec.WorkerMemory(fit.EngineOptions)
	return allotment{
		batch: fit.Batch, engine: fit.MemoryBudget, spare: spare - d.extraBytes()*weights, quantized: o.Quantized,
		maxResidual: spare / modelspec.ResidualBytes, maxLocal: spare / max(d.extraBytes(), 1),
	}, nil
}

func (d demand) shortage(plan profile.Plan, needs, budget int64, fitsQuantized bool) error {
	otherwise := "choose a smaller model or --context"
	if fitsQuantized {
		otherwise = "give --quantize-base on, with which it fits"
	}
	return fmt.Errorf("%s needs at least %s of memory, and this worker may use %s: %s, or %s",
		status.Printable(d.spec.Name), humanize.IBytes(uint64(needs)), humanize.IBytes(uint64(budget)), advice(plan), otherwise)
}

// baseWarning says what the user should know of how the frozen weights are held, if anything.
func (d demand) baseWarning(a allotment) string {
	const consequence = "so its losses are those of a slightly different model. The saved model has the original weights"
	switch {
	case a.quantized && d.quantize == on:
		return "it holds the frozen weights in 8 bits, as --quantize-base asks, " + consequence
	case a.quantized:
		return "it holds the frozen weights in 8 bits, since they do not fit its memory otherwise, " + consequence
	case d.quantize == on && d.spec.FrozenBytes(false) > 0:
		return "it holds the frozen weights as they are, since --quantize-base needs the native engine and a usable --cache-dir"
	}
	return ""
}

// advice names the limit that binds the budget, and what would lift it.
func advice(plan profile.Plan) string { return plan.MemoryLimit + "; " + plan.MemoryRemedy }

// tiers says where a model's tensors lie.
func tiers(layout engine.Layout, onGPU, mapped bool) (t status.Tiers) {
	for _, tensor := range layout {
		switch bytes := int64(tensor.Len()) * int64(tensor.DType.Size()); {
		case onGPU:
			t.GPUTensors++
			t.GPUBytes += bytes
		case mapped && tensor.Role == engine.Frozen:
			t.DiskTensors++
		default:
			t.RAMTensors++
			t.RAMBytes += bytes
		}
	}
	return t
}
