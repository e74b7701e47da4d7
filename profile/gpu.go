package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A GPU is one that PyTorch could compute on. Drivers may withhold any figure,
// which is then zero.
type GPU struct {
	UUID   string `json:"uuid"` // empty for some built-in GPUs
	Name   string `json:"name"`
	Device string `json:"device"` // PyTorch's name for its kind: "cuda" or "mps"

	// A Shared GPU works in the machine's RAM. So that this is counted once,
	// its MemoryBytes is zero; its FreeBytes is the machine's.
	Shared      bool  `json:"shared"`
	MemoryBytes int64 `json:"memory_bytes"`
	FreeBytes   int64 `json:"free_bytes"`

	Load    float64 `json:"load"` // 0 to 1
	Celsius float64 `json:"celsius"`
	Busy    bool    `json:"busy"` // a compute process is resident
}

const (
	maxGPUs = 64

	detectPatience = 5 * time.Second // a sleeping driver takes seconds to wake
	pollPatience   = time.Second
)

// errNoDriver is the ordinary outcome on a machine without NVIDIA's software.
var errNoDriver = errors.New("no NVIDIA driver")

// driverTurn admits one question at a time, so that a hung driver, which not
// even a signal can interrupt, holds one goroutine and not one per heartbeat.
var driverTurn = make(chan struct{}, 1)

// askDriver lists NVIDIA's GPUs, and if tenants is set, which are busy. With
// an error it may still list those that work.
func askDriver(ctx context.Context, patience time.Duration, tenants bool) ([]GPU, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	errSlow := errors.New("it did not answer in time")
	select {
	case driverTurn <- struct{}{}:
	case <-ctx.Done():
		return nil, errSlow
	}
	var gpus []GPU
	done := make(chan error, 1)
	go func() {
		defer func() { <-driverTurn }()
		var err error
		gpus, err = askNVML(tenants)
		if errors.Is(err, errNoDriver) {
			gpus, err = askSMI(ctx, tenants)
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil && ctx.Err() != nil {
			err = errSlow
		}
		return gpus, err
	case <-ctx.Done():
		// Let a tool that can be killed die before this process might exit.
		select {
		case err := <-done:
			if err == nil {
				return gpus, nil
			}
		case <-time.After(2 * smiWaitDelay):
		}
		return nil, errSlow
	}
}

// pollGPU returns the present figures of one GPU.
func pollGPU(ctx context.Context, uuid string) (GPU, error) {
	gpus, err := askDriver(ctx, pollPatience, false)
	if i := slices.IndexFunc(gpus, func(g GPU) bool { return g.UUID == uuid }); i >= 0 {
		return gpus[i], nil
	}
	return GPU{}, cmp.Or(err, errors.New("it no longer lists the GPU"))
}

func gpuProblem(err error) string {
	return fmt.Sprintf("asking NVIDIA's driver failed: %v; check that nvidia-smi works", err)
}

// addNVIDIA adds the GPUs that the driver knows to a built-in one found already.
func (h *Hardware) addNVIDIA(ctx context.Context) {
	gpus, err := askDriver(ctx, detectPatience, true)
	if err != nil && !errors.Is(err, errNoDriver) {
		h.GPUProblem = gpuProblem(err)
	}
	tegra := len(h.GPUs) == 1 && h.GPUs[0].Device == "cuda"
	for _, g := range gpus {
		// Memory is also withheld for want of permission, so the name must agree.
		unified := containsAny(g.Name, "nvgpu", "Tegra", "Xavier", "Orin", "Thor", "GB10")
		if unified || tegra && g.MemoryBytes == 0 {
			g.Shared, g.MemoryBytes, g.FreeBytes = true, 0, h.FreeBytes
			if tegra {
				g.Load, g.Celsius = cmp.Or(g.Load, h.GPUs[0].Load), cmp.Or(g.Celsius, h.GPUs[0].Celsius)
				h.GPUs[0] = g
				continue
			}
		}
		h.GPUs = append(h.GPUs, g)
	}
	if list, ok := os.LookupEnv("CUDA_VISIBLE_DEVICES"); ok && h.OS != "darwin" {
		h.GPUs = visible(h.GPUs, list)
	}
}

// visible applies CUDA_VISIBLE_DEVICES: numbers, in nvidia-smi's order, or the
// starts of UUIDs. As in CUDA, the list ends at an entry that names nothing.
func visible(gpus []GPU, list string) []GPU {
	var shown []GPU
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		i, err := strconv.Atoi(entry)
		if err != nil {
			i = slices.IndexFunc(gpus, func(g GPU) bool { return entry != "" && strings.HasPrefix(g.UUID, entry) })
		}
		if i < 0 || i >= len(gpus) || slices.Contains(shown, gpus[i]) {
			break
		}
		shown = append(shown, gpus[i])
	}
	return shown
}
