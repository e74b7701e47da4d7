package plan

import (
	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/profile"
)

// A class is what a profile's machines are assumed to be. docs/planning.md has this table.
type class struct {
	gflops    float64 // sustained in training, on all of its threads
	threads   int
	memoryGiB int64
}

var classes = map[profile.Profile]class{
	profile.RPi3:         {4, 4, 1},
	profile.RPi4With2G:   {10, 4, 2},
	profile.RPi4With4G:   {10, 4, 4},
	profile.RPi4With8G:   {10, 4, 8},
	profile.LaptopLight:  {60, 2, 8},
	profile.LaptopMid:    {100, 2, 16},
	profile.DesktopMid:   {300, 6, 16},
	profile.DesktopHeavy: {500, 10, 32},
	profile.Server:       {1000, 32, 64},
	profile.Unknown:      {30, 1, 4},
}

// coordinatorProfile is that of a coordinator which is not this machine.
const coordinatorProfile = profile.LaptopMid

// freePercent is how much of an assumed machine's memory is free.
const freePercent = 80

// plan returns how much of its memory a worker would use on such a machine.
func (c class) plan() profile.Plan {
	total := c.memoryGiB << 30
	return profile.SafeUse(profile.Hardware{MemoryBytes: total, FreeBytes: total / 100 * freePercent})
}

// costs returns those of a machine that takes so many seconds over a sample.
func (w workload) costs(sample float64) simulate.Costs {
	const forwardShare, optimizerPasses = 1.0 / 3, 2
	value := w.valueSeconds(sample)
	pass := value * float64(w.Values)
	c := simulate.Costs{Sample: sample, Gradient: pass, HeldOut: forwardShare * sample, Optimizer: optimizerPasses * pass, Value: value}
	if llama := w.spec.Llama; llama != nil && llama.LoRA != nil { // Frozen weights make the backward pass half as long.
		c.HeldOut = sample / 2
	}
	if w.spec.Convnet != nil { // Its backward pass skips most of the products.
		c.HeldOut = sample / 2
	}
	if w.sampleOps > 0 {
		c.Optimizer += sample * w.optimizerOps / w.sampleOps
	}
	return c
}

// valueSeconds returns how long such a machine takes to copy or add one weight. A Xeon's core
// takes a nanosecond, or the time of 70 operations. More cores do not make it quicker.
func (w workload) valueSeconds(sample float64) float64 {
	const quickest, ops = 1e-9, 70
	if w.sampleOps == 0 {
		return quickest
	}
	return max(quickest, ops*sample/w.sampleOps)
}

// costsAt returns those of a machine that sustains so many GFLOP/s.
func (w workload) costsAt(gflops float64) simulate.Costs {
	return w.costs(w.sampleOps / (gflops * 1e9))
}
