package export

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/store/gguf"
)

// tokenTypes are llama.cpp's numbers for the kinds of token.
var tokenTypes = map[tokenizer.TokenKind]int32{
	tokenizer.Merged: 1, tokenizer.Unknown: 2, tokenizer.Special: 3, tokenizer.Added: 4, tokenizer.Fallback: 6,
}

const unusedTokenType = 5

// wordRules are llama.cpp's names for ways to split a text into words.
var wordRules = []struct {
	name         string
	patterns     []string
	ignoreMerges bool
}{
	{"gpt-2", []string{tokenizer.GPT2Pattern}, false},
	{"smollm", []string{tokenizer.DigitPattern, tokenizer.GPT2Pattern}, false},
	{"qwen2", []string{tokenizer.Qwen2Pattern}, false},
	{"llama-bpe", []string{tokenizer.Llama3Pattern}, true},
	{"smaug-bpe", []string{tokenizer.Llama3Pattern}, false},
	{"tekken", []string{tokenizer.TekkenPattern}, true},
}

// A vocabulary is a tokenizer as llama.cpp has it: a token for each row of the embedding.
type vocabulary struct {
	tokenizer.Vocabulary
	tok      *tokenizer.Tokenizer
	wordRule string
	addsBOS  bool
}

func newVocabulary(tok *tokenizer.Tokenizer, size int, log zerolog.Logger) (*vocabulary, error) {
	described, err := tok.Vocabulary()
	if err != nil {
		return nil, err
	}
	v := &vocabulary{Vocabulary: described, tok: tok, addsBOS: slices.Equal(tok.Prefix(), []int32{tok.BOS()})}
	switch {
	case !v.ByteLevel && !v.ByteFallback:
		return nil, errors.New("llama.cpp needs a tokenizer that is byte-level or falls back on bytes, and this one is neither")
	case tok.IsBytes() && size != tok.VocabSize():
		return nil, fmt.Errorf("it has %d tokens and no tokenizer.json that spells them; give --tokenizer", size)
	case tok.PlainVocabSize() > size:
		return nil, fmt.Errorf("its tokenizer has %d tokens, and its weights only %d", tok.VocabSize(), size)
	}
	v.Tokens = append(v.Tokens, make([]tokenizer.Token, max(size-len(v.Tokens), 0))...)[:size]
	if !v.ByteLevel && !v.SpaceFirst {
		v.mergeWhiteSpace()
	}
	for _, step := range v.chooseWordRule() {
		if step == "its NFC step" { // Nearly all text is in that form already.
			log.Info().Msg("llama.cpp does not compose Unicode as the tokenizer does, so a letter with a separate accent gets other tokens there")
		} else {
			log.Warn().Msgf("llama.cpp will give some text other tokens than the model was trained on, since it lacks part of the tokenizer: %s", step)
		}
	}
	return v, nil
}

// mergeWhiteSpace makes ordinary tokens of the runs of white space that Gemma has as added ones, and
// that its merges make too. As added tokens, llama.cpp would print their space marks, and Ollama would
// cut each run into its shortest tokens.
func (v *vocabulary) mergeWhiteSpace() {
	ranks := v.ranks()
	for id, token := range v.Tokens {
		_, made := ranks[token.Text]
		blank := strings.Trim(token.Text, tokenizer.SpaceMark+"\n\t") == ""
		if token.Kind == tokenizer.Added && blank && (made || utf8.RuneCountInString(token.Text) == 1) {
			v.Tokens[id].Kind = tokenizer.Merged
		}
	}
}

// ranks returns the first merge that makes each token.
func (v *vocabulary) ranks() map[string]int {
	ranks := make(map[string]int, len(v.Tokens))
	for rank, pair := range slices.Backward(v.Merges) {
		ranks[pair[0]+pair[1]] = rank
	}
	return ranks
}

// chooseWordRule sets the nearest rule, and returns what llama.cpp then lacks of the tokenizer.
func (v *vocabulary) chooseWordRule() (lacking []string) {
	lacking = slices.Clone(v.Others)
	if len(v.tok.Prefix()) > 0 && !v.addsBOS {
		lacking = append(lacking, "the tokens that it puts before a text")
	}
	if v.ByteLevel && v.SpaceFirst {
		lacking = append(lacking, "the space that it puts before a text")
	}
	v.wordRule = "default"
	exact := len(v.Patterns) == 0
	if v.ByteLevel {
		v.wordRule, exact = wordRules[0].name, len(v.Merges) == 0 // Without merges, words make no difference.
	}
	for _, rule := range wordRules {
		if v.ByteLevel && slices.Equal(rule.patterns, v.Patterns) {
			v.wordRule, exact = rule.name, true
			if rule.ignoreMerges == v.IgnoreMerges {
				break
			}
		}
	}
	if !exact {
		lacking = append(lacking, "its way of splitting words")
	}
	return lacking
}

func (v *vocabulary) has(id int32) bool { return id >= 0 && int(id) < len(v.Tokens) }

// describe sets the tokenizer's keys. Ends are the tokens that end a text, in order of importance.
func (v *vocabulary) describe(file *gguf.File, ends []int32) {
	texts, kinds := make([]string, len(v.Tokens)), make([]int32, len(v.Tokens))
	for id, token := range v.Tokens {
		texts[id], kinds[id] = token.Text, tokenTypes[token.Kind]
		if token.Text == "" {
			texts[id], kinds[id] = fmt.Sprintf("[unused token %d]", id), unusedTokenType
		}
	}
	gguf.Set(file, "tokenizer.ggml.pre", v.wordRule)
	gguf.Set(file, "tokenizer.ggml.tokens", texts)
	gguf.Set(file, "tokenizer.ggml.token_type", kinds)
	if v.ByteLevel {
		merges := make([]string, len(v.Merges))
		for rank, pair := range v.Merges {
			merges[rank] = pair[0] + " " + pair[1]
		}
		gguf.Set(file, "tokenizer.ggml.model", "gpt2")
		gguf.Set(file, "tokenizer.ggml.merges", merges)
	} else {
		gguf.Set(file, "tokenizer.ggml.model", "llama")
		gguf.Set(file, "tokenizer.ggml.scores", v.scores())
		gguf.Set(file, "tokenizer.ggml.add_space_prefix", v.SpaceFirst)
	}
	if unknown := slices.Index(kinds, tokenTypes[tokenizer.Unknown]); unknown >= 0 {
		gguf.Set(file, "tokenizer.ggml.unknown_token_id", uint32(unknown))
	}
	v.describeMarkers(file, ends)
	if template := v.tok.ChatTemplate(); template != "" {
		gguf.Set(file, "tokenizer.chat_template", template)
	}
}

// describeMarkers always names a first and a last token, or llama.cpp would take ordinary ones for them.
func (v *vocabulary) describeMarkers(file *gguf.File, ends []int32) {
	if len(ends) == 0 { // No text in UTF-8 has the byte 0xFF.
		never := slices.IndexFunc(v.Tokens, func(t tokenizer.Token) bool { return v.ByteLevel && t.Text == "ÿ" || t.Text == "<0xFF>" })
		ends = []int32{int32(max(never, 0))}
	}
	bos := v.tok.BOS()
	if !v.has(bos) {
		bos = ends[0]
	}
	gguf.Set(file, "tokenizer.ggml.bos_token_id", uint32(bos))
	gguf.Set(file, "tokenizer.ggml.add_bos_token", v.addsBOS)
	gguf.Set(file, "tokenizer.ggml.add_eos_token", false)
	for i, role := range []string{"eos", "eot", "eom"}[:min(len(ends), 3)] {
		gguf.Set(file, "tokenizer.ggml."+role+"_token_id", uint32(ends[i]))
	}
	gguf.Set(file, "tokenizer.ggml.eos_token_ids", ends) // Ollama reads this one.
}

// scores returns what orders the merges for llama.cpp's SentencePiece, which always
// makes the token of the highest score next.
func (v *vocabulary) scores() []float32 {
	ranks, scores := v.ranks(), make([]float32, len(v.Tokens))
	for id, token := range v.Tokens {
		rank, made := ranks[token.Text]
		if !made {
			rank = len(v.Merges)
		}
		scores[id] = -float32(rank)
	}
	return scores
}

// spell returns the text to which llama.cpp gives these ids. If there is none, because llama.cpp
// puts a space at the start and after each added token and the ids have none there, exact is false.
func (v *vocabulary) spell(ids []int32) (text string, exact bool) {
	if v.ByteLevel || !v.SpaceFirst {
		return v.tok.Decode(ids), true
	}
	var spelt strings.Builder
	stream := v.tok.NewStream(v.tok.Encode("x")) // It is past the start, and so keeps every space.
	exact, spaced := true, true
	for _, id := range ids {
		piece := stream.Next(id)
		added := v.has(id) && v.Tokens[id].Kind != tokenizer.Merged && v.Tokens[id].Kind != tokenizer.Fallback
		if added {
			piece = v.Tokens[id].Text
		} else if spaced {
			exact = exact && strings.HasPrefix(piece, " ")
			piece = strings.TrimPrefix(piece, " ")
		}
		spelt.WriteString(piece)
		spaced = added
	}
	return spelt.String(), exact
}
