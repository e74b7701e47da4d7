package job

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/score"
	"github.com/swarm/swarm/internal/store/modeldir"
)

// isTable decides, for a command that names no model, between the mlp and a language model.
func isTable(ctx context.Context, o Options) (bool, error) {
	table, err := dataset.IsTable(ctx, o.Data)
	earlier := earlierSpec(o.Resumes)
	if table || err != nil || earlier.MLP != nil || o.Label != "" || o.task() != "" || o.Columns != nil {
		return true, err
	}
	isForText := o.Tokenizer != "" || o.Context != 0 || o.Heads != 0 || o.Pack != "" || earlier.Llama != nil
	if isForText || !dataset.LooksLikeTable(ctx, o.Data) {
		return false, nil
	}
	o.Log.Info().Msgf("%s is read as a table, since its lines are rows of equal length; --model %s reads it as text", o.Data, defaultLlama)
	return true, nil
}

// chooseTask puts --task and --columns in the spec, where a worker with its own copy of the data finds them.
func (j *Job) chooseTask(o Options) error {
	s := &j.Spec
	switch {
	case s.MLP == nil:
	case !j.pretrained():
		s.Table.Task, s.Table.Kinds, s.Table.Schema, s.MLP.Target = o.task(), o.Columns, nil, nil
	case o.Columns != nil || o.task() != "" && (o.task() == dataset.Regress) != (s.MLP.Target != nil):
		return optionErrorf("--task and --columns cannot change how the model in %s reads a table; leave them out, or train a new model", j.folder.Dir)
	}
	return nil
}

// RMSE returns the error, in the label's unit, that a regression's loss stands for. It is nil for any other job.
func (j *Job) RMSE(loss float64) *float64 {
	if j.Spec.MLP == nil || j.Spec.MLP.Target == nil {
		return nil
	}
	return new(j.Spec.MLP.Target.RMSE(loss))
}

// Doubt returns a clause if a table's held-out accuracy or error, either of which may be nil,
// is no better than that of a guess which ignores the inputs.
func (j *Job) Doubt(accuracy, rmse *float64) string {
	switch {
	case j.data == nil || j.data.Baseline == nil:
		return ""
	case rmse != nil:
		return j.data.Baseline.DoubtRMSE(*rmse)
	case accuracy != nil:
		return j.data.Baseline.DoubtAccuracy(*accuracy)
	}
	return ""
}

// Report writes how the model in dir does on the held-out rows or pictures. It writes nothing for any other job.
func (j *Job) Report(w io.Writer, dir string, log zerolog.Logger) {
	if !j.Spec.HasLabels() {
		return
	}
	s, err := j.score(context.Background(), j.Eval.Len(), runtime.GOMAXPROCS(0), func(weights []float32) error {
		folder, err := modeldir.Open(dir)
		if err != nil {
			return err
		}
		defer folder.Close()
		return folder.Load(weights)
	})
	if err != nil {
		log.Warn().Msgf("the model is saved, but cannot be scored here: %v", err)
		return
	}
	fmt.Fprintf(w, "\nOn the %d held-out %ss, %s has:\n%v\n\n", s.Rows, s.Noun, dir, s)
}

// Confuses reports whether the job is a classifier with few enough classes for a confusion matrix.
func (j *Job) Confuses() bool {
	return j.Spec.HasLabels() && j.Eval != nil && len(j.data.Classes) > 0 && len(j.data.Classes) <= score.MaxMatrix
}

// Confusion counts the answers that the model with those weights gives to the first held-out
// samples. If ctx ends, it returns what it has so far.
func (j *Job) Confusion(ctx context.Context, weights []float32, samples int64) (classes []string, counts [][]int64, err error) {
	s, err := j.score(ctx, samples, 1, func(own []float32) error {
		copy(own, weights)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return j.data.Classes, s.Confusion(), nil
}

// score scores the weights that load gives on the first held-out samples, and on at least one batch.
func (j *Job) score(ctx context.Context, samples int64, threads int, load func(weights []float32) error) (*score.Score, error) {
	size := int64(j.Spec.Format.DecodedBatch(256))
	e, err := j.Spec.NewPredictor(threads, int(size))
	if err != nil {
		return nil, err
	}
	defer e.Close()
	if err := load(e.State().Weights); err != nil {
		return nil, err
	}
	s, batch := score.New(j.data.Classes), make(engine.Batch, size)
	s.Noun = j.data.Baseline.Noun
	for first := int64(0); first < samples && (first == 0 || ctx.Err() == nil); first += size {
		batch = batch[:min(size, samples-first)]
		if err := dataset.ReadBatch(batch, j.Eval, j.Spec.Format, func(i int) int64 { return first + int64(i) }); err != nil {
			return nil, err
		}
		s.AddBatch(batch, e.Logits(batch))
	}
	return s, nil
}
