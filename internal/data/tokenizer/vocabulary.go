package tokenizer

import (
	"cmp"
	"slices"
)

// The patterns by which byte-level tokenizers split a text into words, beside those that have a scanner.
const (
	// DigitPattern makes each digit a word.
	DigitPattern = `\p{N}`

	// TekkenPattern is that of Mistral's models since Nemo.
	TekkenPattern = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
		`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|` +
		`\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// SpaceMark stands for a space in a vocabulary that is not byte-level.
const SpaceMark = "▁"

// A Vocabulary describes a tokenizer for a program that has its own code for the usual kinds.
type Vocabulary struct {
	Tokens []Token // by id
	Merges [][2]string

	// Tokens are either spelt byte by byte, or are characters with SpaceMark for a space.
	ByteLevel    bool
	ByteFallback bool // Each byte has a token such as <0x0A>, for characters that have none.
	IgnoreMerges bool // A word that is in the vocabulary is not taken apart.
	SpaceFirst   bool // A space is put before the text.

	Patterns []string // These split a text into words, one after the other.
	Others   []string // These are the steps that the fields above do not describe, in words.
}

// A Token is one entry of a vocabulary.
type Token struct {
	Text string // as tokenizer.json spells it, or "" for an id that is not used
	Kind TokenKind
}

// A TokenKind says how a token is found in a text.
type TokenKind uint8

// The kinds of token.
const (
	Merged   TokenKind = iota // by merges, or as one of the symbols that they begin with
	Added                     // whole, before the text is split
	Special                   // as Added, and it is a marker rather than text
	Fallback                  // as a byte of a character that has no token
	Unknown                   // in place of a character that has no token
)

// Vocabulary reads the tokenizer's file again, since a Tokenizer keeps only what encoding needs.
func (t *Tokenizer) Vocabulary() (v Vocabulary, err error) {
	data := t.files[tokenizerFile]
	if data == nil {
		data, err = bytesJSON()
		if err != nil {
			return v, err
		}
	}
	file, model, err := unmarshal(data)
	if err != nil {
		return v, err
	}
	v = Vocabulary{Tokens: make([]Token, t.VocabSize()), IgnoreMerges: model.IgnoreMerges}
	for text, id := range model.Vocab {
		v.Tokens[id].Text = text
	}
	for _, pair := range model.Merges {
		v.Merges = append(v.Merges, pair)
	}
	if t.model != nil && !slices.Contains(t.model.byteIDs[:], -1) {
		v.ByteFallback = true
		for _, id := range t.model.byteIDs {
			v.Tokens[id].Kind = Fallback
		}
	}
	for _, added := range file.Added {
		if id, ok := model.Vocab[added.Content]; ok {
			added.ID = id
		}
		v.add(added)
	}
	if t.model != nil && t.model.unknown >= 0 {
		v.Tokens[t.model.unknown].Kind = Unknown
	}
	for _, s := range slices.Concat(file.Normalizer.steps(), file.PreTokenizer.steps()) {
		v.describe(s)
	}
	return v, nil
}

func (v *Vocabulary) add(added addedToken) {
	token := &v.Tokens[added.ID]
	switch {
	case token.Kind == Fallback:
	case added.Special:
		*token = Token{added.Content, Special}
	default:
		*token = Token{added.Content, Added}
	}
	const other = "added tokens that take the white space beside them, or match only whole words"
	if (added.LStrip || added.RStrip || added.SingleWord) && !slices.Contains(v.Others, other) {
		v.Others = append(v.Others, other)
	}
}

// describe takes in a normalizer or a pre-tokenizer.
func (v *Vocabulary) describe(s stage) {
	switch {
	case s.Type == "ByteLevel":
		v.ByteLevel, v.SpaceFirst = true, orTrue(s.AddPrefixSpace)
		if orTrue(s.UseRegex) {
			v.Patterns = append(v.Patterns, GPT2Pattern)
		}
	case s.Type == "Metaspace" && s.Replacement == SpaceMark:
		v.SpaceFirst = v.SpaceFirst || s.scheme() != "never"
	case s.Type == "Prepend" && s.Prepend == SpaceMark:
		v.SpaceFirst = true
	case s.Type == "Replace" && s.Pattern.String == " " && s.Content == SpaceMark:
	case s.Type == "Split" && s.Pattern.String == " ": // Gemma's finds nothing, since the spaces have been replaced.
	case s.Type == "Digits" && s.IndividualDigits:
		v.Patterns = append(v.Patterns, DigitPattern)
	case s.Type == "Split" && s.Behavior == "Isolated":
		v.Patterns = append(v.Patterns, cmp.Or(s.Pattern.Regex, s.Pattern.String))
	default:
		v.Others = append(v.Others, "its "+s.Type+" step")
	}
}
