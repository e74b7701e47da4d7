// Package torch is the engine that computes in PyTorch: a user's script or a
// built-in model, on the CPU or a GPU.
//
// The work is done by a Python child, whose source is the swarm_child folder.
// Requests and replies cross on its standard input and output (protocol.go).
// Weights, gradients and buffers lie in memory that both map (memory.go).
package torch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
)

// Options say what to compute, and where.
type Options struct {
	Python string // the interpreter's name or path; empty looks for python3, then python

	// Exactly one of these gives the model.
	Script string // a file with build_model, build_dataset and loss
	Llama  *llama.Config
	MLP    *mlp.Config

	// FrozenPath is a file of a built-in model's frozen tensors, packed as
	// Layout.Spans says. Without it the caller fills State.Frozen.
	FrozenPath string

	Device  string // "cpu" (the default), "cuda" or "mps"
	GPUUUID string // for "cuda"; empty takes the first visible GPU

	// MemoryBudget caps, in bytes, the memory of the device that computes. Zero
	// is no cap. On the CPU it is enforced on Linux only.
	MemoryBudget int64

	// BudgetAdvice says what sets that budget and how to raise it, for a job that exceeds it.
	BudgetAdvice string

	// ReservePerWeight is the bytes of the budget, for each trained weight, that the
	// caller keeps for itself. It counts only on the CPU.
	ReservePerWeight int64

	Threads int            // zero leaves the choice to PyTorch
	Seed    uint64         // for a script's initial weights and data sets
	Log     zerolog.Logger // gets what the script prints

	// These treat the CPU as a GPU is treated, so that tests reach those paths.
	alwaysCopy, alwaysAutocast, alwaysPad bool
}

// Start starts the child and loads the model. ctx bounds only that. A script's
// engine begins with the script's own values in its State.
//
// The State stays valid until Close, even if the child dies.
func Start(ctx context.Context, o Options) (engine.Engine, error) {
	open, err := o.request()
	if err != nil {
		return nil, err
	}
	memory, err := newSegment()
	if err != nil {
		return nil, fmt.Errorf("creating shared memory: %w", err)
	}
	child, err := startChild(o.Python, o.environment(), memory.inherited(), o.Log)
	if err != nil {
		return nil, errors.Join(err, memory.close())
	}
	e := &bridge{options: o, child: child, memory: memory, patience: basePatience}

	stop := context.AfterFunc(ctx, child.kill)
	err = e.load(open)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// load takes a fresh child as far as its first task.
func (e *bridge) load(open openRequest) error {
	info, err := e.child.probe()
	if err != nil {
		return err
	}
	var opened engine.Description
	if err := e.child.call("open", open, nil, &opened); err != nil {
		return e.explain(err)
	}
	e.description = opened
	e.description.Device = fmt.Sprintf("%s (torch %s)", opened.Device, info.Version)
	if open.Script == "" {
		e.description.Layout = open.Layout
	} else if err := opened.Layout.Validate(); err != nil {
		return &ScriptError{Traceback: "build_model() returned a model that cannot be trained: " + err.Error()}
	}

	plan, err := planMemory(e.description.Layout, e.options.FrozenPath)
	if err != nil {
		return err
	}
	shared, err := e.memory.allocate(plan.Size)
	if err != nil {
		return fmt.Errorf("mapping %d bytes of shared memory: %w", plan.Size, err)
	}
	e.cancelled, e.state = plan.views(shared)
	plan.Name = e.memory.name
	plan.Advice = cmp.Or(e.options.BudgetAdvice, "raise it")
	plan.Reserved = e.options.ReservePerWeight * int64(plan.Trained)
	var attached attachReply
	if err := e.child.call("attach", plan, nil, &attached); err != nil {
		return e.explain(err)
	}
	e.loaded.watchFrozen = attached.CopiesFrozen
	return nil
}

// request checks the options, and puts them as the child wants them.
func (o Options) request() (openRequest, error) {
	r := openRequest{
		Device:  cmp.Or(o.Device, "cpu"),
		Budget:  max(o.MemoryBudget, 0),
		Threads: max(o.Threads, 0),
		Seed:    o.Seed,

		AlwaysCopy:     o.alwaysCopy,
		AlwaysAutocast: o.alwaysAutocast,
		AlwaysPad:      o.alwaysPad,
	}
	if r.Device != "cpu" && r.Device != "cuda" && r.Device != "mps" {
		return r, fmt.Errorf("unknown device %q: choose cpu, cuda or mps", o.Device)
	}
	var err error
	switch {
	case o.Script != "" && o.Llama == nil && o.MLP == nil && o.FrozenPath == "":
		r.Script, err = findScript(o.Script)
	case o.Script == "" && o.Llama != nil && o.MLP == nil:
		if err = o.Llama.Validate(); err == nil {
			r.Llama, r.Layout = o.Llama, o.Llama.Layout()
		}
	case o.Script == "" && o.Llama == nil && o.MLP != nil:
		if err = o.MLP.Validate(); err == nil {
			r.MLP, r.Layout = o.MLP, o.MLP.Layout()
		}
	default:
		err = errors.New("the torch engine needs either a script or one built-in model")
	}
	return r, err
}

func findScript(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("reading the script: %w", err)
	}
	if info.IsDir() {
		return "", fmt.Errorf("the script %s is a folder: name a Python file", path)
	}
	return filepath.Abs(path)
}

// environment returns the variables that the child must see.
func (o Options) environment() []string {
	var env []string
	if o.Threads > 0 {
		threads := strconv.Itoa(o.Threads)
		env = append(env, "OMP_NUM_THREADS="+threads, "MKL_NUM_THREADS="+threads, "OPENBLAS_NUM_THREADS="+threads)
	}
	switch {
	case o.Device != "cuda":
		env = append(env, "CUDA_VISIBLE_DEVICES=-1")
	case strings.HasPrefix(o.GPUUUID, "GPU-"), strings.HasPrefix(o.GPUUUID, "MIG-"):
		// CUDA numbers GPUs in another order than NVML does. It knows no other
		// form of UUID, and would hide a Jetson's only GPU if given one.
		env = append(env, "CUDA_VISIBLE_DEVICES="+o.GPUUUID)
	}
	return env
}
