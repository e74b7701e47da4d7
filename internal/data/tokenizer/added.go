package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// An addedToken is found in the text whole, before any splitting or merging.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // not inside a word
	LStrip     bool   `json:"lstrip"`      // takes the whitespace before it
	RStrip     bool   `json:"rstrip"`      // and after it
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// An addedSet is a trie of added tokens, with node 0 as its root.
type addedSet struct {
	edges  map[edge]int32
	tokens map[int32]addedToken // by the node where they end
	starts [256]bool
}

type edge struct{ from, symbol int32 }

func (s *addedSet) add(text string, token addedToken) {
	if text == "" {
		return
	}
	if s.edges == nil {
		s.edges, s.tokens = map[edge]int32{}, map[int32]addedToken{}
	}
	var node int32
	for i := range len(text) {
		e := edge{node, int32(text[i])}
		if s.edges[e] == 0 {
			s.edges[e] = int32(len(s.edges) + 1)
		}
		node = s.edges[e]
	}
	s.starts[text[0]], s.tokens[node] = true, token
}

// longest returns the longest token that text begins with; size is 0 if none.
func (s *addedSet) longest(text string) (token addedToken, size int) {
	var node int32
	for i := range len(text) {
		node = s.edges[edge{node, int32(text[i])}]
		if node == 0 {
			break
		}
		if found, ok := s.tokens[node]; ok {
			token, size = found, i+1
		}
	}
	return token, size
}

// split reports, in order, the tokens in text and the stretches between them.
func (s *addedSet) split(text string, at place, between func(string, place), found func(int32)) {
	done := 0
	for i := 0; s.edges != nil && i < len(text); i++ {
		if !s.starts[text[i]] {
			continue
		}
		token, size := s.longest(text[i:])
		if size == 0 {
			continue
		}
		start, end := i, i+size
		i = end - 1
		if token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		before := text[min(done, start):start]
		if token.LStrip {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if before != "" {
			between(before, at)
		}
		found(token.ID)
		if token.RStrip && end > done {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		done, at = max(done, end), inside
	}
	if done < len(text) {
		between(text[done:], at)
	}
}

func touchesWord(before, after string) bool {
	isWord := func(r rune, _ int) bool {
		return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Join_Control)
	}
	return isWord(utf8.DecodeLastRuneInString(before)) || isWord(utf8.DecodeRuneInString(after))
}
