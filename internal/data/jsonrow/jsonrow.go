// Package jsonrow finds what a row of a language data set has to teach: a document, a
// prompt and its completion, or a chat. It goes by the keys that published sets use.
package jsonrow

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/jsonvalue"
)

const maxKeys = 4096

// A Kind says which fields of a [Row] hold it.
type Kind uint8

// The kinds of row.
const (
	Document     Kind = iota // Text is scored throughout.
	Completion               // Text is scored, after Prompt.
	Conversation             // Chat has the turns.
	LeftOut                  // Text says why it is not to be learnt.
)

// A Row is one sample's content.
type Row struct {
	Kind         Kind
	Prompt, Text string
	Chat         chat.Chat

	// Guesses say how the row was read, where its keys leave room for doubt.
	Guesses []string

	// Unused are the keys that hold something and were not read.
	Unused []string
}

// The names that each part of a row goes by, in lower case, the likeliest first.
var (
	messagesKeys = []string{"messages", "conversations", "conversation", "chat", "dialog", "dialogue", "contents"}
	chosenKeys   = []string{"chosen", "preferred_output", "chosen_response"}
	questionKeys = []string{"instruction", "question", "query", "prompt", "problem", "user", "human", "input", "inputs"}
	contextKeys  = []string{"input", "context"}
	answerKeys   = []string{"output", "response", "answer", "completion", "solution", "assistant", "target", "targets"}
	systemKeys   = []string{"system", "system_prompt", "system_message", "systeminstruction", "system_instruction"}
	textKeys     = []string{"text", "content"}
	settingKeys  = []string{"tools", "functions", "history", "documents", "enable_thinking", "chat_template_kwargs", "label", "kto_tag", "rejected"}
)

// IsKey reports whether a column of that name can bear on how a row is read.
func IsKey(name string) bool {
	return hasAny([]string{name}, slices.Concat(messagesKeys, chosenKeys, questionKeys, contextKeys, answerKeys, systemKeys, textKeys, settingKeys))
}

// AreChats reports whether rows with these columns can only be prompts or chats, with their answers.
func AreChats(columns []string) bool {
	return hasAny(columns, messagesKeys[:2]) ||
		hasAny(columns, []string{"instruction", "question", "prompt"}) && hasAny(columns, []string{"output", "response", "answer", "completion", "chosen"})
}

// CanRead reports whether rows with these columns have something that a language model can learn.
func CanRead(columns []string) bool {
	return hasAny(columns, slices.Concat(messagesKeys, chosenKeys, textKeys)) || hasAny(columns, questionKeys) && hasAny(columns, answerKeys)
}

func hasAny(columns, keys []string) bool {
	return slices.ContainsFunc(columns, func(name string) bool { return slices.Contains(keys, strings.ToLower(strings.TrimSpace(name))) })
}

// A reader fills a row from an object, and takes each key that it uses.
type reader struct {
	Row
	*jsonvalue.Object
}

func (r *reader) guessf(format string, args ...any) {
	r.Guesses = append(r.Guesses, fmt.Sprintf(format, args...))
}

// Read reads an object, or a bare list of messages.
func Read(data json.RawMessage) (Row, error) {
	if jsonvalue.IsList(data) {
		c, err := chat.Parse(data, nil)
		return Row{Kind: Conversation, Chat: c}, err
	}
	if jsonvalue.HasMoreKeys(data, maxKeys) {
		return Row{}, fmt.Errorf("the row has more than %d keys, which is the limit; write a list of rows, or one to a line", maxKeys)
	}
	o, ok := jsonvalue.NewObject(data)
	if !ok {
		return Row{}, fmt.Errorf(`%.40s is not a JSON object; write rows like {"text": "..."}`, string(data))
	}
	r := &reader{Object: o}
	if err := r.read(); err != nil || r.Kind == LeftOut {
		return r.Row, err
	}
	for _, key := range o.Rest() {
		if !jsonvalue.IsEmpty(o.Value(key)) {
			r.Unused = append(r.Unused, key)
		}
	}
	return r.Row, nil
}

func (r *reader) read() error {
	hasMessages := jsonvalue.IsList(jsonvalue.Unquoted(r.Value(messagesKeys...))) || r.Value(messagesKeys[:2]...) != nil
	hasPair := r.findsPair()
	isCompletion := r.Value("prompt") != nil && r.Value("completion") != nil
	if (hasMessages || hasPair) && r.isUndesirable() {
		return nil
	}
	chosen := r.Value(chosenKeys...)
	switch {
	case jsonvalue.IsString(chosen) || jsonvalue.IsList(chosen) || jsonvalue.IsObject(chosen):
		return r.readPreference()
	case hasMessages:
		return r.readMessages()
	case isCompletion:
		return r.readCompletion("completion")
	case hasPair && (r.Value("instruction") != nil || r.Value("text") == nil): // Alpaca's own "text" repeats its other columns.
		return r.readPair(answerKeys)
	case r.Value(textKeys...) != nil:
		return r.readDocument()
	}
	if CanRead(slices.Concat(r.Nulls, r.Rest())) {
		for _, key := range slices.Concat(messagesKeys, answerKeys, chosenKeys, questionKeys, textKeys) {
			if hasAny(r.Nulls, []string{key}) {
				r.Kind, r.Text = LeftOut, fmt.Sprintf("%q has no value", key)
				return nil
			}
		}
	}
	return &UnknownError{r.Rest()}
}

func (r *reader) findsPair() bool {
	return r.Value(questionKeys...) != nil && r.Value(answerKeys...) != nil
}

// An UnknownError is a row with none of the keys that swarm knows.
type UnknownError struct{ Keys []string }

func (e *UnknownError) Error() string {
	const most = 12
	return fmt.Sprintf(`a row needs "messages", "prompt" and "completion", "instruction" and "output", or "text", and this one has values for %.40q; rename its keys or remove it`,
		e.Keys[:min(len(e.Keys), most)])
}

// takeText takes the first of some keys that the row has. It returns "" if there is none.
func (r *reader) takeText(names ...string) (string, error) {
	key := r.Key(names...)
	if key == "" {
		return "", nil
	}
	value := r.Take(key)
	text, ok := jsonvalue.Text(value)
	if !ok {
		return "", fmt.Errorf("%q is %.40s, which is not a string; put it in quotes", key, string(value))
	}
	return text, nil
}

func (r *reader) readDocument() (err error) {
	key := r.Key(textKeys...)
	if value := r.Value(key); !jsonvalue.IsString(value) {
		return fmt.Errorf("%q is %.40s, which is not a string; put it in quotes", key, string(value))
	}
	if !strings.EqualFold(key, "text") {
		r.guessf("%q is taken as the text", key)
	}
	r.Text, err = r.takeText(textKeys...)
	if r.Text == "" {
		r.Kind, r.Text = LeftOut, fmt.Sprintf("%q has no value", key)
	}
	return err
}

// readCompletion reads a prompt and its answer. Two strings go through no template.
func (r *reader) readCompletion(answerKeys ...string) error {
	if isMessages(r.Value("prompt")) || isMessages(r.Value(answerKeys...)) {
		return r.readChat(r.Take("prompt"), r.Take(answerKeys...))
	}
	prompt, errPrompt := r.takeText("prompt")
	completion, err := r.takeText(answerKeys...)
	r.Kind, r.Prompt, r.Text = Completion, prompt, completion
	return errors.Join(errPrompt, err)
}

// isMessages reports whether data is a message or a list of them, and not text.
func isMessages(data json.RawMessage) bool {
	return jsonvalue.IsList(data) || jsonvalue.IsObject(data)
}
