// Package doctor tells a person what a machine is, how swarm would use it, and
// what it is good for.
package doctor

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

// Together these keep the answer under a second.
const (
	gpuWait     = 400 * time.Millisecond
	measureTime = 90 * time.Millisecond
)

// Options say what to examine.
type Options struct {
	Root    string          // a folder with another machine's proc and sys; "" is this machine
	GPUWait time.Duration   // for NVIDIA's driver; zero picks a wait
	Speed   float64         // wanted of generation, in tokens a second
	Model   *modelspec.Spec // to fit, if any

	Coordinator, Token string // to test, if any; no token means a plain link
}

// A Report is the doctor's answer. Scripts rely on its JSON names.
type Report struct {
	profile.Hardware
	HardwareID string `json:"hardware_id"`
	Kernels    string `json:"kernels,omitempty"` // this build's vector routines

	// CPU's GFLOPS is zero unless it was measured.
	CPU      roofline.Peaks   `json:"cpu_peaks"`
	GPUPeaks []roofline.Peaks `json:"gpu_peaks"` // one for each of GPUs

	Profile           string  `json:"profile"`
	BatchSize         int     `json:"batch_size"`
	AccumulationSteps int     `json:"accumulation_steps"`
	Threads           int     `json:"threads"`
	Device            string  `json:"device"`
	SecondDevice      string  `json:"second_device"`
	MemoryBudget      int64   `json:"memory_budget_bytes"` // zero: no cap
	Reasons           Reasons `json:"reasons"`

	// Nil where memory is unknown or nothing fits.
	LargestTrained   *Shape `json:"largest_trained"`
	LargestFineTuned *Shape `json:"largest_fine_tuned"`
	LargestOnGPU     *Shape `json:"largest_trained_on_gpu,omitempty"`

	Generation Generation `json:"generation"`
	Model      *Fit       `json:"model,omitempty"`
	Link       *Link      `json:"coordinator,omitempty"`
	Warnings   []string   `json:"warnings"`
}

// Reasons explain a Report's settings.
type Reasons struct {
	Profile      string `json:"profile"`
	Threads      string `json:"threads"`
	Device       string `json:"device"`
	SecondDevice string `json:"second_device"`
	MemoryBudget string `json:"memory_budget"`
}

// Examine never fails: what it cannot learn is unknown, and a coordinator that
// it cannot reach is the Link's Problem.
func Examine(ctx context.Context, o Options) *Report {
	h := detect(ctx, o)
	var cpu roofline.Peaks
	cpu.GBPS, cpu.Source = roofline.ChipBandwidth(h.Name)
	if o.Root == "" {
		plan := profile.SafeUse(h)
		measured := roofline.Measure(plan.Threads, plan.MemoryBudget, measureTime)
		cpu.GFLOPS = measured.GFLOPS
		if cpu.Source == roofline.Guess {
			cpu = measured
		}
	}
	r := advise(h, cpu, o)
	if o.Root == "" {
		r.Kernels = kernel.Name()
	}
	if o.Coordinator != "" {
		r.Link = testLink(ctx, o)
	}
	return r
}

func detect(ctx context.Context, o Options) profile.Hardware {
	// A driver that is known to be there is worth more than a quick answer.
	if _, err := os.Stat("/dev/nvidiactl"); err != nil || o.GPUWait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cmp.Or(o.GPUWait, gpuWait))
		defer cancel()
	}
	if o.Root != "" {
		return profile.DetectRoot(ctx, o.Root)
	}
	return profile.Detect(ctx)
}

// advise is all that follows from the hardware.
func advise(h profile.Hardware, cpu roofline.Peaks, o Options) *Report {
	plan := profile.SafeUse(h)
	r := &Report{
		Hardware: h, HardwareID: h.ID(), CPU: cpu, GPUPeaks: []roofline.Peaks{},
		Profile: plan.Profile.String(), BatchSize: plan.Profile.Batch(), AccumulationSteps: plan.Profile.Accumulation(),
		Threads: plan.Threads, Device: "cpu", SecondDevice: "cpu", MemoryBudget: plan.MemoryBudget,
		Reasons:    Reasons{plan.ProfileReason, plan.ThreadsReason, plan.DeviceReason, plan.SecondReason, plan.MemoryReason},
		Generation: generation(cpu.GBPS, o.Speed, plan),
		Warnings:   append([]string{}, plan.Warnings...),
	}
	// Scripts get words and lists, never "" or null.
	r.Name, r.Chip, r.Arch = cmp.Or(h.Name, unknown), cmp.Or(h.Chip, unknown), cmp.Or(h.Arch, unknown)
	r.GPUs, r.Vector = append([]profile.GPU{}, h.GPUs...), append([]string{}, h.Vector...)
	for _, g := range h.GPUs {
		r.GPUPeaks = append(r.GPUPeaks, roofline.GPUPeaks(g.Name))
	}
	if plan.SecondGPU != nil {
		r.SecondDevice = plan.SecondGPU.Device
	}
	if len(plan.TrainGPUs) > 0 {
		r.Device = plan.TrainGPUs[0].Device
		r.LargestOnGPU = largest(trained, func(s modelspec.Spec) need { return onGPU(s, plan) })
	}
	if plan.MemoryBudget > 0 {
		fits := func(s modelspec.Spec) need {
			worker := onCPU(s, 1, plan)
			return need{bytes: worker.Bytes + worker.Frozen, fits: worker.OK(), quantized: worker.Quantized}
		}
		r.LargestTrained, r.LargestFineTuned = largest(trained, fits), largest(fineTuned, fits)
	}
	if o.Model != nil {
		r.Model = fit(*o.Model, plan, cpu)
	}
	return r
}
