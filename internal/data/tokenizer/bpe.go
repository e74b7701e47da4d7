package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// modelSpec is tokenizer.json's "model".
type modelSpec struct {
	Vocab        map[string]int32 `json:"vocab"`
	Merges       []mergeSpec      `json:"merges"`
	Unknown      string           `json:"unk_token"`
	FuseUnknown  bool             `json:"fuse_unk"`
	ByteFallback bool             `json:"byte_fallback"`
	IgnoreMerges bool             `json:"ignore_merges"`

	Dropout float64 `json:"dropout"`
	Prefix  string  `json:"continuing_subword_prefix"`
	Suffix  string  `json:"end_of_word_suffix"`
}

// A mergeSpec is written "a b" in older files, and ["a", "b"] in newer ones.
type mergeSpec [2]string

func (m *mergeSpec) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[2]string)(m))
	}
	var joined string
	err := json.Unmarshal(data, &joined)
	m[0], m[1], _ = strings.Cut(joined, " ")
	return err
}

// bpe is a vocabulary and its merges. A word starts as symbols: its bytes if
// byteLevel, and otherwise its characters.
type bpe struct {
	vocab        map[string]int32 // keys are plain bytes, not the file's spelling of them
	ranks        map[[2]int32]int32
	merged       []int32    // by rank
	joins        pairSet    // neighbouring symbols that some merge joins
	byteIDs      [256]int32 // "<0x0A>" and the like, or -1
	unknown      int32      // or -1, and unknown symbols are dropped
	spellsAll    bool       // every byte has such a token, and no merge uses one
	byteLevel    bool
	fuseUnknown  bool
	ignoreMerges bool // a word that is in the vocabulary is not taken apart
}

func newBPE(spec modelSpec, byteLevel bool) (*bpe, error) {
	switch {
	case spec.Dropout != 0:
		return nil, unsupported("the BPE option", "dropout")
	case spec.Prefix != "":
		return nil, unsupported("the BPE option", "continuing_subword_prefix")
	case spec.Suffix != "":
		return nil, unsupported("the BPE option", "end_of_word_suffix")
	case len(spec.Vocab) == 0:
		return nil, errors.New("its vocabulary is empty")
	}
	m := &bpe{
		vocab:        spec.Vocab,
		ranks:        make(map[[2]int32]int32, len(spec.Merges)),
		unknown:      -1,
		byteLevel:    byteLevel,
		fuseUnknown:  spec.FuseUnknown,
		ignoreMerges: spec.IgnoreMerges,
	}
	if id, ok := spec.Vocab[spec.Unknown]; ok && spec.Unknown != "" {
		m.unknown = id
	}
	for b := range m.byteIDs {
		m.byteIDs[b] = -1
		if id, ok := spec.Vocab[fmt.Sprintf("<0x%02X>", b)]; ok && spec.ByteFallback && !byteLevel {
			m.byteIDs[b] = id
		}
	}
	m.spellsAll = !slices.Contains(m.byteIDs[:], -1)
	if byteLevel {
		m.vocab = make(map[string]int32, len(spec.Vocab))
		for token, id := range spec.Vocab {
			if plain, ok := unspell(token); ok {
				m.vocab[plain] = id
			}
		}
	}
	for rank, pair := range spec.Merges {
		left, okLeft := spec.Vocab[pair[0]]
		right, okRight := spec.Vocab[pair[1]]
		both, ok := spec.Vocab[pair[0]+pair[1]]
		if !okLeft || !okRight || !ok {
			return nil, fmt.Errorf("merge %d, of %q and %q, needs a token that is not in the vocabulary", rank+1, pair[0], pair[1])
		}
		m.ranks[[2]int32{left, right}] = int32(rank)
		m.merged = append(m.merged, both)
		last, _ := utf8.DecodeLastRuneInString(pair[0])
		first, _ := utf8.DecodeRuneInString(pair[1])
		if byteLevel {
			last, first = speltByte(last), speltByte(first)
		}
		m.joins.add(last, first)
		m.spellsAll = m.spellsAll && fallbackByte(pair[0]) == pair[0] && fallbackByte(pair[1]) == pair[1]
	}
	return m, nil
}

func (m *bpe) symbol(word string) (symbol rune, size int) {
	if m.byteLevel {
		return rune(word[0]), 1
	}
	return utf8.DecodeRuneInString(word)
}

// firstPart returns the length of a start of word that no merge joins to the
// rest. SentencePiece models treat a whole text as one word; cutting it where
// that changes nothing makes the parts short, and alike enough to cache.
func (m *bpe) firstPart(word string) int {
	before, size := m.symbol(word)
	for at := size; at < len(word); at += size {
		start := at - size
		var next rune
		next, size = m.symbol(word[at:])
		if !m.joins.mayHave(before, next) && (m.spellsAll || m.has(word[start:at]) && m.has(word[at:at+size])) {
			return at
		}
		before = next
	}
	return len(word)
}

func (m *bpe) has(token string) bool {
	_, ok := m.vocab[token]
	return ok
}

// A pairSet has a bit for each hash of two symbols. A collision only costs a cut.
type pairSet [1 << 15]uint8

func pairHash(a, b rune) uint32 { return (uint32(a)<<11 ^ uint32(b)) * 0x9e3779b1 >> 14 }

func (s *pairSet) add(a, b rune) { s[pairHash(a, b)/8] |= 1 << (pairHash(a, b) % 8) }

func (s *pairSet) mayHave(a, b rune) bool { return s[pairHash(a, b)/8]>>(pairHash(a, b)%8)&1 != 0 }
