package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/swarm/swarm/internal/data/jsonvalue"
)

// Limits on a chat. It is rendered once more for each name among its fields and variables.
const (
	MaxMessages = 4096
	maxFields   = 32
)

var (
	errNoMessages = errors.New(`a chat must be a list of objects that have "role" and "content", or "from" and "value"`)
	errManyFields = fmt.Errorf("the chat's messages and its template's arguments have more than %d names beside role and content, which is the limit; remove some", maxFields)
)

// Parse reads a JSON list of messages, as OpenAI, ShareGPT or Gemini write them.
// tools is a JSON list, or nil.
func Parse(messages, tools json.RawMessage) (Chat, error) {
	if len(messages) > maxTextBytes {
		return Chat{}, fmt.Errorf("the chat is longer than %d MiB, which is the limit; split it", maxTextBytes>>20)
	}
	turns, ok := jsonvalue.List(messages, MaxMessages)
	if !ok || tools != nil && !json.Valid(tools) {
		return Chat{}, errNoMessages
	}
	c := Chat{Tools: tools}
	if jsonvalue.IsEmpty(tools) {
		c.Tools = nil
	}
	for i, turn := range turns {
		if jsonvalue.HasMoreKeys(turn, MaxMessages) {
			return Chat{}, errManyFields
		}
		fields, ok := jsonvalue.NewObject(turn)
		if !ok {
			return Chat{}, errNoMessages
		}
		m, err := parseMessage(fields)
		if err != nil {
			return Chat{}, fmt.Errorf("message %d %w", i+1, err)
		}
		c.Messages = append(c.Messages, m)
	}
	return c, c.check()
}

func (c Chat) check() error {
	if len(c.Messages) > MaxMessages {
		return fmt.Errorf("the chat has more than %d messages, which is the limit; split it", MaxMessages)
	}
	if len(c.fieldNames())+len(c.Variables) > maxFields {
		return errManyFields
	}
	return nil
}

// fieldNames returns each name among the messages' fields once, up to one past the limit.
func (c Chat) fieldNames() (names []string) {
	seen := map[string]bool{}
	for _, m := range c.Messages {
		for _, f := range m.Fields {
			if !seen[f.Name] && len(names) <= maxFields {
				seen[f.Name] = true
				names = append(names, f.Name)
			}
		}
	}
	return names
}

func parseMessage(o *jsonvalue.Object) (m Message, err error) {
	speaker, _ := jsonvalue.Text(o.Take("role", "from", "speaker", "author"))
	m.Role, err = role(speaker)
	if err != nil {
		return m, err
	}
	m.Unscored = isUnscored(o)
	m.ToolCalls, err = toolCalls(o.Take("tool_calls", "function_call"))
	if err != nil {
		return m, err
	}
	words := o.Take("content", "value", "parts", "text", "message")
	for _, name := range o.Rest() {
		m.Fields = append(m.Fields, Field{name, o.Value(name)})
	}
	if strings.EqualFold(speaker, "function_call") || strings.EqualFold(speaker, "tool_call") {
		if calls, err := toolCalls(words); err == nil && calls != nil && m.ToolCalls == nil { // ShareGPT has the call as the turn's value.
			m.ToolCalls, words = calls, nil
		}
	}
	if words == nil && m.ToolCalls != nil {
		m.Data = json.RawMessage("null")
		return m, nil
	}
	m.Content, err = content(words)
	if err != nil && words != nil && m.Role == Tool {
		m.Data, err = words, nil
	}
	return m, err
}

func role(name string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "system", "developer":
		return System, nil
	case "user", "human", "prompter":
		return User, nil
	case "assistant", "gpt", "chatgpt", "bot", "model", "bard", "bing", "ai", "function_call", "tool_call":
		return Assistant, nil
	case "tool", "function", "ipython", "observation", "tool_response", "function_response", "function-response":
		return Tool, nil
	}
	return "", fmt.Errorf(`has the role %.40q; use "system", "user", "assistant" or "tool"`, name)
}

// isUnscored knows the marks of OpenAI ("weight"), Axolotl ("train"), ms-swift ("loss") and torchtune ("masked").
func isUnscored(o *jsonvalue.Object) (unscored bool) {
	for _, name := range []string{"weight", "train", "training", "loss", "masked"} {
		if set, ok := jsonvalue.Flag(o.Value(name)); ok {
			o.Take(name)
			unscored = unscored || set == (name == "masked")
		}
	}
	return unscored
}

// toolCalls returns a list of {"type": "function", "function": {...}}, or nil. data may be
// one call, may lack that wrapping, and may be JSON within a string.
func toolCalls(data json.RawMessage) (json.RawMessage, error) {
	data = jsonvalue.Unquoted(data)
	if jsonvalue.IsEmpty(data) {
		return nil, nil
	}
	calls, ok := jsonvalue.List(data, MaxMessages)
	if !ok {
		calls = []json.RawMessage{data}
	}
	if len(calls) > MaxMessages {
		return nil, fmt.Errorf("has more than %d tool calls, which is the limit; split it", MaxMessages)
	}
	parts := make([][]byte, len(calls))
	for i, call := range calls {
		parts[i] = jsonvalue.Unquoted(call)
		switch o, ok := jsonvalue.NewObject(parts[i]); {
		case ok && isNamed(jsonvalue.NewObject(o.Value("function"))):
		case isNamed(o, ok) && o.Value("id") != nil:
			parts[i] = fmt.Appendf(nil, `{"id": %s, "type": "function", "function": %s}`, o.Value("id"), parts[i])
		case isNamed(o, ok):
			parts[i] = fmt.Appendf(nil, `{"type": "function", "function": %s}`, parts[i])
		default:
			return nil, errors.New(`has "tool_calls" that are not a list of {"function": {"name": ..., "arguments": ...}}; mend or remove them`)
		}
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(","))), nil
}

func isNamed(o *jsonvalue.Object, isObject bool) bool {
	return isObject && !jsonvalue.IsEmpty(o.Value("name"))
}

// content reads a string, a number, or a list of parts that are all text.
func content(data json.RawMessage) (string, error) {
	if data == nil {
		return "", errors.New(`has no "content"; give it one, or remove it`)
	}
	if text, ok := jsonvalue.Text(data); ok {
		return text, nil
	}
	parts, ok := jsonvalue.List(data, MaxMessages)
	switch {
	case !ok:
		return "", errors.New(`has a "content" that is not text; put it in quotes`)
	case len(parts) > MaxMessages:
		return "", fmt.Errorf("has more than %d parts, which is the limit; join them", MaxMessages)
	}
	var joined strings.Builder
	for _, part := range parts {
		if o, ok := jsonvalue.NewObject(part); ok {
			kind, _ := jsonvalue.Text(o.Value("type"))
			if kind != "" && kind != "text" && kind != "input_text" && kind != "output_text" {
				return "", fmt.Errorf("has a part of type %.40q; only text can be trained on", kind)
			}
			part = o.Take("text", "value", "content")
		}
		text, ok := jsonvalue.Text(part)
		if !ok {
			return "", errors.New(`has a part with no "text"; give it one, or remove it`)
		}
		joined.WriteString(text)
	}
	return joined.String(), nil
}
