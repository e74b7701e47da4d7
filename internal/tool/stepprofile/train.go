package stepprofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/optrace"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/compute/synthetic"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

// A step is as large as the reference jobs' unless told otherwise.
const (
	stepTokens = 2048
	stepRows   = 512

	maxStepValues   = 1 << 26 // tokens or features, which are all held at once
	longStepSeconds = 5
)

// torchOp is the whole of PyTorch's work, which cannot be seen into from here.
const torchOp = "forward and backward"

// train times whole steps: a worker's part and then the coordinator's.
func (s *session) train(ctx context.Context) (err error) {
	if err := s.sizeBatches(); err != nil {
		return err
	}
	trace := optrace.New()
	e, err := s.newEngine(ctx, trace)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	s.Spec.Init(e.State().Weights, 1)
	update := newUpdate(s.Spec.Layout(), e.State(), s.Codec, trace)
	task := engine.Task{Kind: engine.Train, Batches: slices.Collect(slices.Chunk(synthetic.Samples(s.Spec, s.GlobalBatch), s.Batch))}
	var stepFLOPs, stepBytes float64
	for _, batch := range task.Batches {
		flops, bytes := roofline.TrainingWork(s.Spec, len(batch))
		stepFLOPs, stepBytes = stepFLOPs+flops, stepBytes+bytes
	}
	if least := stepFLOPs / 1e9 / s.report.Peaks.GFLOPS; least > longStepSeconds {
		s.Log.Warn().Msgf("one step takes at least %.0f s here, and two are needed; a smaller --global-batch or --context is quicker", least)
	}
	step := func() error {
		task.Version++
		trace.Start()
		result, err := e.Run(ctx, task)
		if err != nil {
			return err
		}
		if s.Torch {
			trace.Lap(torchOp, optrace.NoLayer, other, int64(stepFLOPs), int64(stepBytes))
		}
		return update.apply(result.Terms)
	}
	if err := step(); err != nil { // touches every page, and fills every cache
		return err
	}
	trace.Reset()
	steps, took, err := s.repeat(step)
	if err != nil {
		return err
	}

	r := s.report
	r.Mode, r.GlobalBatch, r.BatchSize, r.Codec = training, s.GlobalBatch, s.Batch, s.Codec.Kind.String()
	r.SamplesPerSecond = float64(steps*s.GlobalBatch) / took.Seconds()
	if s.Spec.Llama != nil {
		r.Context, r.TokensPerSecond = s.Spec.Llama.Context, r.SamplesPerSecond*float64(s.Spec.Llama.Context)
	}
	r.tabulate(categorized(trace, s.Spec.Llama != nil && s.Spec.Llama.LoRA != nil), steps, took)
	return nil
}

// sizeBatches fills in the batch sizes, and refuses those that do not fit.
func (s *session) sizeBatches() error {
	step, sample := stepRows, s.Spec.Format.Inputs
	if c := s.Spec.Llama; c != nil {
		step, sample = max(stepTokens/c.Context, 1), c.Context+1
	}
	s.GlobalBatch = cmp.Or(s.GlobalBatch, max(step, s.Batch))
	if s.GlobalBatch > maxStepValues/sample {
		return fmt.Errorf("a step of %d samples is too large to profile; give a --global-batch of up to %d", s.GlobalBatch, maxStepValues/sample)
	}
	layout := s.Spec.Layout()
	held := updateBytes*int64(layout.Len(engine.Trained)) + 4*int64(s.GlobalBatch*sample)
	needs := func() error {
		return s.needs(held+s.Spec.WorkerMemory(modelspec.EngineOptions{Batch: s.Batch, Threads: s.Threads}), int64(layout.Len(engine.Frozen)),
			"it holds the optimizer's state as well as a worker's, so choose a smaller model, --batch-size or --context, add --lora-rank")
	}
	if s.Batch > 0 {
		s.Batch = min(s.Batch, s.GlobalBatch)
		return needs()
	}
	s.Batch = min(s.plan.Profile.Batch(), s.GlobalBatch)
	for s.Batch > 1 && needs() != nil {
		s.Batch /= 2
	}
	return needs()
}

func (s *session) newEngine(ctx context.Context, trace *optrace.Trace) (engine.Engine, error) {
	layout := s.Spec.Layout()
	if !s.Torch {
		frozen := make([]byte, layout.Len(engine.Frozen))
		synthetic.FillFrozen(layout, frozen)
		return s.Spec.NewEngine(modelspec.EngineOptions{Threads: s.Threads, Batch: s.Batch, MemoryBudget: s.plan.MemoryBudget, Frozen: frozen, Trace: trace})
	}
	if s.Spec.Convnet != nil {
		return nil, errors.New("the convnet has only the native engine; leave out --engine and --device")
	}
	o := torch.Options{Python: s.Python, Llama: s.Spec.Llama, MLP: s.Spec.MLP, Device: "cpu", Threads: s.Threads, Log: s.Log}
	gpu, err := chooseGPU(s.Device, s.plan)
	if err != nil {
		return nil, err
	}
	if gpu != nil {
		o.Device, o.GPUUUID, o.MemoryBudget = gpu.Device, gpu.UUID, gpu.Budget()
		s.report.Peaks = roofline.GPUPeaks(gpu.Name)
	}
	e, err := torch.Start(ctx, o)
	if err != nil {
		return nil, err
	}
	synthetic.FillFrozen(layout, e.State().Frozen)
	s.report.Engine, s.report.Device = "torch", e.Describe().Device
	return e, nil
}

// chooseGPU returns the GPU for a --device, or nil for the CPU.
func chooseGPU(device string, plan profile.Plan) (*profile.GPU, error) {
	i := slices.IndexFunc(plan.TrainGPUs, func(g profile.GPU) bool { return device == "auto" || g.Device == device })
	switch {
	case i >= 0:
		return &plan.TrainGPUs[i], nil
	case device == "auto" || device == "cpu":
		return nil, nil
	}
	return nil, fmt.Errorf("there is no %s GPU to train on (%s); see swarm doctor, or give --device cpu", device, plan.DeviceReason)
}
