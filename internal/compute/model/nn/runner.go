package nn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A Model is the arithmetic of an engine.
type Model interface {
	// Rows checks a sample and returns the rows that it takes in a pass, which
	// is zero if it adds nothing to the loss.
	Rows(s *engine.Sample) (int, error)

	// Pass adds the samples' loss to t.Totals and, if t.Train, their gradient to
	// the lane's.
	Pass(t *Thread, samples []*engine.Sample)
}

// A Runner makes an [engine.Engine] of a Model. Which lane takes which samples
// depends only on the task and the plan, so results repeat bit for bit.
type Runner struct {
	model   Model
	params  *Params
	plan    Plan
	trace   *optrace.Trace
	team    *kernel.Team
	threads []Thread
	lanes   []lane

	// The version of the state that is packed, and the kind of task that it was packed for.
	packed    uint64
	packedFor engine.Kind

	// Method values, made once because that allocates.
	packFunc, laneFunc func(*kernel.Thread)

	// The task in hand.
	ctx     context.Context
	task    engine.Task
	samples []*engine.Sample
	rows    []int // before each sample, and then in all
	active  int   // lanes
	busy    atomic.Int32
	idle    chan *Param // lanes that have ended take final gradients from here
	report  sync.Mutex  // held while calling task.Finished
}

// NewRunner returns the engine for a model whose tensors are params.
func NewRunner(arena *Arena, model Model, params *Params, plan Plan, trace *optrace.Trace) *Runner {
	r := &Runner{
		model: model, params: params, plan: plan, trace: trace,
		team:    kernel.NewTeam(plan.Threads),
		threads: make([]Thread, plan.Threads),
		lanes:   make([]lane, plan.Lanes),
		idle:    make(chan *Param),
	}
	r.packFunc, r.laneFunc = r.pack, r.runLane
	for i := range r.threads {
		r.threads[i].begun = make([]bool, len(params.list))
		if plan.Rounded {
			r.threads[i].rounder = kernel.NewRounder(arena.Floats(kernel.RounderLen))
		}
	}
	for i := range r.lanes {
		r.lanes[i].gradient = arena.Floats(len(params.Weights))
	}
	for i := range params.list {
		if p := &params.list[i]; plan.Pack && p.Vector == nil && p.Pack == nil {
			p.Transpose.Reserve(arena.Floats(kernel.PackedLen(p.Matrix.Cols, p.Matrix.Rows)))
			if !p.ForwardOnly {
				p.Matrix.Reserve(arena.Floats(kernel.PackedLen(p.Matrix.Rows, p.Matrix.Cols)))
			}
		}
	}
	return r
}

// Describe implements [engine.Engine].
func (r *Runner) Describe() engine.Description {
	how := kernel.Name()
	if r.plan.Rounded {
		how += ", 16-bit"
	}
	return engine.Description{Layout: r.params.Layout, Device: "cpu (" + how + ")"}
}

// State implements [engine.Engine].
func (r *Runner) State() engine.State {
	return engine.State{Weights: r.params.Weights, Gradient: r.lanes[0].gradient}
}

// Close implements [engine.Engine]. A Runner holds nothing but memory.
func (r *Runner) Close() error { return nil }

// Run implements [engine.Engine]. It regroups the micro-batches into passes of
// the plan's size, and checks ctx between those. A task whose Version is zero
// is taken to have new weights.
func (r *Runner) Run(ctx context.Context, task engine.Task) (engine.Result, error) {
	r.trace.Start()
	if task.Kind == engine.Train && len(r.params.Weights) == 0 {
		return engine.Result{}, errors.New("the model was opened for inference, and cannot be trained")
	}
	empty, err := r.collect(task.Batches)
	if err != nil {
		return engine.Result{}, err
	}
	r.ctx, r.task = ctx, task
	if r.plan.Pack {
		r.repack()
	}
	r.divide()
	r.team.Run(r.active, r.laneFunc)
	r.ctx, r.task = nil, engine.Task{}

	result := engine.Result{Samples: empty}
	for i := range r.threads {
		totals := &r.threads[i].Totals
		result.Samples += totals.Samples
		result.Terms += totals.Terms
		result.Loss += totals.Loss
		result.Classified += totals.Classified
		result.Correct += totals.Correct
		*totals = engine.Result{}
	}
	if result.Samples < empty+len(r.samples) {
		return result, ctx.Err()
	}
	return result, nil
}

// collect lists the samples that take rows, and counts those that do not.
func (r *Runner) collect(batches []engine.Batch) (empty int, err error) {
	r.samples, r.rows = r.samples[:0], append(r.rows[:0], 0)
	for _, batch := range batches {
		for i := range batch {
			rows, err := r.model.Rows(&batch[i])
			if err != nil {
				return 0, fmt.Errorf("sample %d: %w", batch[i].Number, err)
			}
			if rows == 0 {
				empty++
				continue
			}
			r.rows = append(r.rows, r.rows[len(r.samples)]+rows)
			r.samples = append(r.samples, &batch[i])
		}
	}
	return empty, nil
}

// repack brings the packed matrices that the task needs up to date. What was packed
// for training serves an evaluation too, unless it was rounded.
func (r *Runner) repack() {
	serves := r.packedFor == r.task.Kind || r.packedFor == engine.Train && !r.plan.Rounded
	if serves && r.packed == r.task.Version && r.packed != 0 {
		return
	}
	r.team.Run(1, r.packFunc)
	r.packed, r.packedFor = r.task.Version, r.task.Kind
	r.trace.Lap("pack weights", optrace.NoLayer, optrace.Packing, 0, 12*int64(len(r.params.Weights)))
}

// pack gives each thread the matrices that start in its share of the weights.
func (r *Runner) pack(t *kernel.Thread) {
	start, end := t.Share(len(r.params.Weights))
	for i := range r.params.list {
		switch p := &r.params.list[i]; {
		case p.span.Start < start || end <= p.span.Start:
		case p.Pack != nil:
			p.Pack()
		case r.task.Kind != engine.Train:
			p.Transpose.Pack()
		case r.plan.Rounded:
			p.Transpose.PackRounded(r.threads[t.ID].rounder)
			p.Matrix.PackRounded(r.threads[t.ID].rounder)
		default:
			p.Transpose.Pack()
			p.Matrix.Pack()
		}
	}
}
