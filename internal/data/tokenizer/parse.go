package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
)

// Limits on a tokenizer.json. The largest in use has 262,144 tokens in 33 MB.
const (
	maxFileBytes  = 256 << 20
	maxVocab      = 1 << 22
	maxTokenBytes = 512 // of an added token
	maxStages     = 64
	maxGrowth     = 256 // times that all stages together may lengthen a text
)

// fileSpec is tokenizer.json. Its truncation and padding are for batches, and do not apply.
type fileSpec struct {
	Added         []addedToken    `json:"added_tokens"`
	Normalizer    *stage          `json:"normalizer"`
	PreTokenizer  *stage          `json:"pre_tokenizer"`
	PostProcessor *stage          `json:"post_processor"`
	Decoder       *stage          `json:"decoder"`
	Model         json.RawMessage `json:"model"`
}

// parse reads a tokenizer.json, and also returns each token's id.
func parse(data []byte) (*Tokenizer, map[string]int32, error) {
	file, model, err := unmarshal(data)
	if err != nil {
		return nil, nil, err
	}
	t := &Tokenizer{digest: fmt.Sprint(xxh3.Hash128(data)), special: map[int32]bool{}}
	t.encoders = &sync.Pool{New: t.newEncoder}
	byteLevel, err := t.setStages(file)
	if err != nil {
		return nil, nil, err
	}
	t.model, err = newBPE(model, byteLevel)
	if err != nil {
		return nil, nil, err
	}
	ids, err := t.setTokens(model.Vocab, file.Added)
	if err != nil {
		return nil, nil, err
	}
	if err := t.setDecoder(file.Decoder, file.PreTokenizer.steps()); err != nil {
		return nil, nil, err
	}
	for _, id := range t.prefix {
		if id < 0 || int(id) >= len(t.pieces) {
			return nil, nil, fmt.Errorf("its post-processor adds token %d, which is not in the vocabulary", id)
		}
	}
	if t.isBytes() {
		return Bytes(), nil, nil
	}
	return t, ids, nil
}

func unmarshal(data []byte) (file fileSpec, model modelSpec, err error) {
	// Other kinds of model have vocabularies of other shapes, so the kind comes first.
	var kind struct{ Type string }
	if err = json.Unmarshal(data, &file); err == nil && file.Model == nil {
		err = errors.New(`it has no "model"`)
	}
	if err == nil {
		err = json.Unmarshal(file.Model, &kind)
	}
	if err == nil && kind.Type != "BPE" && kind.Type != "" {
		return file, model, unsupported("the tokenizer model", kind.Type)
	}
	if err == nil {
		err = json.Unmarshal(file.Model, &model)
	}
	if err != nil {
		return file, model, fmt.Errorf("not a tokenizer.json, or a damaged one (%w); download it again", err)
	}
	if kind.Type == "" && model.Merges == nil {
		err = unsupported("the tokenizer model", "WordPiece or WordLevel")
	}
	return file, model, err
}

func (t *Tokenizer) setStages(file fileSpec) (byteLevel bool, err error) {
	normalizers, preTokenizers := file.Normalizer.steps(), file.PreTokenizer.steps()
	if err := checkSize(slices.Concat(normalizers, preTokenizers, file.Decoder.steps())); err != nil {
		return false, err
	}
	for _, s := range normalizers {
		n, err := newNormalizer(s)
		if err != nil {
			return false, err
		}
		t.normalizers = append(t.normalizers, n)
	}
	for _, s := range preTokenizers {
		if byteLevel {
			return false, unsupported("the pre-tokenizer", s.Type+" after ByteLevel")
		}
		more, err := newSplitters(s)
		if err != nil {
			return false, err
		}
		t.splitters, byteLevel = append(t.splitters, more...), s.Type == "ByteLevel"
	}
	t.prefix, err = prefixOf(file.PostProcessor)
	return byteLevel, err
}

func checkSize(stages []stage) error {
	growth := 1.0
	for _, s := range stages {
		growth *= max(1, float64(len(s.Content)+len(s.Prepend)+len(s.Replacement))/float64(max(1, len(s.Pattern.String))))
	}
	if len(stages) > maxStages || growth > maxGrowth {
		return fmt.Errorf("it has more than %d stages, or they make a text more than %d times as long; use another tokenizer", maxStages, maxGrowth)
	}
	return nil
}

func (t *Tokenizer) setTokens(vocab map[string]int32, added []addedToken) (map[string]int32, error) {
	ids := make(map[string]int32, len(vocab)+len(added))
	put := func(token string, id int32) error {
		if id < 0 || id >= maxVocab {
			return fmt.Errorf("the token %q has id %d, and ids must be from 0 to %d", token, id, maxVocab-1)
		}
		t.pieces = append(t.pieces, make([]string, max(0, int(id)+1-len(t.pieces)))...)
		t.pieces[id], ids[token] = token, id
		return nil
	}
	for token, id := range vocab {
		if err := put(token, id); err != nil {
			return nil, err
		}
	}
	for _, token := range added {
		if len(token.Content) > maxTokenBytes {
			return nil, fmt.Errorf("added token %d is longer than %d bytes", token.ID, maxTokenBytes)
		}
		if id, ok := vocab[token.Content]; ok {
			token.ID = id
		}
		if err := put(token.Content, token.ID); err != nil {
			return nil, err
		}
		t.special[token.ID] = token.Special
		if token.Normalized {
			t.pieces[token.ID] = t.normalize(token.Content, atStart)
			t.normalTokens.add(t.pieces[token.ID], token)
		} else {
			t.rawTokens.add(token.Content, token)
		}
	}
	return ids, nil
}
