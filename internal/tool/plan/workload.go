package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/compute/synthetic"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/round/simulate"
	"github.com/swarm/swarm/internal/run"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/wire"
)

// numberBytes is a sample's number and length, which travel with it.
const numberBytes = 4

// A workload is a job, as the work and the bytes that it makes.
type workload struct {
	simulate.Job
	spec     modelspec.Spec
	feedback bool // Workers keep a residual.
	mayRound bool

	// These are zero for a script's model.
	typical                 engine.Sample // one of about the mean length
	sampleOps, optimizerOps float64       // the operations of that sample, and of the optimizer's matrix products
}

// describeWork finds the workload of the run that c describes.
func (p *planner) describeWork(c run.Config) error {
	j, layout := c.Job, c.Job.Spec.Layout()
	p.work = workload{
		spec: j.Spec, feedback: c.Codecs.Feedback > 0, mayRound: c.MayRound,
		Job: simulate.Job{
			Plan: c.Recipe.New(), Policy: c.Policy, Uplink: c.Codecs.Uplink, Downlink: c.Codecs.Downlink,
			DefaultBatch: c.Recipe.Defaults.GlobalBatch, MinWorkers: p.Job.MinWorkers,
			Values: layout.Len(engine.Trained), FrozenBytes: int64(layout.Len(engine.Frozen)), Epoch: c.Recipe.EpochSize,
			EvalSamples: c.EvalSamples, EvalEvery: c.EvalEvery, CheckpointEvery: c.CheckpointEvery,
		},
	}
	w := &p.work
	var err error
	switch {
	case j.Spec.External():
		err = p.describeScript()
	case j.Train == nil:
		err = p.assumeData()
	default:
		err = p.surveyData(j.Train, j.Eval)
	}
	if err != nil {
		return err
	}
	if !j.Spec.External() {
		w.sampleOps, w.optimizerOps = sampleOps(j.Spec, w.typical), optimizerOps(j.Spec, w.Plan.Optimizer)
	}
	if p.Job.Out != "" {
		p.leftOut("Any run that --out already holds: this is the plan of a new one.")
	}
	p.Model, p.TrainedParameters = j.Spec.Name, int64(w.Values)
	return nil
}

// describeScript takes what can be known of a script's model from the live run.
func (p *planner) describeScript() error {
	w := &p.work
	switch {
	case p.Live == nil || p.Live.Model != w.spec.Name:
		return optionErrorf("only a worker's script knows the size and the speed of --model torch; start a run of it, and plan on its workers with --http")
	case w.Plan.Epochs > 0:
		return optionErrorf("a live run does not tell the size of a script's data, which --epochs needs; give --steps or --duration")
	case p.Live.Parameters < 1 || p.Live.Parameters > math.MaxInt32:
		return errNoLiveModel
	}
	w.Values, w.SampleBytes, w.PackedSampleBytes = int(p.Live.Parameters), numberBytes, numberBytes
	p.leftOut("The workers' memory, the first transfer of frozen weights, and buffers, which only the script knows.")
	if p.Job.EvalSamples == 0 {
		w.EvalSamples = 0
		p.leftOut("Evaluations, since the script's held-out set is unknown; --eval-samples would count them.")
	}
	if w.Plan.Optimizer == optim.Muon {
		p.leftOut("Muon's matrix products, which depend on the script's tensors.")
	}
	return nil
}

// assumeData stands in for data that was not given.
func (p *planner) assumeData() error {
	w := &p.work
	if w.Plan.Epochs > 0 {
		return optionErrorf("this job trains for %g passes over its data, so its length depends on the data's size; give --data, or --steps or --duration", w.Plan.Epochs)
	}
	w.typical = synthetic.Samples(w.spec, 1)[0]
	w.SampleBytes = float64(w.spec.Format.MaxRecord() + numberBytes)
	w.PackedSampleBytes = w.SampleBytes
	if c := w.spec.Format; w.spec.HasLabels() {
		p.assumed("With no --data, a sample has %d inputs of a byte each, there are %d classes, and an evaluation has %s.", c.Inputs, c.Classes, plural(w.EvalSamples, "sample"))
	} else {
		p.assumed("With no --data, every sample has all %d tokens, and an evaluation has %s.", w.spec.Format.Context, plural(w.EvalSamples, "sample"))
	}
	if w.Plan.BaseBatch > 0 && p.Job.Steps == 0 { // The recipe is one that caps the passes.
		p.leftOut("The cap on passes over the data, which ends a run on a small text sooner; --data would count it.")
	}
	return nil
}

// surveyData reads some training samples, to find how long they are and how well they pack.
func (p *planner) surveyData(train, eval dataset.Set) error {
	const surveyBytes = 256 << 10
	w := &p.work
	if eval == nil {
		w.EvalSamples = 0
	} else {
		w.EvalSamples = min(w.EvalSamples, eval.Len())
	}
	n := min(max(surveyBytes/w.spec.Format.MaxRecord(), 16), 256)
	number := func(i int) int64 { return train.Draw(w.Plan.Seed, int64(i)) }

	for _, size := range []struct {
		mean   *float64
		packed bool
	}{{&w.SampleBytes, false}, {&w.PackedSampleBytes, true}} {
		count := func(m wire.Message) error {
			*size.mean += float64(len(m.(*wire.Samples).Data)) / float64(n)
			return nil
		}
		if err := samples.Write(count, train, n, number, samples.Options{Zstd: size.packed}); err != nil {
			return err
		}
	}

	batch, tokens := make(engine.Batch, n), 0
	if err := dataset.ReadBatch(batch, train, w.spec.Format, number); err != nil {
		return err
	}
	for _, s := range batch {
		tokens += len(s.Tokens)
	}
	fromMean := func(s engine.Sample) int { return max(n*len(s.Tokens)-tokens, tokens-n*len(s.Tokens)) }
	w.typical = slices.MinFunc(batch, func(a, b engine.Sample) int { return cmp.Compare(fromMean(a), fromMean(b)) })
	p.measured("The data has %s to train on, and an evaluation has %s.", plural(train.Len(), "sample"), plural(w.EvalSamples, "sample"))
	return nil
}

// sampleOps returns the operations of one sample's forward and backward pass.
func sampleOps(s modelspec.Spec, sample engine.Sample) float64 {
	if s.Llama != nil {
		s.Llama = new(*s.Llama)
		s.Llama.Context = len(sample.Tokens) - 1
	}
	ops, _ := roofline.TrainingWork(s, 1)
	return ops
}

// optimizerOps returns those of the matrix products in one step. Only Muon has any: for each
// hidden matrix, one and a half products with its longer side, and a few of its shorter alone.
func optimizerOps(s modelspec.Spec, kind optim.Kind) (ops float64) {
	if kind != optim.Muon {
		return 0
	}
	for _, t := range s.Layout() {
		if len(t.Shape) < 2 || t.Role != engine.Trained || t.Shape[0] == s.Format.Vocab && t.Shape[1] == s.Llama.Width {
			continue
		}
		rows, cols := float64(t.Shape[0]), float64(t.Len()/t.Shape[0])
		short, long := min(rows, cols), max(rows, cols)
		ops += short * short * (3*long + 5*short)
	}
	return ops
}
