package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/job/modelspec"
)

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
	data, err := dataset.Open(ctx, o)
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
	o.Table, o.Label = true, s.Table.Label
	if s.Base != "" {
		o.Inputs, o.Columns, o.Classes = s.MLP.Inputs, s.Table.Columns, s.Table.Classes
	}
	return o
}

func loadTokenizer(path string) (*tokenizer.Tokenizer, error) {
	if path == "" {
		return tokenizer.Bytes(), nil
	}
	return tokenizer.Load(path)
}
