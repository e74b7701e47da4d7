package doctor

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

// typicalEfficiency is the share of peak FLOP/s that a training step reaches.
const typicalEfficiency = 0.5

// A Fit answers "does this model fit, and how fast?".
type Fit struct {
	Name              string `json:"name"`
	Parameters        int64  `json:"parameters"`
	TrainedParameters int64  `json:"trained_parameters"`

	// For a native worker: the profile's batch or the largest below it that
	// fits, and the peak memory at that batch, or at batch 1 if none does.
	Fits        bool  `json:"fits"`
	BatchSize   int   `json:"batch_size"`
	WorkerBytes int64 `json:"worker_memory_bytes"`
	MappedBytes int64 `json:"mapped_bytes"`        // frozen weights, besides
	Quantized   bool  `json:"quantized,omitempty"` // They fit only in 8 bits.

	// FitsWithLoRA is set for a Llama that does not fit, but would with adapters.
	FitsWithLoRA bool `json:"fits_with_lora,omitempty"`

	SamplesPerSecond float64 `json:"samples_per_second,omitempty"` // zero: the CPU was not measured
	GPU              *GPUFit `json:"gpu,omitempty"`
	Generation       []Speed `json:"generation,omitempty"`
}

// A GPUFit is a rough Fit for the GPU that would train.
type GPUFit struct {
	Fits             bool    `json:"fits"`
	MemoryBytes      int64   `json:"memory_bytes"` // at batch 1
	SamplesPerSecond float64 `json:"samples_per_second,omitempty"`
}

func fit(s modelspec.Spec, plan profile.Plan, cpu roofline.Peaks) *Fit {
	layout := s.Layout()
	worker := onCPU(s, plan.Profile.Batch(), plan)
	flops, _ := roofline.TrainingWork(s, 1)
	rate := func(p roofline.Peaks) float64 { return p.GFLOPS * 1e9 * typicalEfficiency / flops }
	f := &Fit{
		Name: s.Name, Parameters: parameters(layout), TrainedParameters: int64(layout.Len(engine.Trained)),
		Fits: worker.OK(), WorkerBytes: worker.Bytes, MappedBytes: worker.Frozen, Quantized: worker.Quantized,
		SamplesPerSecond: rate(cpu),
	}
	if f.Fits {
		f.BatchSize = worker.Batch
	}
	if len(plan.TrainGPUs) > 0 && s.Convnet == nil { // The convnet trains only on CPUs.
		n := onGPU(s, plan)
		f.GPU = &GPUFit{Fits: n.fits, MemoryBytes: n.bytes}
		if peaks := roofline.GPUPeaks(plan.TrainGPUs[0].Name); peaks.Source == roofline.Table {
			f.GPU.SamplesPerSecond = rate(peaks)
		}
	}
	if s.Llama == nil {
		return f
	}
	f.Generation = speeds(layout, cpu.GBPS, plan)
	if adapted, err := fineTuned(1); err == nil && !f.Fits && s.Llama.LoRA == nil {
		s.Llama = new(*s.Llama)
		s.Llama.LoRA, s.Llama.FrozenDType = adapted.Llama.LoRA, adapted.Llama.FrozenDType
		f.FitsWithLoRA = onCPU(s, 1, plan).OK()
	}
	return f
}
