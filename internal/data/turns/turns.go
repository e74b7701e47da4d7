// Package turns learns by trial what a chat template puts around the messages of a
// plain conversation, for programs that cannot run the template itself.
package turns

import (
	"errors"
	"fmt"
	"strings"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

// SystemMark stands for the system message in a [Form]. Marks are plain letters,
// which every tokenizer keeps and no template trims.
const SystemMark = "Xsystemwordsx"

// A Form is the text between the messages of a chat that asks for an answer.
type Form struct {
	// These come before a user's message, by its place among the user's messages.
	// Middle and Last begin with the end of the answer before them.
	Only, First, Middle, Last string

	Answer string // between a user's message and its answer
	Prompt string // after the last message
}

// Sample returns a chat of so many questions, all but the last one answered.
func Sample(questions int, system bool) (messages []chat.Message) {
	if system {
		messages = append(messages, chat.Message{Role: chat.System, Content: SystemMark})
	}
	for i := range questions {
		messages = append(messages,
			chat.Message{Role: chat.User, Content: fmt.Sprintf("Xquestion%cx", 'a'+i)},
			chat.Message{Role: chat.Assistant, Content: fmt.Sprintf("Xanswer%cx", 'a'+i)})
	}
	return messages[:len(messages)-1]
}

// A Renderer returns the text that asks for the answer to a chat.
type Renderer func(messages ...chat.Message) (string, error)

// Learn returns the form of chats with or without a system message.
func Learn(render Renderer, system bool) (Form, error) {
	short, err := gaps(render, Sample(1, system))
	if err != nil {
		return Form{}, err
	}
	long, err := gaps(render, Sample(3, system))
	if err != nil {
		return Form{}, err
	}
	return Form{Only: short[0], Prompt: short[1], First: long[0], Answer: long[1], Middle: long[2], Last: long[4]}, nil
}

// gaps returns the text before each question and answer, and then that after the last.
func gaps(render Renderer, messages []chat.Message) (gaps []string, err error) {
	text, err := render(messages...)
	if err != nil {
		return nil, err
	}
	for _, m := range messages {
		if m.Role == chat.System {
			continue
		}
		before, after, found := strings.Cut(text, m.Content)
		if !found {
			return nil, errors.New("the model's chat template leaves out or rewrites a message")
		}
		gaps, text = append(gaps, before), after
	}
	return append(gaps, text), nil
}

// shortestStop is the fewest bytes of a stop. A shorter one, such as a full stop, would occur inside answers.
const shortestStop = 4

// Opening returns the start of a stop such as <|im_end|>, or else all of it. A model that spells
// such a mark letter by letter often misspells the rest, or goes straight on to <|im_start|>.
func Opening(stop string) string {
	if strings.HasPrefix(stop, "<|") {
		return strings.ToValidUTF8(stop[:min(len(stop), shortestStop)], "")
	}
	return stop
}

// Stop returns the plain text that ends an answer, or "" if only a token does.
func Stop(t *chat.Template, tok *tokenizer.Tokenizer) string {
	end := t.EndOfTurn()
	if end.ID >= 0 {
		plain := strings.TrimSpace(strings.TrimSuffix(end.Text, tok.Decode([]int32{end.ID})))
		if len(plain) < shortestStop {
			return ""
		}
		return plain
	}
	if end.Text != "" {
		return end.Text
	}
	// Nothing but white space closes a turn, so an answer ends where the user's next begins.
	form, err := Learn(func(messages ...chat.Message) (string, error) {
		ids, err := t.Prompt(messages...)
		return tok.Decode(ids), err
	}, false)
	if err != nil || len(strings.TrimSpace(form.Last)) < shortestStop {
		return ""
	}
	return strings.TrimRight(form.Last, " \n")
}
