// Package tokenizer turns text into token ids and back, as Hugging Face's
// tokenizers library does for a BPE tokenizer.json.
//
// Text passes through these stages: added tokens are cut out, the rest is
// normalized, split into words, and each word's symbols are merged.
package tokenizer

import (
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"
)

// A Tokenizer is immutable, and safe for concurrent use.
type Tokenizer struct {
	// Added tokens are looked for in the text as given, or once it is normalized.
	rawTokens, normalTokens addedSet
	normalizers             []normalizer
	splitters               []splitter
	model                   *bpe // nil if tokens are bytes
	encoders                *sync.Pool

	pieces     []string // the bytes that each id decodes to
	special    map[int32]bool
	stripSpace bool // decoding drops the space that encoding put first

	prefix   []int32
	bos, eos int32
	names    map[string]string // "bos_token" and the like
	template string

	digest string            // of tokenizer.json
	files  map[string][]byte // what Save writes
}

// IsBytes reports whether each token is the byte of its number.
func (t *Tokenizer) IsBytes() bool { return t.model == nil }

// VocabSize is one more than the largest id.
func (t *Tokenizer) VocabSize() int { return len(t.pieces) }

// PlainVocabSize is VocabSize less any special tokens at its end. Gemma 3's text
// models have no embedding for the last, which stands for a picture.
func (t *Tokenizer) PlainVocabSize() int {
	size := len(t.pieces)
	for t.special[int32(size-1)] {
		size--
	}
	return size
}

// Prefix returns the ids that the model expects before any text: its BOS, or none.
func (t *Tokenizer) Prefix() []int32 { return append([]int32(nil), t.prefix...) }

// BOS returns the id of the token that begins a text, or -1.
func (t *Tokenizer) BOS() int32 { return t.bos }

// EOS returns the id of the token that ends a text, or -1.
func (t *Tokenizer) EOS() int32 { return t.eos }

// IsSpecial reports whether id is a marker, such as EOS, and not text.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.special[id] }

// SpecialTokens returns the text of "bos_token", "eos_token" and the like.
func (t *Tokenizer) SpecialTokens() map[string]string { return maps.Clone(t.names) }

// ChatTemplate returns the model's Jinja chat template, or "".
func (t *Tokenizer) ChatTemplate() string { return t.template }

// WithChatTemplate returns a tokenizer like t that has, and saves, another template.
func (t *Tokenizer) WithChatTemplate(source string) *Tokenizer {
	other := *t
	other.template = source
	return &other
}

// Fingerprint changes with anything that changes the ids of a text or a chat.
func (t *Tokenizer) Fingerprint() string {
	return fmt.Sprintf("%x", xxh3.HashString128(fmt.Sprintf("%s %q %q", t.digest, t.names, t.template)).Bytes())
}

// Encode returns text's ids, with no special tokens added.
func (t *Tokenizer) Encode(text string) []int32 { return t.appendIDs(nil, text, atStart) }

// A place says where a piece of text begins, since some stages mark a start.
type place uint8

const (
	atStart  place = iota // where the whole text does
	inside                // after an added token or another word
	carrying              // in mid-text, where EncodeReader cut it
)

func (t *Tokenizer) appendIDs(ids []int32, text string, at place) []int32 {
	if t.IsBytes() {
		for i := range len(text) {
			ids = append(ids, int32(text[i]))
		}
		return ids
	}
	e := t.encoders.Get().(*encoder)
	e.ids = ids
	e.encode(text, at)
	ids, e.ids = e.ids, nil
	t.encoders.Put(e)
	return ids
}

// An encoder is the stages joined up, with the memory that one goroutine needs.
type encoder struct {
	encode func(text string, at place)
	ids    []int32

	merger
	cache map[string][]int32 // common words' ids
}

// The cache is emptied when it is full, so memory does not grow with the text.
const (
	cacheWords     = 1 << 15
	cacheWordBytes = 48
)

func (t *Tokenizer) newEncoder() any {
	e := &encoder{merger: merger{bpe: t.model}, cache: map[string][]int32{}}
	split := e.word
	for i := len(t.splitters) - 1; i >= 0; i-- {
		step, next := t.splitters[i], split
		split = func(text string, at place) { step(text, at, next) }
	}
	added := func(id int32) { e.ids = append(e.ids, id) }
	normalize := func(text string, at place) {
		t.normalTokens.split(t.normalize(text, at), at, split, added)
	}
	e.encode = func(text string, at place) { t.rawTokens.split(text, at, normalize, added) }
	return e
}

func (t *Tokenizer) normalize(text string, at place) string {
	for _, step := range t.normalizers {
		text = step(text, at)
	}
	return text
}

func (e *encoder) word(word string, _ place) {
	if e.ignoreMerges {
		if id, ok := e.vocab[word]; ok {
			e.ids = append(e.ids, id)
			return
		}
	}
	for word != "" {
		part := word[:e.firstPart(word)]
		word = word[len(part):]
		if ids, ok := e.cache[part]; ok {
			e.ids = append(e.ids, ids...)
			continue
		}
		start := len(e.ids)
		e.ids = e.merge(e.ids, part)
		if len(part) <= cacheWordBytes {
			if len(e.cache) == cacheWords {
				clear(e.cache)
			}
			e.cache[strings.Clone(part)] = append([]int32(nil), e.ids[start:]...)
		}
	}
}
