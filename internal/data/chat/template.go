// Package chat lays out conversations as a model's own Jinja template says,
// and finds the tokens that the assistant is trained on.
package chat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/swarm/swarm/internal/data/tokenizer"
)

// The templates of a model that has none.
const (
	chatML = "{% for message in messages %}" +
		"{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}" +
		"{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
	chatMLAfterBOS = "{{ bos_token }}" + chatML
)

const maxSourceBytes = 256 << 10 // the longest in use have about 20 KB

// A Template is for one goroutine at a time.
type Template struct {
	renderer
	tokenizer *tokenizer.Tokenizer
	end       EndOfTurn
}

// A renderer is a [program], or a [sandbox] with one inside.
type renderer interface {
	render(c Chat, p purpose) (string, error)
	close()
}

// A purpose says how a chat is rendered.
type purpose uint8

const (
	history  purpose = iota // as it stands
	question                // followed by the start of an assistant's turn
	live                    // as a question, with today's date
)

// An EndOfTurn is what follows an assistant's words.
type EndOfTurn struct {
	Text string // such as "<|im_end|>"
	ID   int32  // the special token that Text ends with, or -1 if it is plain text
}

// Source returns the template that tok's chats go through: its own, or else
// ChatML, after BOS if the model expects that.
func Source(tok *tokenizer.Tokenizer) string {
	if slices.Equal(tok.Prefix(), []int32{tok.BOS()}) {
		return cmp.Or(tok.ChatTemplate(), chatMLAfterBOS)
	}
	return cmp.Or(tok.ChatTemplate(), chatML)
}

// New opens the template that [Source] returns.
func New(tok *tokenizer.Tokenizer) (*Template, error) {
	p := newProgram(tok)
	switch {
	case p.Source == chatML || p.Source == chatMLAfterBOS:
		return newTemplate(tok, p)
	case len(p.Source) > maxSourceBytes:
		return nil, fmt.Errorf("the model's chat template is longer than %d KiB; %s", maxSourceBytes>>10, remedy)
	}
	s, err := startSandbox(p)
	if err != nil {
		return nil, fmt.Errorf("starting a process for the model's chat template: %w", err)
	}
	return newTemplate(tok, s)
}

const remedy = "put another in the model's chat_template.jinja"

// newTemplate learns from a trial how r ends a turn.
func newTemplate(tok *tokenizer.Tokenizer, r renderer) (*Template, error) {
	trial, err := r.render(Chat{Messages: []Message{{Role: User, Content: "?"}, {Role: Assistant, Content: marker}}}, history)
	_, after, found := strings.Cut(trial, marker)
	if err != nil || !found {
		r.close()
		return nil, cmp.Or(err, errors.New("the model's chat template leaves out the assistant's words; "+remedy))
	}
	return &Template{r, tok, findEnd(tok, after)}, nil
}

// findEnd takes the first line of what follows the last answer, up to its first
// special token. Anything further ends the whole chat, or asks for another turn.
func findEnd(tok *tokenizer.Tokenizer, after string) EndOfTurn {
	line, _, _ := strings.Cut(strings.TrimLeftFunc(after, unicode.IsSpace), "\n")
	for _, id := range tok.Encode(line) {
		if !tok.IsSpecial(id) {
			continue
		}
		special := tok.Decode([]int32{id})
		if before, _, found := strings.Cut(line, special); found {
			line = before + special
		}
		return EndOfTurn{line, id}
	}
	return EndOfTurn{line, -1}
}

// EndOfTurn returns how the assistant's turns end.
func (t *Template) EndOfTurn() EndOfTurn { return t.end }

// Prompt returns the ids that ask for the assistant's next turn.
func (t *Template) Prompt(messages ...Message) ([]int32, error) {
	text, err := t.render(Chat{Messages: messages}, live)
	return t.tokenizer.Encode(text), err
}

// Close ends the template's process, if it has one.
func (t *Template) Close() { t.close() }
