package infer

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/score"
	"github.com/swarm/swarm/internal/store/modeldir"
)

// evalTokens is about how many tokens a language model is given at a time.
const evalTokens = 1024

// EvalOptions say what to evaluate, and on what.
type EvalOptions struct {
	Model, Data string
	Context     int    // zero: the one that the model was trained with, or at most 512
	Tokenizer   string // instead of the model's own
	Label       string // a table's column of classes
	Unpacked    bool   // No window holds parts of two documents.
	ByClass     bool   // The result has each class's recall, and the confusion matrix.
	Threads     int    // zero: all cores

	// Each may be nil. Reading counts bytes, and Progress samples.
	Reading, Progress func(done, total int64)
	Log               zerolog.Logger
}

// An Evaluation is a model's score.
type Evaluation struct {
	Loss     float64  `json:"eval_loss"`               // mean cross-entropy in nats, over tokens for text
	Accuracy *float64 `json:"eval_accuracy,omitempty"` // classifiers only
	Samples  int64    `json:"samples"`
	Tokens   int64    `json:"tokens,omitempty"` // those scored
	Context  int      `json:"context,omitempty"`

	// For a regression, Loss is the mean square of the error in deviations of the training labels.
	RMSE *float64 `json:"eval_rmse,omitempty"` // It is in the label's unit.

	// These are of always answering the commonest class of the same rows, or their mean.
	BaselineAccuracy *float64 `json:"baseline_accuracy,omitempty"`
	BaselineRMSE     *float64 `json:"baseline_rmse,omitempty"`

	// These need ByClass, since programs read the rest as plain numbers.
	// Confusion has a row for each of Classes, and a column for each prediction.
	Recall    map[string]float64 `json:"recall,omitempty"`
	Classes   []string           `json:"classes,omitempty"`
	Confusion [][]int64          `json:"confusion,omitempty"`

	score *score.Score // It is nil for a language model.
}

func (e Evaluation) String() string {
	var doubt string
	if e.score != nil && e.score.Doubt() != "" {
		doubt = "\nWARNING: " + e.score.Doubt() + "."
	}
	switch {
	case e.Accuracy != nil:
		return fmt.Sprintf("loss %.4f, accuracy %.4f, on %d samples\n%v%s", e.Loss, *e.Accuracy, e.Samples, e.score, doubt)
	case e.RMSE != nil:
		return fmt.Sprintf("loss %.4f, RMSE %s, on %d samples\n%v%s", e.Loss, score.Amount(*e.RMSE), e.Samples, e.score, doubt)
	}
	return fmt.Sprintf("loss %.4f, perplexity %.5g, on %d tokens in %d samples at context %d", e.Loss, math.Exp(e.Loss), e.Tokens, e.Samples, e.Context)
}

// Eval scores a model on all of some data.
func Eval(ctx context.Context, o EvalOptions) (Evaluation, error) {
	f, err := openModel(o.Model)
	if err != nil {
		return Evaluation{}, err
	}
	defer f.Close()
	if f.Llama == nil {
		return evalClassifier(ctx, f, o)
	}
	return evalLanguage(ctx, f, o)
}

func evalLanguage(ctx context.Context, f *modeldir.Folder, o EvalOptions) (Evaluation, error) {
	if o.Label != "" {
		return Evaluation{}, fmt.Errorf("--label is for classifiers, and %s is a language model; leave it out", f.Dir)
	}
	tok, err := f.Tokenizer(o.Tokenizer, o.Log)
	if err != nil {
		return Evaluation{}, err
	}
	weights, err := f.Map()
	if err != nil {
		return Evaluation{}, err
	}
	c := *f.Llama
	c.Context, c.Inference, c.FrozenDType = cmp.Or(o.Context, c.Context), true, engine.BF16 // each tensor keeps its own type
	if err := c.Validate(); err != nil {
		return Evaluation{}, err
	}
	f.CheckContext(c.Context, o.Log)
	data, err := dataset.Open(ctx, dataset.Options{Path: o.Data, Whole: true, Tokenizer: tok, Vocab: c.Vocab, Context: c.Context, Unpacked: o.Unpacked, Progress: o.Reading})
	if err != nil {
		return Evaluation{}, err
	}
	defer data.Close()
	batch := max(evalTokens/c.Context, 1)
	if err := checkUlimits(f, c.Memory(llama.Options{Batch: batch, Threads: allCores(o.Threads)}), "give a smaller --context or fewer --threads"); err != nil {
		return Evaluation{}, err
	}
	e, err := llama.New(c, llama.Options{Threads: allCores(o.Threads), Batch: batch, Tensor: weights})
	if err != nil {
		return Evaluation{}, err
	}
	defer e.Close()
	total, err := evaluate(ctx, f, e, data, batch, o)
	return Evaluation{Loss: total.Loss / float64(total.Terms), Samples: data.Eval.Len(), Tokens: total.Terms, Context: c.Context}, err
}

func evalClassifier(ctx context.Context, f *modeldir.Folder, o EvalOptions) (Evaluation, error) {
	if o.Context != 0 || o.Tokenizer != "" || o.Unpacked {
		return Evaluation{}, fmt.Errorf("--context, --pack and --tokenizer are for language models, and %s is a classifier; leave them out", f.Dir)
	}
	data, err := openTable(ctx, f, dataset.Options{Path: o.Data, Label: o.Label, Progress: o.Reading}, nil)
	if err != nil {
		return Evaluation{}, err
	}
	defer data.Close()
	e, err := newClassifier(f, o.Threads)
	if err != nil {
		return Evaluation{}, err
	}
	defer e.Close()
	total, err := evaluate(ctx, f, e, data, tableBatch, o)
	if err != nil {
		return Evaluation{}, err
	}
	s := score.New(data.Classes)
	s.Noun = data.Baseline.Noun
	err = eachBatch(data, tableBatch, func(batch engine.Batch) error {
		s.AddBatch(batch, e.Logits(batch))
		return ctx.Err()
	})
	result := Evaluation{Loss: total.Loss / float64(total.Terms), Samples: data.Eval.Len(), score: s}
	if isRegression(f) {
		result.RMSE, result.BaselineRMSE = new(s.ModelRMSE()), new(s.RMSE())
		return result, err
	}
	result.Accuracy, result.BaselineAccuracy = new(s.ModelAccuracy()), new(s.Accuracy())
	if o.ByClass {
		result.Recall, result.Classes, result.Confusion = s.Recall(), data.Classes, s.Confusion()
	}
	return result, err
}

// evaluate returns the sums over the whole held-out set.
func evaluate(ctx context.Context, f *modeldir.Folder, e engine.Engine, data *dataset.Data, size int, o EvalOptions) (total engine.Result, err error) {
	data.Log(o.Log)
	err = eachBatch(data, size, func(batch engine.Batch) error {
		r, err := e.Run(ctx, engine.Task{Kind: engine.Evaluate, Batches: []engine.Batch{batch}, Version: 1})
		if err != nil {
			return err
		}
		if math.IsNaN(r.Loss) || math.IsInf(r.Loss, 0) {
			return errDiverged(f)
		}
		total.Terms += r.Terms
		total.Loss += r.Loss
		total.Classified += r.Classified
		total.Correct += r.Correct
		if o.Progress != nil {
			o.Progress(batch[len(batch)-1].Number+1, data.Eval.Len())
		}
		return nil
	})
	if err == nil && total.Terms == 0 {
		err = fmt.Errorf("%s has no tokens to score; give data with completions, or a longer --context", o.Data)
	}
	return total, err
}
