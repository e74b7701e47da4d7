package dataset

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/chat"
)

// readRows adds JSON objects: one to a line, or else in one list.
func (b *builder) readRows(stored io.Reader, path string) error {
	r := bufio.NewReader(asUTF8(stored))
	head, _ := r.Peek(r.Size())
	isList := bytes.HasPrefix(bytes.TrimSpace(head), []byte("["))
	lines := &lineCounter{r: r}
	d := json.NewDecoder(lines)
	if isList {
		_, _ = d.Token()
	}
	for d.More() {
		var row json.RawMessage
		err := d.Decode(&row)
		if err == nil {
			err = b.addRow(row)
		} else if lines.err != nil {
			err = lines.err
		} else {
			err = notJSON(err)
		}
		if line := lines.advance(d.InputOffset() - int64(len(row))); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, line, err)
		}
	}
	if isList {
		if _, err := d.Token(); err != nil && lines.err == nil {
			return fmt.Errorf("%s, line %d: the list is not closed; the file may be cut short", path, lines.advance(d.InputOffset()))
		}
	}
	if _, err := d.Token(); lines.err != nil {
		return fmt.Errorf("%s: %w", path, lines.err)
	} else if !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s, line %d: more follows a closing bracket; write one JSON object to a line", path, lines.advance(d.InputOffset()))
	}
	return nil
}

func notJSON(cause error) error {
	return fmt.Errorf("the row is not valid JSON (%s); mend or remove it", cause.Error())
}

// A field is the value of a row's key, which may be of any type.
type field json.RawMessage

func (f *field) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*f = data
	}
	return nil
}

func (f field) isList() bool { return len(f) > 0 && f[0] == '[' }

func (f field) text(key string) (text string, err error) {
	if json.Unmarshal(f, &text) != nil {
		err = fmt.Errorf("%q is %s, which is not a string; put it in quotes", key, clip(string(f)))
	}
	return text, err
}

func (b *builder) addRow(data []byte) error {
	var row struct{ Text, Prompt, Completion, Messages, Conversations, System, Tools field }
	if !utf8.Valid(data) {
		return errors.New("the row is not UTF-8; save the file as UTF-8")
	}
	if data[0] != '{' || json.Unmarshal(data, &row) != nil {
		return fmt.Errorf(`%s is not a JSON object; write rows like {"text": "..."}`, clip(string(data)))
	}
	if row.Messages == nil {
		row.Messages = row.Conversations
	}
	switch {
	case row.Messages != nil:
		return b.addChat(row.System, nil, row.Messages, row.Tools)
	case row.Prompt.isList() && row.Completion.isList():
		return b.addChat(row.System, row.Prompt, row.Completion, row.Tools)
	case row.Prompt != nil && row.Completion != nil:
		prompt, errPrompt := row.Prompt.text("prompt")
		completion, err := row.Completion.text("completion")
		if err = errors.Join(errPrompt, err); err != nil {
			return err
		}
		return b.addExample(chat.Completion(b.tokenizer, prompt, completion))
	case row.Text != nil:
		text, err := row.Text.text("text")
		if err != nil {
			return err
		}
		return b.addDocument(text)
	}
	var fields map[string]field
	_ = json.Unmarshal(data, &fields) // it was read above
	maps.DeleteFunc(fields, func(_ string, value field) bool { return value == nil })
	return fmt.Errorf(`a row needs "text", "prompt" and "completion", "messages" or "conversations", and this one has values for [%s]; rename its keys or remove it`,
		listSome(slices.Sorted(maps.Keys(fields))))
}

// addChat adds messages, after a system text and unscored ones if there are any.
func (b *builder) addChat(system, unscored, messages, tools field) error {
	c, err := chat.Parse(json.RawMessage(messages), json.RawMessage(tools))
	if err != nil {
		return err
	}
	if unscored != nil {
		before, err := chat.Parse(json.RawMessage(unscored), nil)
		if err != nil {
			return err
		}
		for i := range before.Messages {
			before.Messages[i].Unscored = true
		}
		c.Messages = append(before.Messages, c.Messages...)
	}
	if len(c.Messages) == 0 {
		return b.addExample(chat.Example{})
	}
	if text, _ := system.text("system"); text != "" && c.Messages[0].Role != chat.System {
		c.Messages = slices.Insert(c.Messages, 0, chat.Message{Role: chat.System, Content: text})
	}
	if b.template == nil {
		b.template, err = chat.New(b.tokenizer)
		if err != nil {
			return err
		}
	}
	e, err := b.template.Example(c, b.format.Context+1)
	if err != nil {
		return err
	}
	return b.addExample(e)
}
