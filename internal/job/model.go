package job

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/job/finetune"
	"github.com/swarm/swarm/internal/store/modeldir"
	"github.com/swarm/swarm/internal/store/rundir"
)

// chooseModel sets the spec as far as it can be known without the data.
func (j *Job) chooseModel(o Options) (err error) {
	s := &j.Spec
	s.Name = strings.ToLower(cmp.Or(o.Model, defaultLlama))
	preset, isLlama := llamaPresets[s.Name]
	switch {
	case s.Name == externalModel:
		return o.allow("--model torch, whose script defines the model and its data")
	case isLlama:
		if err = o.allow(s.Name, dataFlags, textFlags, loraFlags, []string{"layers", "width", "heads"}); err == nil {
			s.Llama, err = preset.config(o)
		}
	case s.Name == mlpModel:
		if err = o.allow(s.Name, dataFlags, tableFlags, []string{"layers", "width"}); err == nil {
			s.MLP, err = mlpPreset(o)
		}
	case s.Name == convnetModel:
		if err = o.allow(s.Name, dataFlags, []string{"layers", "width", "label", "picture-size", "augment"}); err == nil {
			s.Convnet, err = convnetWithoutData(o)
		}
	default:
		err = j.openFolder(o)
	}
	if err != nil {
		return err
	}
	switch {
	case s.Llama != nil:
		addLoRA(s.Llama, o)
		s.Format = records.Format{Vocab: s.Llama.Vocab, Context: s.Llama.Context}
	case s.Convnet != nil:
		s.Table.Label, s.Format = o.Label, convnetFormat(s.Convnet)
	default:
		s.Table.Label = cmp.Or(o.Label, s.Table.Label)
		s.Format = records.Format{Inputs: s.MLP.Inputs, Classes: s.MLP.Classes, Floats: s.MLP.Target != nil, Regression: s.MLP.Target != nil}
	}
	// Presets and folders are valid until flags change them.
	if err := s.Validate(); err != nil {
		return &OptionError{err.Error()}
	}
	return nil
}

func (j *Job) openFolder(o Options) (err error) {
	if _, err := os.Stat(modeldir.Inside(o.Model)); errors.Is(err, fs.ErrNotExist) {
		if modeldir.IsPublishedName(o.Model) {
			return optionErrorf("--model is not one of %s; %v", strings.Join(Models(), ", "), modeldir.NotDownloaded(o.Model))
		}
		return unknownModel(o.Model)
	}
	j.folder, err = modeldir.Open(o.Model)
	if refusal, ok := errors.AsType[*modeldir.UnsupportedError](err); ok && refusal.Causal {
		return throughPyTorch(err, o)
	}
	if err != nil {
		return err
	}
	s, f := &j.Spec, j.folder
	s.Name = folderName(f.Dir)
	if f.Convnet != nil {
		s.Convnet, s.Table = new(*f.Convnet), f.Table
		if o.augment() != "" {
			s.Convnet.Augment = augmentation(o, s.Convnet)
		}
		return o.allow("the convnet in "+f.Dir, dataFlags, []string{"label", "augment"})
	}
	if f.MLP != nil {
		s.MLP, s.Table = new(*f.MLP), f.Table
		return o.allow("the classifier in "+f.Dir, dataFlags, tableFlags)
	}
	if left := f.Companions().LeftOut; len(left) > 0 && f.HasWeights() && o.Data != "" {
		o.Log.Info().Msgf("the trained model's folder gets the files of %s, but not these folders, data or large files: %.300s", f.Dir, fmt.Sprintf("%q", left))
	}
	s.Llama = new(*f.Llama)
	s.Llama.Context = cmp.Or(o.Context, s.Llama.Context)
	return o.allow(fmt.Sprintf("the language model in %s, whose config.json gives its shape", f.Dir), dataFlags, textFlags, loraFlags)
}

// throughPyTorch adds to the refusal of a model the command that does train it.
func throughPyTorch(refusal error, o Options) error {
	s := finetune.Settings{
		Model: modeldir.Inside(o.Model), Data: o.Data, EvalData: o.EvalData, Context: o.Context,
		LoRARank: o.LoRARank, LoRAAlpha: o.LoRAAlpha, LoRATargets: o.LoRATargets,
	}
	d, packages := fullFineTuning, "torch and transformers"
	if o.LoRARank > 0 {
		d, packages = loraFineTuning, "torch, transformers and peft"
	}
	return fmt.Errorf("%w. This trains it, in a Python that has %s:\n\n    %s",
		refusal, packages, s.Command(folderName(s.Model), d.Epochs, d.GlobalBatch, d.LR))
}

// folderName returns the part of a path that says which model it is.
func folderName(dir string) string {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	switch parent := filepath.Dir(dir); {
	case filepath.Base(dir) == rundir.Model, filepath.Base(dir) == rundir.Best:
		dir = parent
	case filepath.Base(parent) == "snapshots": // Hugging Face's cache: models--OWNER--NAME/snapshots/COMMIT
		parts := strings.Split(filepath.Base(filepath.Dir(parent)), "--")
		dir = parts[len(parts)-1]
	}
	return fmt.Sprintf("%.60s", filepath.Base(dir))
}

// chooseTokenizer takes --tokenizer, or else the folder's, or else bytes. A
// preset's vocabulary is its tokenizer's.
func (j *Job) chooseTokenizer(o Options) (err error) {
	if j.folder == nil {
		j.tokenizer, err = loadTokenizer(o.Tokenizer)
	} else {
		j.tokenizer, err = j.folder.Tokenizer(o.Tokenizer, o.Log)
		if errors.Is(err, tokenizer.ErrUnsupported) && o.Tokenizer == "" && j.pretrained() {
			return throughPyTorch(err, o)
		}
	}
	if err != nil {
		return err
	}
	s := &j.Spec
	if j.folder == nil {
		s.Llama.Vocab, s.Format.Vocab = j.tokenizer.VocabSize(), j.tokenizer.VocabSize()
	}
	s.Tokenizer = j.tokenizer.Fingerprint()
	return s.Validate()
}
