package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

// A machine is the hardware, and how much of it the worker may use.
type machine struct {
	config   Config
	hardware profile.Hardware
	plan     profile.Plan // with the flags applied
	warnings []string     // for the log, and for the coordinator
}

func newMachine(c Config, h profile.Hardware) *machine {
	p := profile.SafeUse(h)
	if c.Profile != "" {
		p.ProfileReason = fmt.Sprintf("played, by --profile; this machine would be %v", p.Profile)
		p.Profile, _ = profile.Parse(c.Profile) // The setting has been checked.
	}
	if c.Threads > 0 {
		p.Threads, p.ThreadsReason = c.Threads, "by --threads"
	}
	pastUlimit := func(a profile.Allowance) bool { return a.Bytes > 0 && c.MaxMemory > a.FreeBytes }
	if pastUlimit(h.Limits.Virtual) || pastUlimit(h.Limits.Data) { // The process would crash there.
		p.Warnings = append(p.Warnings, "--max-memory is more than this process may have, and is ignored: "+p.MemoryLimit)
	} else if c.MaxMemory > 0 {
		if p.MappedBudget == 0 || c.MaxMemory < p.MappedBudget {
			p.MemoryLimit, p.MemoryRemedy = "--max-memory sets that", "raise it"
		}
		p.MemoryBudget, p.MappedBudget = c.MaxMemory, c.MaxMemory
		p.Warnings = slices.DeleteFunc(p.Warnings, func(w string) bool { return strings.Contains(w, "--max-memory") })
	}
	c.Log.Info().Msgf("%s has profile %v (%s) and %d training threads (%s)", status.Printable(c.Name), p.Profile, p.ProfileReason, p.Threads, p.ThreadsReason)
	return &machine{config: c, hardware: h, plan: p, warnings: p.Warnings}
}

func (m *machine) describe() status.Hardware {
	h := m.hardware
	s := status.Hardware{ID: h.ID(), Name: h.Name, Arch: h.Arch, Cores: h.Cores, MemoryBytes: h.MemoryBytes, FreeBytes: h.FreeBytes, GPUs: len(h.GPUs)}
	for _, gpu := range slices.Backward(h.GPUs) {
		s.GPUName = gpu.Name
		s.GPUMemoryBytes += gpu.MemoryBytes
	}
	return s
}

// A device is where one member computes.
type device struct {
	torch     bool
	kind      string      // cpu, cuda or mps
	gpu       profile.GPU // zero for the CPU, or a GPU that was not detected
	gpuBudget int64       // the bytes to use on the GPU; 0 is no cap
	threads   int
}

func (d device) isGPU() bool { return d.kind != "cpu" }

// devices picks the engine, and every GPU that try finds working or else the CPU. It
// fails only if --device asks for a GPU, and none works.
func (m *machine) devices(ctx context.Context, try func(context.Context, torch.Options) error) ([]device, error) {
	c, gpus := m.config, m.candidateGPUs()
	faults := make([]error, len(gpus))
	var trials sync.WaitGroup
	for i, gpu := range gpus {
		trials.Go(func() {
			if err := try(ctx, torch.Options{Python: c.Python, Device: gpu.Device, GPUUUID: gpu.UUID}); err != nil {
				faults[i] = fmt.Errorf("the GPU (%s) is unused: %w", gpu.Name, err)
			}
		})
	}
	trials.Wait()

	var devices []device
	for i, gpu := range gpus {
		if faults[i] == nil {
			devices = append(devices, device{torch: true, kind: gpu.Device, gpu: gpu, gpuBudget: tighter(gpu.Budget(), c.MaxMemory)})
		}
	}
	if len(devices) == 0 && c.wantsGPU() {
		return nil, fmt.Errorf("%w; or leave out --device %s to train on the CPU", errors.Join(faults...), c.Device)
	}
	for _, fault := range faults {
		if fault != nil {
			m.warnings = append(m.warnings, fault.Error())
		}
	}
	if len(devices) == 0 {
		devices = []device{{torch: c.Engine == "torch" || c.Script != "", kind: "cpu"}}
		switch {
		case len(gpus) > 0:
			c.Log.Info().Msg("training on the CPU, since PyTorch can use no GPU here")
		case m.mayUseGPU() && (len(m.hardware.GPUs) > 0 || devices[0].torch):
			c.Log.Info().Msgf("training on the CPU: %s", m.plan.DeviceReason)
		}
	}
	for i := range devices {
		devices[i].threads = max(1, m.plan.Threads/len(devices))
	}
	return devices, nil
}

func (m *machine) mayUseGPU() bool {
	return m.config.Model == nil && m.config.Engine != "native" && m.config.Device != "cpu"
}

// candidateGPUs returns the GPUs that the flags allow and that seem fit for training.
func (m *machine) candidateGPUs() []profile.GPU {
	if !m.mayUseGPU() {
		return nil
	}
	if !m.config.wantsGPU() {
		return m.plan.TrainGPUs
	}
	// The flag overrides the floor on free memory, and PyTorch may see a GPU that swarm does not.
	kind := m.config.Device
	for _, gpus := range [][]profile.GPU{m.plan.TrainGPUs, m.hardware.GPUs} {
		gpus = slices.DeleteFunc(slices.Clone(gpus), func(g profile.GPU) bool { return g.Device != kind })
		if len(gpus) > 0 {
			return gpus
		}
	}
	return []profile.GPU{{Name: kind, Device: kind}}
}

// tighter returns the lower of two caps, of which 0 is none.
func tighter(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
