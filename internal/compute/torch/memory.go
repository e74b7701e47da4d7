package torch

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
)

const regionAlignment = 4096

// A memoryPlan divides the shared memory into aligned regions:
//
//	cancel flag | weights | gradient | buffers | frozen tensors, unless a file has them
//
// Places are in bytes.
type memoryPlan struct {
	Name       string `json:"name"` // of the mapping, on Windows
	Size       int    `json:"size"`
	Offsets    []int  `json:"offsets"` // of each tensor, here or in the file
	Gradient   int    `json:"gradient"`
	Trained    int    `json:"trained"` // values in the gradient
	FrozenPath string `json:"frozen_path"`
	Reserved   int64  `json:"reserved"` // of the budget, for the caller
	Advice     string `json:"advice"`   // see Options.BudgetAdvice

	weights, gradient, buffers, frozen engine.Span
}

func planMemory(layout engine.Layout, frozenPath string) (*memoryPlan, error) {
	p := &memoryPlan{Trained: layout.Len(engine.Trained)}
	frozen := layout.Len(engine.Frozen)
	if frozenPath != "" && frozen > 0 {
		info, err := os.Stat(frozenPath)
		if err != nil {
			return nil, fmt.Errorf("reading the frozen weights: %w", err)
		}
		if info.Size() != int64(frozen) {
			return nil, fmt.Errorf("%s holds %d bytes, and the model's frozen weights take %d", frozenPath, info.Size(), frozen)
		}
		p.FrozenPath, err = filepath.Abs(frozenPath)
		if err != nil {
			return nil, err
		}
		frozen = 0
	}

	end := int64(regionAlignment)
	region := func(size int64) engine.Span {
		start := end
		end = (start + size + regionAlignment - 1) &^ (regionAlignment - 1)
		return engine.Span{Start: int(start), End: int(start + size)}
	}
	p.weights, p.gradient = region(4*int64(p.Trained)), region(4*int64(p.Trained))
	p.buffers, p.frozen = region(int64(layout.Len(engine.Buffer))), region(int64(frozen))
	if end > math.MaxInt {
		return nil, fmt.Errorf("the model and its gradient take %d bytes, more than a 32-bit process can map", end)
	}
	p.Size, p.Gradient = int(end), p.gradient.Start

	for i, span := range layout.Spans() {
		offset := span.Start
		switch role := layout[i].Role; {
		case role == engine.Trained:
			offset = p.weights.Start + 4*span.Start
		case role == engine.Buffer:
			offset += p.buffers.Start
		case p.FrozenPath == "":
			offset += p.frozen.Start
		}
		p.Offsets = append(p.Offsets, offset)
	}
	return p, nil
}

// views returns the parts of memory that was mapped to this plan.
func (p *memoryPlan) views(shared []byte) (cancelled *atomic.Bool, state engine.State) {
	part := func(s engine.Span) []byte {
		if s.Start == s.End {
			return nil
		}
		return shared[s.Start:s.End:s.End]
	}
	return (*atomic.Bool)(unsafe.Pointer(&shared[0])), engine.State{
		Weights:  raw.Slice[float32](part(p.weights)),
		Gradient: raw.Slice[float32](part(p.gradient)),
		Buffers:  part(p.buffers),
		Frozen:   part(p.frozen),
	}
}
