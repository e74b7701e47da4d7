package mlp

import (
	"context"
	"fmt"
	"math"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

const (
	// passRows keeps a pass's activations in the second-level cache.
	passRows = 128

	// A pass whose activations fit in smallPass floats ignores the batch size. That
	// limit is there to save memory, and fetching the weights for a few rows is slow.
	smallPass = 1 << 18
)

// Options say how an engine may use the machine.
type Options struct {
	Threads int
	Batch   int  // the most samples to hold activations for, unless more fit in smallPass
	Rounded bool // Training rounds the factors of its products to 16 bits.
	Trace   *optrace.Trace
}

// An Engine trains and evaluates a classifier. It implements [engine.Engine].
type Engine struct {
	*nn.Runner
	network *network
}

// New returns an engine whose weights are all zero.
func New(cfg Config, o Options) (*Engine, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	need := cfg.Memory(o.Batch, o.Threads)
	if need > math.MaxInt {
		return nil, fmt.Errorf("the classifier needs %d bytes, more than this machine can address", need)
	}
	arena := nn.NewArena(need)
	params, err := nn.NewParams(arena, cfg.Layout(), nil)
	if err != nil {
		return nil, err
	}
	plan := cfg.plan(o.Batch, o.Threads)
	plan.Rounded = o.Rounded
	n := newNetwork(cfg, params)
	for range plan.Lanes {
		n.lanes = append(n.lanes, cfg.newWorkspace(arena, plan.PassRows))
	}
	return &Engine{nn.NewRunner(arena, n, params, plan, o.Trace), n}, nil
}

// Logits returns Classes scores for each sample in turn, or a regression's estimate in the label's
// unit, under the weights as they are now. Labels are ignored. It panics if a sample does not have Inputs
// features.
func (e *Engine) Logits(batch engine.Batch) []float32 {
	numbered := make(engine.Batch, len(batch))
	for i, s := range batch {
		numbered[i] = engine.Sample{Number: int64(i), Features: s.Features}
	}
	logits := make([]float32, len(batch)*e.network.Classes)
	e.network.logits = logits
	defer func() { e.network.logits = nil }()
	if _, err := e.Run(context.Background(), engine.Task{Kind: engine.Evaluate, Batches: []engine.Batch{numbered}}); err != nil {
		panic(err)
	}
	return logits
}

func (c Config) plan(batch, threads int) nn.Plan {
	p, row := nn.NewPlan(c.Layout(), threads, threads, batch, 1, passRows), nn.Arena{Dry: true}
	c.newWorkspace(&row, 1)
	rows := max(p.PassRows, min(passRows, int(4*smallPass/row.Bytes)))
	p.PassSamples, p.PassRows = rows, rows
	return p
}

// Memory returns the bytes that an engine with these options holds.
func (c Config) Memory(batch, threads int) int64 {
	plan, arena := c.plan(batch, threads), nn.Arena{Dry: true}
	c.newWorkspace(&arena, plan.PassRows)
	return plan.Bytes(c.Layout()) + int64(plan.Lanes)*arena.Bytes
}
