package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A stage is a normalizer, pre-tokenizer, post-processor or decoder as
// tokenizer.json writes it. Each type uses a few of the fields.
type stage struct {
	Type string `json:"type"`

	Normalizers   []stage `json:"normalizers"`
	PreTokenizers []stage `json:"pretokenizers"`
	Processors    []stage `json:"processors"`
	Decoders      []stage `json:"decoders"`

	Pattern          struct{ String, Regex string } `json:"pattern"`
	Content          string                         `json:"content"`
	Prepend          string                         `json:"prepend"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	IndividualDigits bool                           `json:"individual_digits"`
	AddPrefixSpace   *bool                          `json:"add_prefix_space"` // these three default to true
	UseRegex         *bool                          `json:"use_regex"`
	Split            *bool                          `json:"split"`
	Replacement      string                         `json:"replacement"`
	PrependScheme    string                         `json:"prepend_scheme"`
	Start            int                            `json:"start"`
	Stop             int                            `json:"stop"`

	Single        []map[string]struct{ ID string } `json:"single"`
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

// steps returns s with its sequences flattened.
func (s *stage) steps() (all []stage) {
	switch {
	case s == nil:
		return nil
	case s.Type != "Sequence":
		return []stage{*s}
	}
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders) {
		all = append(all, inner.steps()...)
	}
	return all
}

func orTrue(option *bool) bool { return option == nil || *option }

// scheme says where a Metaspace stage puts a mark first: always, first or never.
func (s stage) scheme() string {
	if !orTrue(s.AddPrefixSpace) {
		return "never"
	}
	return cmp.Or(s.PrependScheme, "always")
}

// ErrUnsupported marks a valid tokenizer.json that has a part which this package lacks.
var ErrUnsupported = errors.New("swarm reads the BPE tokenizers of Llama and its relatives, and --script trains with any other")

func unsupported(what, name string) error {
	return fmt.Errorf("%s %q is not implemented; %w", what, name, ErrUnsupported)
}

type normalizer func(text string, at place) string

func newNormalizer(s stage) (normalizer, error) {
	if form, ok := map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}[s.Type]; ok {
		return normalForm(form), nil
	}
	switch {
	case s.Type == "Prepend":
		return func(text string, at place) string {
			if text == "" || at == carrying {
				return text
			}
			return s.Prepend + text
		}, nil
	case s.Type == "Replace" && s.Pattern.String != "":
		return func(text string, _ place) string { return strings.ReplaceAll(text, s.Pattern.String, s.Content) }, nil
	case s.Type == "Replace":
		return nil, unsupported("the normalizer", "Replace with a Regex")
	}
	return nil, unsupported("the normalizer", s.Type)
}

// A splitter is a pre-tokenizer: it passes on the words of a text, none empty.
type splitter func(text string, at place, word func(string, place))

// newSplitters returns the splitters that one pre-tokenizer amounts to.
func newSplitters(s stage) (all []splitter, err error) {
	switch s.Type {
	case "ByteLevel":
		if orTrue(s.AddPrefixSpace) {
			all = append(all, markStart(" ", "always"))
		}
		if orTrue(s.UseRegex) {
			all = append(all, scanWith(scanGPT2))
		}
		return all, nil
	case "Metaspace":
		if s.Replacement == "" || !slices.Contains([]string{"always", "first", "never"}, s.scheme()) {
			return nil, unsupported("the Metaspace prepend_scheme", s.scheme())
		}
		replace := func(text string, at place, word func(string, place)) {
			word(strings.ReplaceAll(text, " ", s.Replacement), at)
		}
		all = []splitter{replace, markStart(s.Replacement, s.scheme())}
		if orTrue(s.Split) {
			all = append(all, splitAt(literal(s.Replacement), "MergedWithNext", false))
		}
		return all, nil
	case "Digits":
		return []splitter{scanWith(func(text string) int {
			r, size := utf8.DecodeRuneInString(text)
			if isDigit := unicode.IsNumber(r); !isDigit || !s.IndividualDigits {
				size = span(text, func(r rune) bool { return unicode.IsNumber(r) == isDigit })
			}
			return size
		})}, nil
	case "Split":
		one, err := newSplit(s)
		return []splitter{one}, err
	}
	return nil, unsupported("the pre-tokenizer", s.Type)
}

func markStart(mark, scheme string) splitter {
	return func(text string, at place, word func(string, place)) {
		if (scheme == "always" && at != carrying || scheme == "first" && at == atStart) && !strings.HasPrefix(text, mark) {
			text = mark + text
		}
		word(text, at)
	}
}

// prefixOf returns the ids that a post-processor puts before a text.
func prefixOf(processor *stage) (ids []int32, err error) {
	for _, s := range processor.steps() {
		if s.Type != "TemplateProcessing" && s.Type != "ByteLevel" { // the latter only trims offsets
			return nil, unsupported("the post-processor", s.Type)
		}
		for _, item := range s.Single {
			token, ok := item["SpecialToken"]
			if !ok {
				break
			}
			ids = append(ids, s.SpecialTokens[token.ID].IDs...)
		}
	}
	return ids, nil
}
