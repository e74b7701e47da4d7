package dataset

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/swarm/swarm/internal/data/chat"
)

// This file reads rows as the first release did, faults included, so that its runs
// resume with the samples that they began with.

var errUnreadV1 = errors.New("the first release could not read this row")

// A field is the value of a row's key, which may be of any type.
type field json.RawMessage

func (f *field) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*f = data
	}
	return nil
}

func (f field) isList() bool { return len(f) > 0 && f[0] == '[' }

func (f field) text() (text string, err error) {
	if json.Unmarshal(f, &text) != nil {
		err = errUnreadV1
	}
	return text, err
}

func (b *builder) addRowV1(data []byte) error {
	var row struct{ Text, Prompt, Completion, Messages, Conversations, System, Tools field }
	if json.Unmarshal(data, &row) != nil {
		return errUnreadV1
	}
	if row.Messages == nil {
		row.Messages = row.Conversations
	}
	switch {
	case row.Messages != nil:
		return b.addChatV1(row.System, nil, row.Messages, row.Tools)
	case row.Prompt.isList() && row.Completion.isList():
		return b.addChatV1(row.System, row.Prompt, row.Completion, row.Tools)
	case row.Prompt != nil && row.Completion != nil:
		prompt, errPrompt := row.Prompt.text()
		completion, err := row.Completion.text()
		if err = errors.Join(errPrompt, err); err != nil {
			return err
		}
		return b.addExample(chat.Completion(b.tokenizer, prompt, completion))
	case row.Text != nil:
		text, err := row.Text.text()
		if err != nil {
			return err
		}
		return b.addDocument(text)
	}
	return errUnreadV1
}

// addChatV1 adds messages, after a system text and unscored ones if there are any.
func (b *builder) addChatV1(system, unscored, messages, tools field) error {
	c, err := chat.ParseV1(json.RawMessage(messages), json.RawMessage(tools))
	if err != nil {
		return err
	}
	if unscored != nil {
		before, err := chat.ParseV1(json.RawMessage(unscored), nil)
		if err != nil {
			return err
		}
		for i := range before.Messages {
			before.Messages[i].Unscored = true
		}
		c.Messages = append(before.Messages, c.Messages...)
	}
	if text, _ := system.text(); text != "" && len(c.Messages) > 0 && c.Messages[0].Role != chat.System {
		c.Messages = slices.Insert(c.Messages, 0, chat.Message{Role: chat.System, Content: text})
	}
	return b.addChat(c)
}
