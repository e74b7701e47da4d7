package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/profile"
)

// A device is where one member computes.
type device struct {
	torch bool
	kind  string      // cpu, cuda or mps
	gpu   profile.GPU // zero for the CPU, or a GPU that was not detected
}

// devices picks the engine, and every GPU that is fit for training or else the CPU.
func (m *machine) devices(ctx context.Context) (devices []device) {
	cpu := []device{{torch: m.Engine == "torch" || m.Script != "", kind: "cpu"}}
	gpus := m.plan.TrainGPUs
	switch {
	case m.Model != nil || m.Engine == "native" || m.Device == "cpu":
		return cpu
	case m.wantsGPU():
		if len(gpus) == 0 { // the flag overrides the floor on free memory
			gpus = m.hardware.GPUs
		}
		if gpus = slices.DeleteFunc(slices.Clone(gpus), func(g profile.GPU) bool { return g.Device != m.Device }); len(gpus) == 0 {
			return []device{{torch: true, kind: m.Device}} // PyTorch may know better
		}
	case len(gpus) == 0:
		if len(m.hardware.GPUs) > 0 || cpu[0].torch {
			m.Log.Info().Msgf("training on the CPU: %s", m.plan.DeviceReason)
		}
		return cpu
	default:
		if err := torchCanUse(ctx, m.Python, gpus[0]); err != nil {
			m.warnings = append(m.warnings, fmt.Sprintf("the GPU (%s) is unused: %v", gpus[0].Name, err))
			return cpu
		}
	}
	for _, gpu := range gpus {
		devices = append(devices, device{torch: true, kind: gpu.Device, gpu: gpu})
	}
	return devices
}

func torchCanUse(ctx context.Context, python string, gpu profile.GPU) error {
	info, err := torch.Probe(ctx, python)
	if err == nil && !map[string]bool{"cuda": info.CUDA, "mps": info.MPS}[gpu.Device] {
		err = fmt.Errorf("PyTorch %s cannot use %s here; install a build that can, from https://pytorch.org/get-started", info.Version, gpu.Device)
	}
	return err
}
