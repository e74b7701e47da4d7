package worker

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/watch/status"
)

// budget returns the memory for this member, mapped weights included; 0 is no cap.
func (s *session) budget() int64 { return min(s.plan.MemoryBudget+s.frozen, s.plan.MappedBudget) }

// fitMemory lowers the batch until the job fits the budget, before anything is
// allocated.
func (s *session) fitMemory() error {
	spec, budget := s.welcome.Spec, s.budget()
	needs := func() int64 { return spec.WorkerMemoryWithin(s.batch, s.threads, budget) + s.frozen }
	for budget > 0 && needs() > budget {
		if s.batch == 1 {
			return fmt.Errorf("%s needs at least %s of memory, and this worker may use %s; free some, raise --max-memory, or choose a smaller model or --context",
				status.Printable(spec.Name), humanize.IBytes(uint64(needs())), humanize.IBytes(uint64(budget)))
		}
		s.batch -= max(1, s.batch/8)
	}
	return nil
}

func tiers(layout engine.Layout, onGPU, mapped bool) (t status.Tiers) {
	for _, tensor := range layout {
		switch bytes := int64(tensor.Len()) * int64(tensor.DType.Size()); {
		case onGPU:
			t.GPUTensors, t.GPUBytes = t.GPUTensors+1, t.GPUBytes+bytes
		case mapped && tensor.Role == engine.Frozen:
			t.DiskTensors++
		default:
			t.RAMTensors, t.RAMBytes = t.RAMTensors+1, t.RAMBytes+bytes
		}
	}
	return t
}
