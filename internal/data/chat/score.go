package chat

import (
	"slices"
	"strings"
	"unicode"

	"github.com/swarm/swarm/internal/data/tokenizer"
)

// marker stands in for a turn's words, to show where a template puts them.
const marker = "\uE000\uE001"

// An Example is the tokens of a chat, or of a prompt and its completion.
type Example struct {
	Tokens []int32
	Scored []bool // the assistant's words or the completion, and their end token
}

// Example renders and tokenises a chat. Scored is only set for the first limit
// tokens, since a long chat is cut to the context anyway.
func (t *Template) Example(c Chat, limit int) (Example, error) {
	text, err := t.render(c, history)
	if err != nil {
		return Example{}, err
	}
	e := Example{Tokens: t.tokenizer.Encode(text)}
	e.Scored = make([]bool, len(e.Tokens))
	for i, m := range c.Messages {
		if m.Role != Assistant || m.Unscored {
			continue
		}
		start, end, err := t.turn(c, i, text)
		if err != nil {
			return Example{}, err
		}
		if start < end && e.score(t.tokenizer.Encode(text[:start]), len(t.tokenizer.Encode(text[:end]))) >= limit {
			break
		}
	}
	return e, nil
}

// turn returns where in text, the whole chat, the words of message i begin,
// and where the mark that ends them ends.
func (t *Template) turn(c Chat, i int, text string) (start, end int, err error) {
	if i > 0 {
		before, errBefore := t.render(Chat{c.Messages[:i], c.Tools}, question)
		through, err := t.render(Chat{c.Messages[:i+1], c.Tools}, history)
		if errBefore == nil && err == nil && strings.HasPrefix(text, through) && strings.HasPrefix(through, before) {
			if last := strings.LastIndex(through[len(before):], t.end.Text); last >= 0 {
				return len(before), len(before) + last + len(t.end.Text), nil
			}
		}
	}
	// Some templates lay out a turn differently once more follow it. There, the
	// words are what changes when they are replaced.
	marked := Chat{slices.Clone(c.Messages), c.Tools}
	marked.Messages[i] = Message{Role: Assistant, Content: marker}
	other, err := t.render(marked, history)
	before, after, found := strings.Cut(other, marker)
	if err != nil || !found {
		return 0, 0, err
	}
	start = sharedStart([]byte(before), []byte(text))
	end = max(start, len(text)-len(after))
	if rest, ok := strings.CutPrefix(strings.TrimLeftFunc(text[end:], unicode.IsSpace), t.end.Text); ok {
		end = len(text) - len(rest)
	}
	return start, end, nil
}

// Completion tokenises a prompt and its completion as one text, between the
// tokenizer's prefix and its EOS.
func Completion(tok *tokenizer.Tokenizer, prompt, completion string) Example {
	e := Example{Tokens: append(tok.Prefix(), tok.Encode(prompt+completion)...)}
	if tok.EOS() >= 0 && (len(e.Tokens) == 0 || e.Tokens[len(e.Tokens)-1] != tok.EOS()) {
		e.Tokens = append(e.Tokens, tok.EOS())
	}
	e.Scored = make([]bool, len(e.Tokens))
	e.score(append(tok.Prefix(), tok.Encode(prompt)...), len(e.Tokens))
	return e
}

// score marks the tokens from the first that is not also before's, which may
// straddle the boundary, up to end. It returns end.
func (e Example) score(before []int32, end int) int {
	for i := sharedStart(before, e.Tokens); i < min(end, len(e.Tokens)); i++ {
		e.Scored[i] = true
	}
	return end
}

func sharedStart[T comparable](a, b []T) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
