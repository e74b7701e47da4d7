package job

import (
	"context"
	"math"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/train/optim"
)

// One small table is learnt by heart in ten passes, and another of its size still gains
// after two hundred. Its size cannot tell which, so trial runs of growing length do, each
// scored on training rows that it left aside. The held-out rows take no part.
const (
	firstTrialEpochs = 4
	trialGrowth      = 2.5
	maxTrialEpochs   = 200

	// A longer trial wins unless its error is this much higher, since the run itself has more rows.
	trialTolerance = 1.02

	// The trials of one length leave aside a fifth of the rows each, until they have scored this many.
	trialFolds, enoughScored = 5, 1000

	// trialBudget bounds all trials together, in weights times samples. That is some 5 s of one core.
	trialBudget = 4e10

	// Below this many passes, a table is not overfitted by much, and trials are not worth their time.
	safeEpochs = 30
)

// A classifier grows too sure of itself well before its accuracy falls. So a trial is scored
// with its logits scaled by whichever of these suits it best.
var softenings = []float32{1, 0.7, 0.5}

// fitDefaults fits the batch and the length of a run to a table's training rows, or to its pictures.
func (j *Job) fitDefaults(ctx context.Context, o Options) error {
	if j.data != nil && j.Spec.Convnet != nil {
		j.fitToPictures(o)
	}
	if j.data == nil || j.data.Schema == nil || o.NamesSteps {
		return nil
	}
	d, rows := &j.Defaults, float64(j.Train.Len())
	d.GlobalBatch = int(min(max(math.Exp2(math.Round(math.Log2(math.Sqrt(rows)))), 32), 1024))
	// A large table gets about ten million samples, and at least three passes.
	epochs := min(max(1e7/rows, 3), 40)
	d.Steps = max(int64(epochs*rows)/int64(d.GlobalBatch), 200)
	if j.pretrained() {
		d.Steps /= 3
		return nil
	}
	if !o.TryLengths || earlierSpec(o.Resumes).MLP != nil {
		return nil
	}
	t := trials{config: *j.Spec.MLP, batch: d.GlobalBatch, rate: d.LR}
	if rows < 4*trialFolds || t.cost(rows, safeEpochs)*trialGrowth/(trialGrowth-1) > trialBudget {
		return nil
	}
	t.rows = make(engine.Batch, j.Train.Len())
	if err := dataset.ReadBatch(t.rows, j.Train, j.Spec.Format, func(i int) int64 { return j.Train.Draw(0, int64(i)) }); err != nil {
		return err
	}
	epochs, err := t.bestEpochs(ctx)
	d.Steps = int64(t.steps(epochs, len(t.rows)))
	if err == nil {
		o.Log.Info().Msgf("in trials on the training rows, about %.0f passes over them did best; --steps or --epochs gives another length", epochs)
	}
	return err
}

// trials trains a model on this machine, as a run of one worker would.
type trials struct {
	config mlp.Config
	batch  int
	rate   float64
	rows   engine.Batch // They are shuffled.
}

func folds(rows float64) int { return int(min(math.Ceil(enoughScored*trialFolds/rows), trialFolds)) }

func (t trials) steps(epochs float64, rows int) int {
	const least = 30 // A shorter run is mostly warm-up.
	return max(int(epochs*float64(rows))/t.batch, least)
}

// cost returns that of trying one length, in the unit of trialBudget.
func (t trials) cost(rows, epochs float64) float64 {
	return float64(t.config.Layout().Len(engine.Trained)) * epochs * rows * (1 - 1.0/trialFolds) * float64(folds(rows))
}

// bestEpochs tries longer runs until one is worse. If the budget ends first, it goes one length further untried.
func (t trials) bestEpochs(ctx context.Context) (float64, error) {
	e, err := mlp.New(t.config, mlp.Options{Threads: 1, Batch: t.batch})
	if err != nil {
		return 0, err
	}
	defer e.Close()
	rows := float64(len(t.rows))
	epochs := max(firstTrialEpochs, float64(t.steps(0, 0)*t.batch)/rows)
	best, lowest := epochs, math.Inf(1)
	for spent := 0.0; epochs <= maxTrialEpochs*math.Sqrt(trialGrowth); epochs *= trialGrowth {
		spent += t.cost(rows, epochs)
		if spent > trialBudget {
			return epochs, nil
		}
		misses := make([]float64, len(softenings))
		for fold := range folds(rows) {
			from, to := fold*len(t.rows)/trialFolds, (fold+1)*len(t.rows)/trialFolds
			if err := t.train(ctx, e, slices.Concat(t.rows[:from], t.rows[to:]), epochs); err != nil {
				return 0, err
			}
			for i, softening := range softenings {
				misses[i] += t.squaredError(e, t.rows[from:to], softening)
			}
		}
		miss := slices.Min(misses)
		if !(miss < trialTolerance*lowest) {
			break
		}
		best, lowest = epochs, min(miss, lowest)
	}
	return best, nil
}

func (t trials) train(ctx context.Context, e *mlp.Engine, rows engine.Batch, epochs float64) error {
	state, steps := e.State(), t.steps(epochs, len(rows))
	t.config.Init(state.Weights, 0)
	optimizer, order := optim.New(optim.AdamW, t.config.Layout(), 1), dataset.Numbers(int64(len(rows)))
	batch := make(engine.Batch, t.batch)
	for step := range steps {
		for i := range batch {
			batch[i] = rows[order.Draw(0, int64(step*t.batch+i))]
		}
		if _, err := e.Run(ctx, engine.Task{Kind: engine.Train, Batches: []engine.Batch{batch}, Version: uint64(step + 1)}); err != nil {
			return err
		}
		mean := 1 / float64(t.batch)
		optimizer.ApplyAll(optim.Step{
			Rate:    optim.AdamW.Rate(t.rate, float64(step+1)/float64(steps), 0),
			Scale:   mean * optim.Clip(mean*math.Sqrt(kernel.SumSquares(state.Gradient))),
			Weights: state.Weights, Gradient: state.Gradient,
		}, nil)
	}
	return nil
}

// squaredError sums that of a regression's estimates, or of a classifier's probabilities. Unlike
// the cross-entropy, the latter is not ruled by a few confident mistakes, so it follows the accuracy.
func (t trials) squaredError(e *mlp.Engine, rows engine.Batch, softening float32) (sum float64) {
	outputs := e.Logits(rows)
	for i, s := range rows {
		row := outputs[i*t.config.Classes:][:t.config.Classes]
		if t.config.Target != nil {
			row[0] -= s.Target
		} else {
			for k := range row {
				row[k] *= softening
			}
			kernel.CrossEntropy(row, int(s.Label)) // It leaves each probability, less 1 for the label's.
		}
		sum += kernel.SumSquares(row)
	}
	return sum
}
