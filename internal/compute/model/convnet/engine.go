package convnet

import (
	"context"
	"fmt"
	"math"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// passSamples fills whole tiles of the matrix product, and keeps a pass's activations in the near caches.
const passSamples = 12

// Options say how an engine may use the machine.
type Options struct {
	Threads int
	Batch   int // the most samples to hold activations for
	Trace   *optrace.Trace
}

// An Engine trains and evaluates a convnet. It implements [engine.Engine].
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
		return nil, fmt.Errorf("the convnet needs %d bytes, more than this machine can address", need)
	}
	arena := nn.NewArena(need)
	params, err := nn.NewParams(arena, cfg.Layout(), nil)
	if err != nil {
		return nil, err
	}
	plan, n := cfg.plan(o.Batch, o.Threads), newNetwork(arena, cfg, params)
	for range plan.Lanes {
		n.lanes = append(n.lanes, cfg.newWorkspace(arena, plan.PassSamples))
	}
	return &Engine{nn.NewRunner(arena, n, params, plan, o.Trace), n}, nil
}

// Run implements [engine.Engine].
func (e *Engine) Run(ctx context.Context, task engine.Task) (engine.Result, error) {
	e.network.seed = task.Seed
	return e.Runner.Run(ctx, task)
}

// Logits returns Classes scores for each sample in turn, under the weights as they are
// now. Labels are ignored. It panics if a sample is not a picture of the model's size.
func (e *Engine) Logits(batch engine.Batch) []float32 {
	numbered := make(engine.Batch, len(batch))
	for i, s := range batch {
		numbered[i] = engine.Sample{Number: int64(i), Features: s.Features, Bytes: s.Bytes}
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
	p := nn.NewPlan(c.Layout(), threads, threads, batch, 1, passSamples)
	p.Pack, p.Unshared = true, true
	return p
}

// Memory returns the bytes that an engine with these options holds.
func (c Config) Memory(batch, threads int) int64 {
	layout, plan, arena := c.Layout(), c.plan(batch, threads), nn.Arena{Dry: true}
	c.newWorkspace(&arena, plan.PassSamples)
	bytes := plan.Bytes(layout) + int64(plan.Lanes)*arena.Bytes
	for i := range c.Filters {
		bytes += 4 * int64(layout[2*i].Len()) // This is the packed form.
	}
	return bytes
}
