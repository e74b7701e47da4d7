package doctor

import (
	"sort"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

// "The largest model" is sought in one family of Llamas, which deepen as they
// widen about as published ones do.
const (
	familyHeadSize = 64
	familyMaxHeads = 256
	familyContext  = 256

	fineTuneVocab = 32000
	fineTuneRank  = 8
)

// A Shape is a member of that family, and the memory that it takes at batch 1.
type Shape struct {
	Parameters  int64 `json:"parameters"`
	Layers      int   `json:"layers"`
	Width       int   `json:"width"`
	Heads       int   `json:"heads"`
	Context     int   `json:"context"`
	MemoryBytes int64 `json:"memory_bytes"` // mapped weights included

	Quantized bool `json:"quantized,omitempty"` // Its frozen weights fit only in 8 bits.
}

// trained returns the member with so many heads, with byte tokens.
func trained(heads int) (modelspec.Spec, error) { return job.Shape(member(heads)) }

// fineTuned returns it as a published model with LoRA adapters.
func fineTuned(heads int) (modelspec.Spec, error) {
	o := member(heads)
	o.LoRARank = fineTuneRank
	s, err := job.Shape(o)
	if err != nil {
		return s, err
	}
	s.Llama.Vocab, s.Format.Vocab = fineTuneVocab, fineTuneVocab
	return s, s.Validate()
}

func member(heads int) job.Options {
	return job.Options{Model: "llama-medium", Width: heads * familyHeadSize, Heads: heads, Layers: min(2*heads, 8+heads*2/5), Context: familyContext}
}

// A need is the memory that a model takes at batch 1.
type need struct {
	bytes           int64
	fits, quantized bool
}

// largest returns the biggest member of the family that fits, or nil.
func largest(family func(heads int) (modelspec.Spec, error), fits func(modelspec.Spec) need) *Shape {
	var best *Shape
	sort.Search(familyMaxHeads, func(i int) (tooBig bool) {
		s, err := family(i + 1)
		if err != nil { // past what this build can address
			return true
		}
		n := fits(s)
		if c := s.Llama; n.fits { // the search only moves up from a fit
			best = &Shape{parameters(s.Layout()), c.Layers, c.Width, c.Heads, c.Context, n.bytes, n.quantized}
		}
		return !n.fits
	})
	return best
}

// onCPU returns how a native worker would do the job, at a batch up to the given one.
// It gives up speed to stay within a budget, and holds frozen weights in 8 bits if it must.
func onCPU(s modelspec.Spec, batch int, plan profile.Plan) modelspec.Fit {
	o, room := modelspec.EngineOptions{Threads: plan.Threads, Batch: batch, MayRound: true}, modelspec.Room{Allocated: plan.MemoryBudget, WithMapped: plan.MappedBudget}
	o.Quantized = s.FitsOnlyQuantized(o, room)
	return s.Fit(o, room, 0)
}

// onGPU roughly returns what PyTorch takes on the plan's GPU at batch 1, and
// whether that fits, with the worker's own weights and gradient in RAM.
func onGPU(s modelspec.Spec, plan profile.Plan) need {
	const torchBytes = 600 << 20 // its code and CUDA's context, on each side
	gpu := plan.TrainGPUs[0]
	host := torchBytes + 8*int64(s.Layout().Len(engine.Trained))
	bytes := host + s.FrozenBytes(false)
	if s.Llama != nil {
		bytes += savedActivations(s.Llama)
	}
	if gpu.Shared {
		return need{bytes: bytes, fits: plan.Fits(host+bytes, 0)}
	}
	return need{bytes: bytes, fits: plan.Fits(host, 0) && bytes <= gpu.Budget()}
}

// savedActivations counts the float32 values that autograd keeps for a sample.
func savedActivations(c *llama.Config) int64 {
	return 4 * int64(c.Context) * (int64(c.Layers)*int64(12*c.Width+4*c.FeedForward) + 3*int64(c.Vocab))
}

func parameters(layout engine.Layout) int64 {
	var n int64
	for _, t := range layout {
		n += int64(t.Len())
	}
	return n
}
