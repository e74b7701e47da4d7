package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/compute/synthetic"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

// Together these keep a measurement to about a second.
const (
	gpuWait     = 400 * time.Millisecond
	measureTime = 600 * time.Millisecond
	peakTime    = 90 * time.Millisecond

	// A Llama is timed on as many of its layers as give a sample about sliceOps, and have
	// at most maxTimedValues. A model whose step would still have over maxTimedOps is not timed.
	sliceOps, maxTimedOps = 5e9, 40e9
	maxTimedValues        = 32 << 20
)

// typicalEfficiency is the share of peak FLOP/s that a training step reaches.
const typicalEfficiency = 0.5

// A host is this machine, and what has been measured on it.
type host struct {
	hardware profile.Hardware
	plan     profile.Plan

	costs   map[int]simulate.Costs // by threads
	threads int                    // the most of those
	source  Source
}

func detectHost(ctx context.Context) *host {
	ctx, cancel := context.WithTimeout(ctx, gpuWait)
	defer cancel()
	h := profile.Detect(ctx)
	return &host{hardware: h, plan: profile.SafeUse(h), costs: make(map[int]simulate.Costs)}
}

// measureHost returns this machine's costs on so many threads.
func (p *planner) measureHost(ctx context.Context, threads int) (simulate.Costs, Source, error) {
	h, w := p.host, p.work
	if c, ok := h.costs[threads]; ok {
		return c, h.source, nil
	}
	if cores := max(h.hardware.Cores, 1); threads > cores {
		return simulate.Costs{}, "", optionErrorf("--profiles asks for %d of this machine's cores, and it has %d; give such a worker speed= or gflops=", threads, cores)
	}
	if len(h.plan.TrainGPUs) > 0 && w.spec.Convnet == nil {
		p.leftOut("This machine's GPU, which a worker with PyTorch would use. Give speed= as swarm profile --engine torch measures it, or plan on a live run.")
	}

	var c simulate.Costs
	on, slice := "On "+plural(int64(threads), "thread"), w.slice()
	if slice.canBeTimed(threads, h.plan) {
		timed, err := slice.time(ctx, threads, h.plan.Profile.Batch())
		if err != nil {
			return c, "", fmt.Errorf("timing the engine: %w", err)
		}
		c, h.source = timed.Times(w.sampleOps/slice.sampleOps), Measured
		c.Optimizer = timed.Optimizer * float64(w.Values) / float64(slice.Values)
		c.Value = w.valueSeconds(c.Sample)
		how := ""
		if slice.Values < w.Values {
			h.source = Scaled
			how = fmt.Sprintf(" That is scaled up from %d of the model's %d layers.", slice.spec.Llama.Layers, w.spec.Llama.Layers)
		}
		p.measured("%s, this machine now computes %s samples/s, and a step of %s takes %s.%s",
			on, status.Figure(1/c.Sample), w.Plan.Optimizer, span(c.Optimizer), how)
	} else {
		peak := roofline.Measure(threads, h.plan.MemoryBudget, peakTime).GFLOPS
		c, h.source = w.costsAt(typicalEfficiency*peak), Guessed
		p.measured("%s, this machine peaks at %s GFLOP/s.", on, status.Figure(peak))
		p.assumed("Training reaches %.0f%% of that peak. The model is too large to time quickly; swarm profile does it.", 100*typicalEfficiency)
	}
	h.costs[threads], h.threads = c, max(h.threads, threads)
	return c, h.source, nil
}

// slice returns the workload of the model's first few layers, and a like share of its
// vocabulary, so that its work has the same mix. A small model is its own slice.
func (w workload) slice() workload {
	whole := w.spec.Llama
	if whole == nil {
		return w
	}
	share := min(sliceOps/w.sampleOps, maxTimedValues/float64(w.allValues()), 1)
	c := new(*whole)
	c.Layers = max(int(share*float64(whole.Layers)), 1)
	c.Vocab = max(whole.Vocab*c.Layers/whole.Layers, min(whole.Vocab, 256))
	w.spec.Llama, w.spec.Format.Vocab = c, c.Vocab

	w.typical.Tokens = slices.Clone(w.typical.Tokens)
	for i := range w.typical.Tokens {
		w.typical.Tokens[i] %= int32(c.Vocab)
	}
	layout := w.spec.Layout()
	w.Values, w.FrozenBytes = layout.Len(engine.Trained), int64(layout.Len(engine.Frozen))
	w.sampleOps, w.optimizerOps = sampleOps(w.spec, w.typical), optimizerOps(w.spec, w.Plan.Optimizer)
	return w
}

// allValues counts the model's weights, trained or not.
func (w workload) allValues() (n int64) {
	for _, t := range w.spec.Layout() {
		n += int64(t.Len())
	}
	return n
}

func (w workload) canBeTimed(threads int, plan profile.Plan) bool {
	bytes := w.spec.WorkerMemory(w.engineOptions(plan.Profile.Batch(), threads)) + w.FrozenBytes + modelspec.LocalBytes*int64(w.Values)
	return 2*w.sampleOps+w.optimizerOps <= maxTimedOps && w.allValues() <= maxTimedValues && plan.Fits(bytes, 0)
}

// time runs the native engine and the optimizer. The gradients of a small and a large batch
// tell what a step costs for each sample, and what it costs whatever its size.
func (w workload) time(ctx context.Context, threads, batch int) (c simulate.Costs, err error) {
	const stepTokens, leastRepeats = 1024, 3
	each := max(min(int(sliceOps/w.sampleOps), stepTokens/max(len(w.typical.Tokens)-1, 1)), 2)
	small, large := threads*max(each/8, 1), threads*each

	frozen := make([]byte, w.FrozenBytes)
	synthetic.FillFrozen(w.spec.Layout(), frozen)
	o := w.engineOptions(batch, threads)
	o.Frozen = frozen
	e, err := w.spec.NewEngine(o)
	if err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	state, optimizer := e.State(), optim.New(w.Plan.Optimizer, w.spec.Layout(), threads)
	w.spec.Init(state.Weights, 1)

	version := uint64(1)
	compute := func(kind engine.Kind, n int) func() error {
		batches := slices.Collect(slices.Chunk(slices.Repeat(engine.Batch{w.typical}, n), batch))
		return func() error {
			if kind == engine.Train { // Each gradient is of new weights, as in a run.
				version++
			}
			_, err := e.Run(ctx, engine.Task{Kind: kind, Batches: batches, Version: version})
			return err
		}
	}
	step := func() error {
		optimizer.ApplyAll(optim.Step{Rate: 1e-5, Scale: 1e-3, Weights: state.Weights, Gradient: state.Gradient}, nil)
		return nil
	}
	seconds, err := medianSeconds(leastRepeats, compute(engine.Train, small), compute(engine.Train, large), compute(engine.Evaluate, large), step)
	if err != nil {
		return c, err
	}
	// Noise could give any slope, and a step's fixed cost is never most of a large batch's.
	mean := seconds[1] / float64(large)
	c.Sample = min(max((seconds[1]-seconds[0])/float64(large-small), 0.7*mean), mean)
	c.Gradient, c.HeldOut, c.Optimizer = seconds[1]-c.Sample*float64(large), seconds[2]/float64(large), seconds[3]
	return c, nil
}

// medianSeconds does the tasks in turn, at least so many times and for measureTime. The
// median leaves out each one's cold start.
func medianSeconds(repeats int, tasks ...func() error) ([]float64, error) {
	times := make([][]float64, len(tasks))
	for start := time.Now(); len(times[0]) < repeats || time.Since(start) < measureTime; {
		for i, task := range tasks {
			began := time.Now()
			if err := task(); err != nil {
				return nil, err
			}
			times[i] = append(times[i], max(time.Since(began), time.Microsecond).Seconds())
		}
	}
	medians := make([]float64, len(tasks))
	for i := range medians {
		medians[i] = median(times[i])
	}
	return medians, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[(len(values)-1)/2] }
