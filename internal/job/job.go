// Package job turns flags into a model and its data. The coordinator opens a
// [Job]; its [modelspec.Spec] is all that a worker needs to build the same model.
package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/modeldir"
)

// A Job is a model with its first weights and its data.
type Job struct {
	Spec        modelspec.Spec
	Train, Eval dataset.Set // nil if Spec.External(), or if there is no data
	Defaults    Defaults

	folder    *modeldir.Folder     // nil for a preset
	tokenizer *tokenizer.Tokenizer // nil if none is known to fit the model
	endOfTurn []int32              // its token, if the data has chats and the vocabulary has one
	data      *dataset.Data
}

// Open finds the model and reads the data. A flag that is at fault gives an
// [*OptionError].
func Open(ctx context.Context, o Options) (*Job, error) {
	if o.Model == "" && o.Data != "" && isPictures(ctx, o) {
		o.Model = convnetModel
	}
	if o.Model == "" && o.Data != "" {
		table, err := isTable(ctx, o)
		if err != nil {
			return nil, err
		}
		if table {
			o.Model = mlpModel
		}
	}
	j := new(Job)
	if err := j.open(ctx, o); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	j.Defaults = defaults(j.Spec)
	if err := j.fitDefaults(ctx, o); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// Shape returns the model that o describes, with no data and no weights. The
// classifier has 784 inputs and 10 classes.
func Shape(o Options) (modelspec.Spec, error) {
	j := new(Job)
	err := j.chooseModel(o)
	if err == nil && j.Spec.Llama != nil && j.folder == nil {
		err = j.chooseTokenizer(o)
	}
	return j.Spec, errors.Join(err, j.Close())
}

func (j *Job) open(ctx context.Context, o Options) error {
	if err := j.chooseModel(o); err != nil || j.Spec.External() {
		return err
	}
	if j.onlyAShape() {
		if err := j.folder.CheckDownload(); err != nil {
			return fmt.Errorf("there are no weights: %w, or to train its shape from scratch, copy config.json and the tokenizer's files to a new folder", err)
		}
	}
	if o.LoRARank > 0 && !j.pretrained() {
		return optionErrorf("--lora-rank adapts trained weights, and %s has none; give a model's folder as --model, or leave --lora-rank out", j.Spec.Name)
	}
	noData := o.Data == "" && (o.Text == nil || j.Spec.HasLabels())
	if noData && !o.DataOptional {
		return optionErrorf("there is nothing for %s to train on; give --data a file or a folder", j.Spec.Name)
	}
	if j.Spec.Llama != nil {
		if err := j.chooseTokenizer(o); err != nil {
			return err
		}
	}
	if err := j.readBase(o); err != nil {
		return err
	}
	for _, caveat := range j.Caveats() {
		o.Log.Warn().Msg(caveat)
	}
	if noData {
		return nil
	}
	return j.readData(ctx, o)
}

// Caveats are sentences, with no full stop, on what a person must know in order
// not to mistake the job's result. Open logs them, and a report of the run should
// repeat them.
func (j *Job) Caveats() []string {
	if !j.onlyAShape() {
		return nil
	}
	return []string{fmt.Sprintf("%s has no weights, so this run trains its shape FROM SCRATCH and is not fine-tuning; "+
		"to fine-tune, download model.safetensors into that folder and start a new run", j.folder.Dir)}
}

// onlyAShape reports whether the model is a folder with no weights.
func (j *Job) onlyAShape() bool { return j.folder != nil && !j.folder.HasWeights() }

func (j *Job) pretrained() bool { return j.folder != nil && j.folder.HasWeights() }

// readBase identifies the weights that training starts from.
func (j *Job) readBase(o Options) (err error) {
	if !j.pretrained() {
		return nil
	}
	j.Spec.Base, err = j.folder.Fingerprint()
	if err != nil {
		return fmt.Errorf("reading the weights in %s: %w", j.folder.Dir, err)
	}
	c := j.Spec.Llama
	if c == nil {
		return nil
	}
	j.folder.CheckContext(c.Context, o.Log)
	if c.LoRA != nil {
		c.FrozenDType, err = j.folder.NarrowestDType()
	}
	return err
}

// Initial fills the trained tensors with the weights that training starts from.
func (j *Job) Initial(weights []float32, seed uint64) error {
	layout := j.Spec.Layout()
	switch {
	case j.Spec.External():
		return errors.New("the first weights of this model come from a worker")
	case len(weights) != layout.Len(engine.Trained):
		return fmt.Errorf("the model has %d weights, not %d", layout.Len(engine.Trained), len(weights))
	case j.pretrained() && layout.Len(engine.Frozen) == 0:
		return j.folder.Load(weights)
	}
	j.Spec.Init(weights, seed)
	if !j.onlyAShape() || j.Spec.Llama == nil {
		return nil
	}
	scale := float32(j.folder.InitStd / modeldir.DefaultInitStd)
	for i, span := range layout.Spans() {
		for k := span.Start; k < span.End && len(layout[i].Shape) == 2; k++ {
			weights[k] *= scale
		}
	}
	return nil
}

// Frozen returns the frozen tensors, packed as the layout's Spans say. They are
// read from the model's folder on demand, by any number of goroutines.
func (j *Job) Frozen() (r io.ReaderAt, size int64) {
	if !j.pretrained() {
		return bytes.NewReader(nil), 0
	}
	frozen := j.folder.Frozen(j.Spec.Layout())
	return frozen, frozen.Size()
}

// Close releases the data and the model's folder.
func (j *Job) Close() (err error) {
	if j.data != nil {
		err = j.data.Close()
	}
	if j.folder != nil {
		err = errors.Join(err, j.folder.Close())
	}
	return err
}
