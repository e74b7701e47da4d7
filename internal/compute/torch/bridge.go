package torch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/fingerprint"
)

// A cancelled task gets basePatience, and ten times the slowest micro-batch
// yet, to reach the end of its micro-batch. Then the child is taken to be stuck.
const basePatience = 30 * time.Second

// A bridge is the engine: it hands each task to the child.
type bridge struct {
	options     Options
	child       *child
	memory      *segment // nil once closed
	description engine.Description
	state       engine.State
	cancelled   *atomic.Bool // in shared memory; the child reads it between micro-batches

	loaded   loaded
	maxBatch int // zero until memory has run out
	patience time.Duration
	slowest  time.Duration // micro-batch
	payload  []byte
}

func (e *bridge) Describe() engine.Description { return e.description }

func (e *bridge) State() engine.State { return e.state }

// Fingerprint measures the script of an engine that [Start] made from one. It takes a
// few seconds at most, unless a single batch does, and leaves the engine as it was.
// If ctx ends first, so does the child.
func Fingerprint(ctx context.Context, scripted engine.Engine) (*fingerprint.Script, error) {
	e := scripted.(*bridge)
	defer context.AfterFunc(ctx, e.child.kill)()
	script := new(fingerprint.Script)
	if err := e.child.call("fingerprint", nil, nil, script); err != nil {
		return nil, cmp.Or(ctx.Err(), e.explain(err))
	}
	if err := script.Validate(); err != nil {
		return nil, err
	}
	return script, nil
}

// Run does the task again with smaller micro-batches each time memory runs out.
func (e *bridge) Run(ctx context.Context, task engine.Task) (engine.Result, error) {
	if e.memory == nil {
		return engine.Result{}, ErrExited
	}
	limit, least := e.maxBatch, 1
	if task.Kind == engine.Train {
		if len(e.state.Weights) == 0 {
			return engine.Result{}, errors.New("the model is for inference and has nothing to train")
		}
		least = max(e.description.MinBatch, 1)
	}
	batches := task.Batches
	for {
		task.Batches = split(batches, limit, least)
		result, err := e.attempt(ctx, task)
		if f, ok := errors.AsType[*failure](err); !ok || !f.OutOfMemory || f.Fatal {
			if err == nil {
				e.maxBatch = limit
			}
			result.MaxBatch = e.maxBatch
			return result, e.explain(err)
		}
		tried := largest(task.Batches)
		limit = max((tried+1)/2, least)
		if largest(split(batches, limit, least)) >= tried {
			return result, fmt.Errorf("out of memory even in micro-batches of %d: %w", tried, e.explain(err))
		}
		e.options.Log.Warn().Int("from", tried).Int("to", limit).Msg("out of memory: halving the micro-batch")
	}
}

func (e *bridge) attempt(ctx context.Context, task engine.Task) (engine.Result, error) {
	if err := ctx.Err(); err != nil {
		return engine.Result{}, err
	}
	run := runRequest{Train: task.Kind == engine.Train, Seed: task.Seed}
	var err error
	run.Batches, err = e.encode(task)
	if err != nil {
		return engine.Result{}, err
	}
	now := e.loaded.at(task.Version, e.state)
	run.Changed = now.changedSince(e.loaded)

	var r runReply
	start := time.Now()
	stop := e.relayCancel(ctx)
	err = e.child.call("run", run, e.payload, &r)
	if stuck := stop(); stuck {
		return engine.Result{}, fmt.Errorf("%w: it was ended for ignoring a cancelled task: %w", ErrExited, ctx.Err())
	}
	if err != nil {
		e.loaded.version = 0 // it may have failed while loading
		return engine.Result{}, err
	}
	e.loaded = now
	e.slowest = max(e.slowest, time.Since(start)/time.Duration(max(len(run.Batches), 1)))
	if r.Cancelled {
		return engine.Result{Samples: r.Samples}, ctx.Err()
	}
	result := engine.Result{Samples: r.Samples, Terms: r.Terms, Classified: r.Classified, Correct: r.Correct, Metrics: r.Metrics}
	if len(r.Untouched) > 0 {
		result.Untouched = r.Untouched
	}
	result.Loss, err = strconv.ParseFloat(r.Loss, 64)
	return result, err
}

// relayCancel passes ctx's end on to the child until stop is called, which
// reports whether the child had to be killed.
func (e *bridge) relayCancel(ctx context.Context) (stop func() (stuck bool)) {
	e.cancelled.Store(false)
	patience := e.patience + 10*e.slowest
	deadline := make(chan *time.Timer, 1)
	unhook := context.AfterFunc(ctx, func() {
		e.cancelled.Store(true)
		deadline <- time.AfterFunc(patience, e.child.kill)
	})
	return func() bool { return !unhook() && !(<-deadline).Stop() }
}

// Close ends the child and unmaps the State.
func (e *bridge) Close() error {
	if e.memory == nil {
		return nil
	}
	e.child.stop(exitGrace)
	memory := e.memory
	e.memory, e.state, e.cancelled = nil, engine.State{}, nil
	return memory.close()
}
