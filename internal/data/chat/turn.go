package chat

import (
	"slices"
	"strings"
	"unicode"
)

// An answer's span runs from the end of the prompt that asks for it through the mark that
// ends its turn. A template does not say where that is, so the functions here find out.

// marker stands in for a turn's words, to show where a template puts them.
const marker = "\uE000\uE001"

// aroundWords finds a plain answer, whose words stand between the usual opening and end.
// It renders nothing.
func (t *Template) aroundWords(m Message, places []place, i int, text string) (answer span, found bool) {
	opening := strings.TrimRightFunc(t.opening, unicode.IsSpace)
	if places == nil || !places[i].exact() || m.ToolCalls != nil || opening == "" {
		return span{}, false
	}
	words := places[i].span
	before := strings.TrimRightFunc(text[:words.start], unicode.IsSpace)
	answer.start = len(before) + sharedStart([]byte(text[len(before):words.start]), []byte(t.opening[len(opening):]))
	answer.end, found = t.throughEnd(text, words.end)
	return answer, found && strings.HasSuffix(before, opening)
}

// throughEnd moves past the mark that ends a turn, if only whitespace comes before it.
func (t *Template) throughEnd(text string, at int) (end int, found bool) {
	if rest, ok := strings.CutPrefix(strings.TrimLeftFunc(text[at:], unicode.IsSpace), t.end.Text); ok {
		return len(text) - len(rest), true
	}
	return at, false
}

// findTurn finds any answer, by rendering the chat in other ways. It lies after text[from].
func (t *Template) findTurn(c Chat, i int, text string, from int) (span, error) {
	before, turn := t.asLastTurn(c, i)
	if turn != "" && strings.HasPrefix(text, before+turn) {
		if n := t.lengthToEnd(turn); n > 0 {
			return span{len(before), len(before) + n}, nil
		}
	}
	// Some templates lay out a turn differently once more follow it. There, the
	// answer is what changes when it is replaced.
	other, err := t.render(withMarker(c, i), history)
	head, tail, found := strings.Cut(other, marker)
	if !t.v1 && (!found || !strings.HasSuffix(text, tail)) {
		// More than the turn has changed, so its own text is looked for instead.
		answer := turn[:t.lengthToEnd(turn)]
		if start := strings.Index(text[from:], answer); answer != "" && start >= 0 {
			return span{from + start, from + start + len(answer)}, nil
		}
	}
	if !found {
		return span{}, err
	}
	start := sharedStart([]byte(head), []byte(text))
	end, ended := t.throughEnd(text, max(start, len(text)-len(tail)))
	if !ended && !t.v1 { // The chat's last turn may end with another token than the others do.
		end += len(t.specialAt(text[end:]))
	}
	return span{start, end}, nil
}

// specialAt returns the special token that text begins with, or "".
func (t *Template) specialAt(text string) string {
	const longest = 64
	if ids := t.tokenizer.Encode(text[:min(len(text), longest)]); len(ids) > 0 && t.tokenizer.IsSpecial(ids[0]) {
		if special := t.tokenizer.Decode(ids[:1]); strings.HasPrefix(text, special) {
			return special
		}
	}
	return ""
}

// asLastTurn renders the chat as far as message i, and cuts it where that answer begins.
// turn is "" if the template refuses so much of the chat, or hides the place.
func (t *Template) asLastTurn(c Chat, i int) (before, turn string) {
	if i == 0 {
		return "", ""
	}
	before, errBefore := t.render(c.upTo(i), question)
	through, err := t.render(c.upTo(i+1), history)
	if errBefore != nil || err != nil {
		return "", ""
	}
	if turn, ok := strings.CutPrefix(through, before); ok {
		return before, turn
	}
	// Mistral's templates, for one, move the tools and the system's words as the chat grows.
	other, _ := t.render(withMarker(c.upTo(i+1), i), history)
	head, _, found := strings.Cut(other, marker)
	if !found || t.v1 {
		return "", ""
	}
	n := sharedStart([]byte(head), []byte(through))
	return through[:n], through[n:]
}

func withMarker(c Chat, i int) Chat {
	c.Messages = slices.Clone(c.Messages)
	c.Messages[i] = Message{Role: Assistant, Content: marker}
	return c
}

// lengthToEnd returns how much of a turn is the answer: up to the last mark that ends a
// turn or, where a tool call ends with another, all but the whitespace after it.
func (t *Template) lengthToEnd(turn string) int {
	if last := strings.LastIndex(turn, t.end.Text); last >= 0 {
		return last + len(t.end.Text)
	}
	if t.v1 {
		return 0
	}
	return len(strings.TrimRightFunc(turn, unicode.IsSpace))
}
