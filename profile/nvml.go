//go:build linux && cgo

package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// driver is NVIDIA's library, once it has started. It stays open, since
// starting takes far longer than a question. driverTurn guards it.
var driver nvml.Interface

// askNVML asks the driver's own library. Calling a function that the library
// lacks ends the process, so each is looked up first. If some GPUs fail, it returns
// the others with an error.
func askNVML(tenants bool) ([]GPU, error) {
	if driver == nil {
		lib := nvml.New()
		switch code := lib.Init(); code {
		case nvml.SUCCESS:
			driver = lib
		case nvml.ERROR_LIBRARY_NOT_FOUND:
			return nil, errNoDriver
		case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
			return nil, errors.New("its library and kernel module differ in version, which a reboot usually cures")
		default:
			return nil, fmt.Errorf("starting NVML failed: %s", describeCode(code))
		}
	}
	if !offers("nvmlDeviceGetCount", "_v2") || !offers("nvmlDeviceGetHandleByIndex", "_v2") {
		return nil, errNoDriver
	}
	n, code := driver.DeviceGetCount()
	if code != nvml.SUCCESS {
		return nil, fmt.Errorf("counting GPUs failed: %s", describeCode(code))
	}
	var gpus []GPU
	var fault error
	for i := range min(n, maxGPUs) {
		switch device, code := driver.DeviceGetHandleByIndex(i); code {
		case nvml.SUCCESS:
			gpus = append(gpus, describeDevice(device, tenants))
		case nvml.ERROR_NO_PERMISSION: // it is another container's
		default:
			fault = cmp.Or(fault, fmt.Errorf("GPU %d: %s", i, describeCode(code)))
		}
	}
	return gpus, fault
}

// describeCode puts NVML's commoner failures in words. The library's own function
// for that is one more that a broken library may lack.
func describeCode(code nvml.Return) string {
	words := map[nvml.Return]string{
		nvml.ERROR_NO_PERMISSION:      "this user may not use it",
		nvml.ERROR_INSUFFICIENT_POWER: "a power cable is not attached",
		nvml.ERROR_DRIVER_NOT_LOADED:  "the kernel module is not loaded",
		nvml.ERROR_GPU_IS_LOST:        "it has fallen off the bus",
		nvml.ERROR_RESET_REQUIRED:     "it needs a reset",
		nvml.ERROR_OPERATING_SYSTEM:   "the system blocks access to it",
	}[code]
	return fmt.Sprintf("%s (NVML code %d)", cmp.Or(words, "an error"), int(code))
}

func describeDevice(d nvml.Device, tenants bool) GPU {
	memory := ask("nvmlDeviceGetMemoryInfo", d.GetMemoryInfo)
	g := GPU{
		UUID:        cleanName(ask("nvmlDeviceGetUUID", d.GetUUID)),
		Name:        cmp.Or(cleanName(ask("nvmlDeviceGetName", d.GetName)), "NVIDIA GPU"),
		Device:      "cuda",
		MemoryBytes: int64(min(memory.Total, maxMemoryBytes)),
		FreeBytes:   int64(min(memory.Free, maxMemoryBytes)),
		Load:        min(float64(ask("nvmlDeviceGetUtilizationRates", d.GetUtilizationRates).Gpu)/100, 1),
		Celsius: float64(ask("nvmlDeviceGetTemperature", func() (uint32, nvml.Return) {
			return d.GetTemperature(nvml.TEMPERATURE_GPU)
		})),
	}
	if tenants {
		// This process never computes on a GPU itself, so any that does is
		// another. A Jetson lists processes numbered 0.
		processes := ask("nvmlDeviceGetComputeRunningProcesses", d.GetComputeRunningProcesses, "_v2", "_v3")
		g.Busy = slices.ContainsFunc(processes, func(p nvml.ProcessInfo) bool { return p.Pid != 0 })
	}
	return g
}

// ask returns get's answer, or zero if the driver lacks or refuses it.
func ask[T any](symbol string, get func() (T, nvml.Return), versions ...string) T {
	if offers(symbol, versions...) {
		if answer, code := get(); code == nvml.SUCCESS {
			return answer
		}
	}
	var zero T
	return zero
}

// offers reports whether the library has a function, or a later version of it
// that the binding would call in its place.
func offers(symbol string, versions ...string) bool {
	return slices.ContainsFunc(append(versions, ""), func(version string) bool {
		return driver.Extensions().LookupSymbol(symbol+version) == nil
	})
}
