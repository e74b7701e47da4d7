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
	batch    int  // as the coordinator assigned it
	feedback bool // The coordinator has said that leases may ask for error feedback.
	local    bool // It has said that they may ask for local steps.
	unmapped bool // The frozen weights have no file, and so take memory of their own.
}

// An allotment is how a job fits a member's memory.
type allotment struct {
	batch  int
	engine int64  // the engine's budget in bytes; 0 is no cap
	spare  int64  // bytes of the budget that a native engine and its leases leave unused
	advice string // for PyTorch, which finds out for itself that the budget is too small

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
	if plan.MemoryBudget == 0 {
		return allotment{batch: d.batch, maxResidual: math.MaxInt64, maxLocal: math.MaxInt64}, nil
	}
	layout := d.spec.Layout()
	frozen := int64(layout.Len(engine.Frozen))
	if d.spec.External() || d.device.torch { // PyTorch finds its own batch.
		if d.unmapped && 2*frozen > plan.MemoryBudget { // They are held twice while they are copied to it.
			return allotment{}, d.shortage(plan, 2*frozen, plan.MemoryBudget)
		}
		const stateBytes = 8 // A weight and its gradient lie in this process too.
		return allotment{
			batch: d.batch, engine: plan.MemoryBudget, advice: advice(plan),
			maxResidual: plan.MemoryBudget / (stateBytes + modelspec.ResidualBytes), maxLocal: plan.MemoryBudget / (stateBytes + max(d.extraBytes(), 1)),
		}, nil
	}

	budget := min(plan.MemoryBudget+frozen, plan.MappedBudget)
	if d.unmapped {
		budget = plan.MemoryBudget
	}
	needs := func(batch int, within int64) int64 {
		return d.spec.WorkerMemoryWithin(batch, d.device.threads, within) + frozen
	}
	a := allotment{batch: d.batch, engine: budget}
	rest := budget - d.extraBytes()*int64(layout.Len(engine.Trained))
	if rest > 0 && needs(1, rest) <= rest {
		a.engine = rest
	}
	for needs(a.batch, a.engine) > a.engine {
		if a.batch == 1 {
			return allotment{}, d.shortage(plan, needs(1, budget), budget)
		}
		a.batch -= max(1, a.batch/8)
	}
	spare := budget - needs(a.batch, a.engine)
	a.maxResidual, a.maxLocal = spare/modelspec.ResidualBytes, spare/max(d.extraBytes(), 1)
	a.spare = spare - d.extraBytes()*int64(layout.Len(engine.Trained))
	return a, nil
}

func (d demand) shortage(plan profile.Plan, needs, budget int64) error {
	return fmt.Errorf("%s needs at least %s of memory, and this worker may use %s: %s, or choose a smaller model or --context",
		status.Printable(d.spec.Name), humanize.IBytes(uint64(needs)), humanize.IBytes(uint64(budget)), advice(plan))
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
