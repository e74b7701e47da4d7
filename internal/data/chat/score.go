package chat

import (
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/tokenizer"
)

// An Example is the tokens of a chat, or of a prompt and its completion.
type Example struct {
	Tokens []int32
	Scored []bool // the assistant's words or the completion, and their end token

	// Unprinted names, once each, the parts of a chat that its template leaves out.
	Unprinted []string
}

// Example renders and tokenises a chat. Scored is only set for the first limit
// tokens, since a long chat is cut to the context anyway.
func (t *Template) Example(c Chat, limit int) (Example, error) {
	if err := c.check(); err != nil && !t.v1 {
		return Example{}, err
	}
	text, err := t.render(c, history)
	if err != nil {
		return Example{}, err
	}
	e := Example{Tokens: t.tokenizer.Encode(text)}
	e.Scored = make([]bool, len(e.Tokens))
	var places []place
	if !t.v1 {
		places, e.Unprinted = t.trace(c, text)
	}
	callsAreLost := slices.Contains(e.Unprinted, toolCallsName)
	s := scorer{Example: e, tokenizer: t.tokenizer, text: text}
	for i, m := range c.Messages {
		// A turn whose only part is lost would teach the model to answer with nothing.
		isLost := m.ToolCalls != nil && callsAreLost && strings.TrimSpace(m.Content) == ""
		if m.Role != Assistant || m.Unscored || isLost {
			continue
		}
		answer, found := t.aroundWords(m, places, i, text)
		if !found {
			answer, err = t.findTurn(c, i, text, s.at)
		}
		if err != nil {
			return Example{}, err
		}
		if answer.start < answer.end && s.score(answer) >= limit {
			break
		}
	}
	return e, nil
}

// A span is a range of bytes in a rendered chat.
type span struct{ start, end int }

// A scorer marks the tokens of one span after another. It tokenises from the end of the
// last span where that gives the same ids, so its time follows the text's length.
type scorer struct {
	Example
	tokenizer *tokenizer.Tokenizer
	text      string
	at, token int // Tokens[token] begins at text[at].
}

// score returns the index of the token after the span.
func (s *scorer) score(answer span) int {
	if answer.start < s.at {
		s.at, s.token = 0, 0
	}
	through := s.tokenizer.Encode(s.text[s.at:answer.end])
	if s.at > 0 && sharedStart(through, s.Tokens[s.token:]) < len(through) {
		s.at, s.token = 0, 0
		through = s.tokenizer.Encode(s.text[:answer.end])
	}
	rest := Example{Tokens: s.Tokens[s.token:], Scored: s.Scored[s.token:]}
	rest.score(s.tokenizer.Encode(s.text[s.at:answer.start]), len(through))
	end := s.token + len(through)
	if len(through) > 0 && end <= len(s.Tokens) {
		if last := s.tokenizer.Decode(through[len(through)-1:]); strings.HasSuffix(s.text[:answer.end], last) {
			s.at, s.token = answer.end-len(last), end-1
		}
	}
	return end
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
// straddle the boundary, up to end.
func (e Example) score(before []int32, end int) {
	for i := sharedStart(before, e.Tokens); i < min(end, len(e.Tokens)); i++ {
		e.Scored[i] = true
	}
}

func sharedStart[T comparable](a, b []T) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
