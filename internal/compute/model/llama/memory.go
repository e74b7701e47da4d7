package llama

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

const (
	// passRows is the tokens in a pass, unless one sample has more. Fewer would
	// fetch the weights too often; more would push activations out of the cache.
	passRows = 256

	// The loss works on pieceRows rows at once, or more if their logits fit in
	// pieceFloats, or as few as minPieceRows when memory is short.
	pieceRows    = 128
	pieceFloats  = 1 << 20
	minPieceRows = 16
)

// A plan fixes how much memory an engine takes.
type plan struct {
	nn.Plan
	piece      int  // rows of logits
	recomputed int  // layers whose forward pass is repeated in the backward pass
	stashes    bool // Activations wait for the backward pass as integers.
}

// Memory returns the bytes that an engine with these options holds, less its frozen
// weights. A budget of 1 gives the least that it can work in.
func (c Config) Memory(o Options) int64 {
	layout := c.Layout()
	return c.bytes(layout, c.plan(layout, o))
}

// plan returns the fastest plan that fits the budget, or else the smallest.
// It gives up first what costs the least speed.
func (c Config) plan(layout engine.Layout, o Options) plan {
	resized := func(lanes, rows int) plan {
		p := plan{Plan: nn.NewPlan(layout, o.Threads, lanes, o.Batch, c.Context, rows)}
		p.Rounded, p.stashes = o.Rounded, o.Compact && !p.Pack
		p.piece = min(p.PassRows, max(pieceRows, pieceFloats/c.logitsAtOnce()))
		return p
	}
	p, frozen := resized(o.Threads, passRows), int64(layout.Len(engine.Frozen))
	if o.Quantized {
		frozen = nn.QuantizedLen(layout)
	}
	tooLarge := func() bool { return o.MemoryBudget > 0 && frozen+c.bytes(layout, p) > o.MemoryBudget }

	for tooLarge() && p.Lanes > 1 {
		p = resized(p.Lanes/2, passRows)
	}
	if tooLarge() {
		p = resized(1, passRows/2)
	}
	if tooLarge() {
		p.Pack, p.stashes = false, o.Compact
	}
	for step := (c.Layers + 15) / 16; tooLarge() && p.recomputed < c.Layers-1; {
		p.recomputed = min(p.recomputed+step, c.Layers-1)
	}
	for tooLarge() && p.piece > minPieceRows {
		p.piece = max(p.piece/2, minPieceRows)
	}
	return p
}

// logitsAtOnce returns how many of a row's logits the loss holds.
func (c Config) logitsAtOnce() int {
	if c.scoresInChunks() {
		return chunkTokens
	}
	return c.Vocab
}

func (c Config) bytes(layout engine.Layout, p plan) int64 {
	arena := &nn.Arena{Dry: true}
	c.newLanes(arena, p)
	for _, m := range c.modules() {
		for layer := 0; layer < c.Layers && c.adapted(m); layer++ {
			new(nn.Adapter).Allocate(arena, p.Plan, c.LoRA.Rank)
		}
	}
	return p.Bytes(layout) + arena.Bytes
}

// newLanes returns a workspace for each lane, with the tables of angles empty.
func (c Config) newLanes(arena *nn.Arena, p plan) []*workspace {
	shared := c.newShared(arena, p.Threads, c.Context, c.Context)
	lanes := make([]*workspace, p.Lanes)
	for i := range lanes {
		w := c.newWorkspace(arena, p.PassRows, p.piece, c.logitsAtOnce())
		w.shared = shared
		if c.scoresInChunks() && !arena.Dry {
			w.tallies = make([]tally, p.piece)
		}
		if !c.Inference {
			c.addBackward(arena, w, p)
		}
		lanes[i] = w
	}
	return lanes
}
