package profile

import "context"

// Load is how hard a machine is working now. A zero field is unknown.
type Load struct {
	ProcessBytes int64   // resident in this process
	FreeBytes    int64   // that this process may still allocate, under all its [Limits]
	Celsius      float64 // of the hotter of the chip and the GPU
	Throttled    bool
	GPULoad      float64 // 0 to 1
	GPUProblem   string  // why the driver gave no figures for the GPU
}

// ReadLoad is cheap enough for a heartbeat. It asks the driver about the GPU
// with the given UUID, for a second at most, unless that is empty.
func ReadLoad(ctx context.Context, gpuUUID string) Load {
	load := systemLoad(ctx)
	if h := DetectMemory(); h.memoryKnown() {
		r, _ := h.room()
		load.FreeBytes = max(r.bytes, 1) // a full machine must not read as unknown
	}
	if gpuUUID == "" {
		return load
	}
	gpu, err := pollGPU(ctx, gpuUUID)
	if err != nil && ctx.Err() == nil {
		load.GPUProblem = gpuProblem(err)
	}
	load.GPULoad = max(load.GPULoad, gpu.Load)
	load.Celsius = max(load.Celsius, gpu.Celsius)
	return load
}
