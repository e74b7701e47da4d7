package chat

import (
	"encoding/json"
	"slices"
)

// The roles that every template knows, and that of a tool's result.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// A Chat is a conversation, and the tools that its assistant may call.
type Chat struct {
	Messages []Message
	Tools    json.RawMessage // It is a list, or nil.

	// Variables are further arguments of apply_chat_template, such as enable_thinking.
	Variables []Field
}

// A Message is one turn.
type Message struct {
	Role, Content string

	// Unscored keeps an assistant's turn out of the loss.
	Unscored bool

	ToolCalls json.RawMessage // It is a list, or nil.

	// Data, if not nil, is content that is not text: null beside tool calls, or a tool's result.
	Data json.RawMessage

	// Fields are the message's other keys, such as "name" and "reasoning_content".
	Fields []Field
}

// A Field is a name, and a value in valid JSON.
type Field struct {
	Name  string
	Value json.RawMessage
}

// upTo returns the chat as it stood after n messages.
func (c Chat) upTo(n int) Chat {
	c.Messages = c.Messages[:n]
	return c
}

// edited returns a copy in which edit has changed each message. edit may replace a
// message's Fields, and must not write into them.
func (c Chat) edited(edit func(i int, m *Message)) Chat {
	c.Messages = slices.Clone(c.Messages)
	for i := range c.Messages {
		edit(i, &c.Messages[i])
	}
	return c
}
