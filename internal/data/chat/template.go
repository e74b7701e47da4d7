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

const maxSourceBytes = 256 << 10 // the longest in use have about 20 KB

// A Template is for one goroutine at a time.
type Template struct {
	renderer  renderer
	tokenizer *tokenizer.Tokenizer
	v1        bool // See [NewV1].

	end     EndOfTurn
	opening string    // It stands between a user's words and the answer. It is "" if that is not known.
	form    *callForm // It is nil until a chat has a tool call.
}

// A renderer is a [program], or a [sandbox] with one inside.
type renderer interface {
	render(request) (string, error)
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

// Source returns the template that tok's chats go through: its own, or else ChatML.
func Source(tok *tokenizer.Tokenizer) string { return cmp.Or(tok.ChatTemplate(), fallback(tok)) }

// New opens the template that [Source] returns.
func New(tok *tokenizer.Tokenizer) (*Template, error) {
	return open(tok, &program{Source: Source(tok), Tokens: tok.SpecialTokens()})
}

// open runs swarm's own templates in this process, and any other in a sandbox.
func open(tok *tokenizer.Tokenizer, p *program) (*Template, error) {
	switch {
	case p.Source == fallback(tok) || p.Source == afterBOS(tok, chatMLV1):
		return newTemplate(tok, p, p.V1)
	case len(p.Source) > maxSourceBytes:
		return nil, fmt.Errorf("the model's chat template is longer than %d KiB; %s", maxSourceBytes>>10, remedy)
	}
	s, err := startSandbox(p)
	if err != nil {
		return nil, fmt.Errorf("starting a process for the model's chat template: %w", err)
	}
	return newTemplate(tok, s, p.V1)
}

const remedy = "put another in the model's chat_template.jinja"

// newTemplate learns from trials how r begins and ends an answer.
func newTemplate(tok *tokenizer.Tokenizer, r renderer, v1 bool) (*Template, error) {
	t := &Template{renderer: r, tokenizer: tok, v1: v1}
	trial, err := t.render(Chat{Messages: []Message{{Role: User, Content: "?"}, {Role: Assistant, Content: marker}}}, history)
	_, after, found := strings.Cut(trial, marker)
	if err != nil || !found {
		r.close()
		return nil, cmp.Or(err, errors.New("the model's chat template leaves out the assistant's words; "+remedy))
	}
	t.end = findEnd(tok, after)
	trial, _ = t.render(Chat{Messages: []Message{{Role: User, Content: marker}}}, question) // Without it, answers are found more slowly.
	_, t.opening, _ = strings.Cut(trial, marker)
	return t, nil
}

func (t *Template) render(c Chat, why purpose) (string, error) {
	if t.form == nil && !t.v1 && slices.ContainsFunc(c.Messages, func(m Message) bool { return m.ToolCalls != nil }) {
		t.form = t.findCallForm()
	}
	return t.renderer.render(request{c, why, *cmp.Or(t.form, new(callForm))})
}

// findCallForm tries a call in each form, and keeps that which leaves no trace of Python's
// own spelling: "None" for the content, or single quotes in the arguments.
func (t *Template) findCallForm() *callForm {
	const id = `"123456789"` // Mistral's templates ask for nine characters.
	c := Chat{Messages: []Message{
		{Role: User, Content: "?"},
		{Role: Assistant, Data: []byte("null"), ToolCalls: []byte(`[{"id": ` + id + `, "type": "function", "function": {"name": "f", "arguments": {"k": "v"}}}]`)},
		{Role: Tool, Content: "7", Fields: []Field{{"tool_call_id", []byte(id)}}},
		{Role: Assistant, Content: "!"},
	}}
	var form callForm
	try := func(f callForm) (string, bool) {
		text, err := t.renderer.render(request{c, history, f})
		return text, err == nil
	}
	plain, _ := try(form)
	text, ok := try(callForm{NullContent: true})
	form.NullContent = ok && strings.Count(text, "None") <= strings.Count(plain, "None")
	text, _ = try(form)
	form.TextArguments = strings.Contains(text, "{'k': 'v'}")
	return &form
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
func (t *Template) Close() { t.renderer.close() }
