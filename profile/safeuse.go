package profile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
)

const (
	reservedCores   = 2             // for the person at the machine
	trainingFloor   = 2_000_000_000 // free bytes that a GPU needs to train
	secondRoleFloor = 1_500_000_000 // and to evaluate or generate
	budgetPercent   = 70            // of free memory
)

const driverFailed = "NVIDIA's driver failed, so no GPU is known"

// A Plan says how much of a machine to use, and why.
type Plan struct {
	Profile       Profile
	ProfileReason string

	Threads       int
	ThreadsReason string

	// MemoryBudget is the most to allocate, and MappedBudget the most to
	// allocate and map from disk together. Both are zero, for no cap, when
	// memory is unknown.
	MemoryBudget, MappedBudget int64
	MemoryReason               string

	// MemoryLimit is a clause that names what binds the budget, with its size,
	// such as "the container's memory limit is 24 MiB, of which 19 MiB is left".
	// MemoryRemedy is a clause that says how to get more. Both are empty when
	// memory is unknown.
	MemoryLimit, MemoryRemedy string

	// TrainGPUs are fit for training, the best first. None means the CPU.
	TrainGPUs    []GPU
	DeviceReason string

	// SecondGPU is for a second role, such as evaluation or generation. Nil
	// means the CPU.
	SecondGPU    *GPU
	SecondReason string

	Warnings []string
}

// SafeUse returns the settings that leave a machine usable by its owner.
func SafeUse(h Hardware) Plan {
	var p Plan
	p.Profile, p.ProfileReason = classify(h)
	p.Threads, p.ThreadsReason = threads(h, p.Profile)
	p.budgetMemory(h)
	p.TrainGPUs, p.DeviceReason = trainingGPUs(h.GPUs)
	p.SecondGPU, p.SecondReason = secondGPU(h.GPUs)
	if h.Throttling != "" {
		p.Warnings = append(p.Warnings, "the chip is being slowed down: "+h.Throttling)
	}
	if h.GPUProblem != "" {
		p.Warnings = append(p.Warnings, h.GPUProblem)
		if len(h.GPUs) == 0 {
			p.DeviceReason, p.SecondReason = driverFailed, driverFailed
		}
	}
	for _, g := range h.GPUs {
		if !g.Shared && g.MemoryBytes == 0 && g.FreeBytes == 0 {
			p.Warnings = append(p.Warnings, fmt.Sprintf("the driver does not tell the memory of %s, so it is not chosen; --device %s uses it anyway", g.Name, g.Device))
		}
	}
	return p
}

// Fits reports whether the plan has room for so many bytes of allocations
// beside so many of weights mapped from disk.
func (p Plan) Fits(allocated, mapped int64) bool {
	return p.MemoryBudget == 0 || allocated <= p.MemoryBudget && mapped <= p.MappedBudget-allocated
}

// Budget returns the most to allocate on the GPU. For a Shared one these are
// the same bytes as the plan's MemoryBudget, not more.
func (g GPU) Budget() int64 { return budget(g.FreeBytes) }

func budget(free int64) int64 { return free/100*budgetPercent + free%100*budgetPercent/100 }

func threads(h Hardware, p Profile) (int, string) {
	switch {
	case h.Cores <= 0:
		return 1, "the number of cores could not be read"
	case h.Limits.CPUQuota > 0:
		return h.Cores, fmt.Sprintf("all of a CPU quota of %.4g", h.Limits.CPUQuota)
	case h.Limits.PinnedCores > 0:
		return h.Cores, "every core that this process is pinned to"
	case p <= RPi4With8G:
		return h.Cores, "every core, as on any board"
	case p == Server:
		return h.Cores, "every core, as on any server"
	case h.Cores <= reservedCores:
		return 1, fmt.Sprintf("the least there can be; up to %d cores are left for the person at the machine", reservedCores)
	}
	return h.Cores - reservedCores, fmt.Sprintf("%d of %d cores are left for the person at the machine", reservedCores, h.Cores)
}

// withRoom returns the GPUs with at least floor bytes free: idle ones first,
// and then the roomiest.
func withRoom(gpus []GPU, floor int64) []GPU {
	var idle, busy []GPU
	for _, g := range slices.SortedStableFunc(slices.Values(gpus), func(a, b GPU) int { return cmp.Compare(b.FreeBytes, a.FreeBytes) }) {
		switch {
		case g.FreeBytes < floor:
		case g.Busy:
			busy = append(busy, g)
		default:
			idle = append(idle, g)
		}
	}
	return append(idle, busy...)
}

func trainingGPUs(gpus []GPU) ([]GPU, string) {
	fit := withRoom(gpus, trainingFloor)
	switch {
	case len(gpus) == 0:
		return nil, "no GPU was found"
	case len(fit) == 0:
		return nil, fmt.Sprintf("no GPU has the %s free that training needs", humanize.Bytes(trainingFloor))
	case fit[0].Busy:
		return fit, fmt.Sprintf("another process computes on %s, but it has %s free", fit[0].Name, humanize.Bytes(uint64(fit[0].FreeBytes)))
	}
	return fit, idleReason(fit[0])
}

func secondGPU(gpus []GPU) (*GPU, string) {
	fit := withRoom(gpus, secondRoleFloor)
	switch {
	case len(gpus) == 0:
		return nil, "no GPU was found"
	case len(fit) == 0:
		return nil, fmt.Sprintf("no GPU has the %s free that a second role needs", humanize.Bytes(secondRoleFloor))
	case fit[0].Busy:
		return nil, fmt.Sprintf("it yields to the process that computes on %s", fit[0].Name)
	case len(fit) > 1 && !fit[1].Busy && fit[0].FreeBytes >= trainingFloor:
		fit = fit[1:] // leave the best to training
	}
	return &fit[0], idleReason(fit[0])
}

func idleReason(g GPU) string {
	return fmt.Sprintf("%s is idle, with %s free", g.Name, humanize.Bytes(uint64(g.FreeBytes)))
}
