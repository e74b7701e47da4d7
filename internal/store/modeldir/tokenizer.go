package modeldir

import (
	"fmt"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/data/tokenizer"
)

// Tokenizer returns the tokenizer at path or, if that is "", the folder's own,
// or else bytes.
func (f *Folder) Tokenizer(path string, log zerolog.Logger) (*tokenizer.Tokenizer, error) {
	if path != "" {
		t, err := tokenizer.Load(path)
		if err == nil && t.PlainVocabSize() > f.Llama.Vocab {
			return nil, fmt.Errorf("the tokenizer %s has %d tokens, but %s has a vocab_size of %d; use the model's own tokenizer",
				path, t.VocabSize(), filepath.Join(f.Dir, configFile), f.Llama.Vocab)
		}
		return t, err
	}
	if exists(f.Dir, "tokenizer.json") {
		return tokenizer.Load(f.Dir)
	}
	for _, name := range []string{"tokenizer.model", "vocab.json", "tokenizer_config.json"} {
		if exists(f.Dir, name) {
			return nil, fmt.Errorf("%s has %s but no tokenizer.json; download that too, or write it with transformers' AutoTokenizer and save_pretrained", f.Dir, name)
		}
	}
	t := tokenizer.Bytes()
	if f.Llama.Vocab != t.VocabSize() {
		if err := f.CheckDownload(); err != nil && f.HasWeights() {
			return nil, fmt.Errorf("there is no tokenizer.json: %w", err)
		}
		log.Warn().Msgf("%s has no tokenizer.json, so text is taken as bytes; give --tokenizer if the model has one", f.Dir)
	}
	return t, nil
}
