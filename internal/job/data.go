package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/compute/model/convnet"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/rundir"
)

// readData opens the data, and completes what it decides of the model.
func (j *Job) readData(ctx context.Context, o Options) (err error) {
	s := &j.Spec
	if err := j.chooseTask(o); err != nil {
		return err
	}
	options := dataOptions(*s, o.Data, o.EvalData)
	options.Tokenizer, options.Progress, options.Unpacked = j.tokenizer, o.Progress, o.Pack == packOff
	if s.Convnet != nil && !j.pretrained() {
		options.Pictures = &dataset.PictureOptions{Side: o.PictureSize, MaxSide: convnet.MaxSide}
	}
	if o.Data == "" {
		options.Text = o.Text
	}
	if j.folder == nil {
		options.Vocab = 0 // a preset grows to fit a file of tokens
	}
	options.EndWithEOS, err = j.needsEOS()
	if err != nil {
		return err
	}
	earlier := earlierSpec(o.Resumes)
	readings := []dataset.Options{options}
	if o.Pack == "" && earlier.Format.Masked {
		readings = alsoUnpacked(readings)
	}
	var v1 bool
	j.data, v1, err = openAs(ctx, earlier.Data, readings)
	if err != nil {
		return err
	}
	if v1 {
		o.Log.Warn().Msgf("%s began under an earlier swarm, so its data is read as it was then; a new run would read it differently", o.Resumes)
	}
	j.Train, j.Eval, s.Format, s.Data = j.data.Train, j.data.Eval, j.data.Format, j.data.Fingerprint
	if j.data.Chats {
		j.tokenizer = j.tokenizer.WithChatTemplate(j.data.Template)
		if err := j.keepTemplate(); err != nil {
			return err
		}
	}
	switch {
	case s.Convnet != nil && !j.pretrained():
		j.fitConvnet(o)
	case s.MLP != nil && !j.pretrained():
		s.MLP.Inputs, s.MLP.Classes, s.MLP.Mean, s.MLP.Std = s.Format.Inputs, s.Format.Classes, j.data.Mean, j.data.Std
		if s.Format.Regression {
			s.MLP.Target = &mlp.Target{Mean: float32(j.data.LabelMean), Std: float32(j.data.LabelStd)}
			if j.data.LabelStd == 0 {
				return fmt.Errorf("every training row of %s has the label %v; name another column with --label", o.Data, j.data.LabelMean)
			}
		}
	case s.Llama != nil && s.Llama.Vocab != s.Format.Vocab:
		s.Llama.Vocab = s.Format.Vocab
		if o.Tokenizer == "" {
			j.tokenizer = nil
			o.Log.Info().Msg("the data's tokens are not bytes, so the model is saved with no tokenizer; --tokenizer gives it one")
		}
	}
	if err := s.Validate(); err != nil {
		return err
	}
	return j.describeData(ctx, o.Log)
}

// describeData tells how the data was read, and what about it may spoil the run.
func (j *Job) describeData(ctx context.Context, log zerolog.Logger) error {
	j.data.Log(log)
	preview, errPreview := j.data.Preview()
	doubts, errDoubts := j.data.Doubts(ctx)
	untrained, errEnd := j.untrainedEnd()
	if err := errors.Join(errPreview, errDoubts, errEnd); err != nil {
		return err
	}
	if preview != "" {
		log.Info().Msg("the first sample, with [[ and ]] around what the loss covers: " + preview)
	}
	for _, warning := range append(doubts, untrained...) {
		log.Warn().Msg(warning)
	}
	return nil
}

// earlierSpec returns that of the run in a folder, or the zero Spec if there is none.
func earlierSpec(dir string) modelspec.Spec {
	var plan struct{ Spec modelspec.Spec }
	if dir != "" {
		_ = (&rundir.Dir{Root: dir}).ReadJSON(rundir.Job, &plan) // The run itself reports a folder that it cannot resume.
	}
	return plan.Spec
}

func alsoUnpacked(readings []dataset.Options) []dataset.Options {
	for _, o := range readings {
		o.Unpacked = true
		readings = append(readings, o)
	}
	return readings
}

// openAs returns the data that has a fingerprint, under one of some readings or as the first
// release read it. Failing that, or if the fingerprint is "", it returns the first reading's.
func openAs(ctx context.Context, fingerprint string, readings []dataset.Options) (data *dataset.Data, v1 bool, err error) {
	data, err = dataset.Open(ctx, readings[0])
	if fingerprint == "" || err == nil && data.Fingerprint == fingerprint {
		return data, false, err
	}
	adopt := func(other *dataset.Data, errOther error) bool {
		matches := errOther == nil && other.Fingerprint == fingerprint
		if matches {
			data, other, err = other, data, nil
		}
		if other != nil {
			_ = other.Close() // It was only read.
		}
		return matches
	}
	for _, o := range readings[1:] {
		if adopt(dataset.Open(ctx, o)) {
			return data, false, nil
		}
	}
	v1 = !readings[0].Unpacked && adopt(dataset.OpenV1(ctx, readings[0]))
	return data, v1, err
}

// OpenCopy opens a worker's own copy of the job's data. tokenizerPath may be ""
// if the tokens are bytes.
func OpenCopy(ctx context.Context, s modelspec.Spec, path, evalPath, tokenizerPath string) (*dataset.Data, error) {
	const remedy = "or leave out --data, and the samples will come from the coordinator"
	if s.External() {
		return nil, errors.New("this job's data comes from the script's build_dataset(); leave out --data")
	}
	o := dataOptions(s, path, evalPath)
	if s.Llama != nil {
		var err error
		o.Tokenizer, err = loadTokenizer(tokenizerPath)
		if err != nil {
			return nil, err
		}
		if o.Tokenizer.Fingerprint() != s.Tokenizer {
			return nil, fmt.Errorf("the job has another tokenizer than this worker; give the same --tokenizer, %s", remedy)
		}
	}
	readings := []dataset.Options{o}
	if s.Format.Masked {
		o.EndWithEOS = true
		readings = alsoUnpacked(append(readings, o))
	}
	data, _, err := openAs(ctx, s.Data, readings)
	if err != nil {
		return nil, err
	}
	if data.Fingerprint != s.Data {
		err = fmt.Errorf("the data in %s (fingerprint %.12s) is not the job's (%.12s); give the same --data and --eval-data as the coordinator, %s",
			path, data.Fingerprint, s.Data, remedy)
		return nil, errors.Join(err, data.Close())
	}
	return data, nil
}

// dataOptions says how the job's files are read, but for the tokenizer.
func dataOptions(s modelspec.Spec, path, evalPath string) dataset.Options {
	o := dataset.Options{Path: path, EvalPath: evalPath}
	if s.Llama != nil {
		o.Vocab, o.Context = s.Llama.Vocab, s.Llama.Context
		return o
	}
	o.Table, o.Label, o.Task, o.Kinds = true, s.Table.Label, s.Table.Task, s.Table.Kinds
	if s.Convnet != nil {
		o.Pictures = &dataset.PictureOptions{Shape: pictureShape(s.Convnet)}
	}
	if s.Base != "" {
		o.Inputs, o.Columns, o.Classes, o.Schema = s.Format.Inputs, s.Table.Columns, s.Table.Classes, s.Table.Schema
	}
	return o
}

func loadTokenizer(path string) (*tokenizer.Tokenizer, error) {
	if path == "" {
		return tokenizer.Bytes(), nil
	}
	return tokenizer.Load(path)
}
