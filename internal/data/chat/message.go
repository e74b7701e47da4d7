package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// The roles that every template knows.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
)

// maxMessages bounds a chat, which is rendered twice for each of its answers.
const maxMessages = 4096

// A Chat is a conversation, and the tools that its assistant may call.
type Chat struct {
	Messages []Message
	Tools    json.RawMessage // a list, or nil
}

// A Message is one turn.
type Message struct {
	Role, Content string

	// Unscored keeps an assistant's turn out of the loss.
	Unscored bool

	ToolCalls json.RawMessage // a list, or nil
}

// Parse reads a JSON list of messages, with "role" and "content" as OpenAI
// writes them or "from" and "value" as ShareGPT does. tools may be nil.
func Parse(messages, tools json.RawMessage) (Chat, error) {
	var turns []struct {
		Role, From     string
		Content, Value json.RawMessage
		Weight         *float64
		ToolCalls      json.RawMessage `json:"tool_calls"`
	}
	if err := json.Unmarshal(messages, &turns); err != nil {
		return Chat{}, errors.New(`a chat must be a list of objects that have "role" and "content", or "from" and "value"`)
	}
	if len(turns) > maxMessages {
		return Chat{}, fmt.Errorf("the chat has %d messages and the limit is %d; split it", len(turns), maxMessages)
	}
	c := Chat{Tools: listOrNil(tools)}
	for i, turn := range turns {
		m := Message{Unscored: turn.Weight != nil && *turn.Weight == 0, ToolCalls: listOrNil(turn.ToolCalls)}
		if turn.Content == nil {
			turn.Content = turn.Value
		}
		var err error
		m.Role, err = role(cmp.Or(turn.Role, turn.From))
		if err == nil {
			m.Content, err = content(turn.Content, m.ToolCalls != nil)
		}
		if err != nil {
			return Chat{}, fmt.Errorf("message %d %w", i+1, err)
		}
		c.Messages = append(c.Messages, m)
	}
	return c, nil
}

func role(name string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "system", "developer":
		return System, nil
	case "user", "human":
		return User, nil
	case "assistant", "gpt", "chatgpt", "bot", "model", "bard", "bing", "function_call":
		return Assistant, nil
	case "tool", "function", "ipython", "observation":
		return "tool", nil
	}
	return "", fmt.Errorf(`has the role %.40q; use "system", "user", "assistant" or "tool"`, name)
}

// content reads a string, or a list of parts that are all text.
func content(data json.RawMessage, optional bool) (string, error) {
	if data == nil || string(data) == "null" {
		if optional {
			return "", nil
		}
		return "", errors.New(`has no "content"; give it one, or remove it`)
	}
	var text string
	if json.Unmarshal(data, &text) == nil {
		return text, nil
	}
	var parts []struct{ Type, Text string }
	if json.Unmarshal(data, &parts) != nil {
		return "", errors.New(`has a "content" that is not text; put it in quotes`)
	}
	var joined strings.Builder
	for _, part := range parts {
		if part.Type != "text" {
			return "", fmt.Errorf("has a part of type %.40q; only text can be trained on", part.Type)
		}
		joined.WriteString(part.Text)
	}
	return joined.String(), nil
}

// listOrNil returns data if it is a JSON list that is not empty.
func listOrNil(data json.RawMessage) json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(data, &items) != nil || len(items) == 0 {
		return nil
	}
	return data
}
