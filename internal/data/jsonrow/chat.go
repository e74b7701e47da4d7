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

func (r *reader) readMessages() error {
	key := r.Key(messagesKeys...)
	messages := jsonvalue.Unquoted(r.Take(key))
	turns, _ := jsonvalue.List(messages, 0)
	if len(turns) == 0 {
		return r.readChat(nil, messages)
	}
	if first, ok := jsonvalue.NewObject(turns[0]); ok && !(&reader{Object: first}).findsPair() {
		return r.readChat(nil, messages)
	}
	r.guessf("%q is taken as the user's and the assistant's words by turns", key)
	if err := r.addTurns(key, messages); err != nil {
		return err
	}
	return r.finishChat()
}

// readChat reads turns that are only read, and then turns whose answers are learnt. Each
// is a list of messages, one message, or one turn's words.
func (r *reader) readChat(prompt, answer json.RawMessage) error {
	if prompt != nil {
		if err := r.addMessages(prompt, chat.User); err != nil {
			return err
		}
	}
	for i := range r.Chat.Messages {
		r.Chat.Messages[i].Unscored = true
	}
	if prompt == nil && !jsonvalue.IsList(answer) {
		return errors.New(`a chat must be a list of objects that have "role" and "content", or "from" and "value"`)
	}
	if err := r.addMessages(answer, chat.Assistant); err != nil {
		return err
	}
	return r.finishChat()
}

func (r *reader) addMessages(data json.RawMessage, roleOfText string) error {
	if text, ok := jsonvalue.Text(data); ok {
		r.add(roleOfText, text)
		return nil
	}
	if jsonvalue.IsObject(data) {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	c, err := chat.Parse(data, nil)
	r.Chat.Messages = append(r.Chat.Messages, c.Messages...)
	return err
}

func (r *reader) add(role, words string) {
	r.Chat.Messages = append(r.Chat.Messages, chat.Message{Role: role, Content: words})
}

// addTurns reads a list that names no roles. Its items are strings, pairs of strings, or
// objects with a question and an answer.
func (r *reader) addTurns(key string, data json.RawMessage) error {
	turns, ok := jsonvalue.List(data, chat.MaxMessages)
	for i := 0; ok && i < len(turns); i++ {
		if o, isObject := jsonvalue.NewObject(turns[i]); isObject {
			if system, _ := jsonvalue.Text(o.Take(systemKeys...)); system != "" {
				r.add(chat.System, system)
			}
			turns[i] = fmt.Appendf(nil, "[%s,%s]", o.Take(questionKeys...), o.Take(answerKeys...))
			r.Unused = append(r.Unused, slices.DeleteFunc(o.Rest(), func(name string) bool { return i > 0 })...)
		}
		var pair []string
		if text, isText := jsonvalue.Text(turns[i]); isText {
			r.add([]string{chat.User, chat.Assistant}[i%2], text)
		} else if ok = json.Unmarshal(turns[i], &pair) == nil && len(pair) == 2; ok {
			r.add(chat.User, pair[0])
			r.add(chat.Assistant, pair[1])
		}
	}
	if !ok {
		return fmt.Errorf(`%q is not a list of questions and answers; write it as "messages", each with "role" and "content"`, key)
	}
	return nil
}

// readPair reads a question and its answer as a chat, as Alpaca's rows are read.
func (r *reader) readPair(answerKeys []string) error {
	if history := jsonvalue.Unquoted(r.Take("history")); !jsonvalue.IsEmpty(history) {
		if r.addTurns("history", history) != nil {
			r.Chat.Messages = nil
			if err := r.addMessages(history, chat.User); err != nil {
				return fmt.Errorf(`in "history", %w`, err)
			}
		}
	}
	questionKey, answerKey := r.Key(questionKeys...), r.Key(answerKeys...)
	if isMessages(r.Value(questionKey)) {
		return r.readChat(r.Take(questionKey), r.Take(answerKey))
	}
	question, errQuestion := r.takeText(questionKeys...)
	var context string
	if key := r.Key(contextKeys...); jsonvalue.IsString(r.Value(key)) {
		context, _ = r.takeText(contextKeys...)
		if strings.TrimSpace(context) != "" {
			r.guessf("%q follows the user's words, after a blank line", key)
			question = strings.TrimPrefix(question+"\n\n"+context, "\n\n")
		}
	}
	answer, err := r.takeText(answerKeys...)
	r.Guesses = slices.Insert(r.Guesses, 0, fmt.Sprintf("%q is taken as the user's turn, and %q as the assistant's", questionKey, answerKey))
	r.add(chat.User, question)
	r.add(chat.Assistant, answer)
	return errors.Join(errQuestion, err, r.finishChat())
}

// finishChat adds what stands beside the turns: a system text, tools, and the template's arguments.
func (r *reader) finishChat() error {
	r.Kind = Conversation
	c := &r.Chat
	if key := r.Key(systemKeys...); key != "" && len(c.Messages) > 0 {
		system, ok := systemText(r.Value(key))
		if ok && system != "" && c.Messages[0].Role != chat.System {
			c.Messages = slices.Insert(c.Messages, 0, chat.Message{Role: chat.System, Content: system})
		}
		if ok && (system == "" || c.Messages[0].Content == system) {
			r.Take(key)
		}
	}
	for _, name := range []string{"documents", "enable_thinking"} {
		if value := r.Take(name); value != nil {
			c.Variables = append(c.Variables, chat.Field{Name: name, Value: value})
		}
	}
	if arguments, ok := jsonvalue.NewObject(jsonvalue.Unquoted(r.Value("chat_template_kwargs"))); ok {
		r.Take("chat_template_kwargs")
		for _, name := range arguments.Rest() {
			c.Variables = append(c.Variables, chat.Field{Name: name, Value: arguments.Value(name)})
		}
	}
	return r.readTools()
}

// systemText reads a string, or Gemini's message with no role.
func systemText(data json.RawMessage) (string, bool) {
	if o, ok := jsonvalue.NewObject(data); ok && o.Value("parts") != nil {
		c, err := chat.Parse(fmt.Appendf(nil, `[{"role": "system", "parts": %s}]`, o.Value("parts")), nil)
		if err == nil {
			return c.Messages[0].Content, true
		}
	}
	return jsonvalue.Text(data)
}

// readTools takes a list of definitions or one alone, also as JSON in a string. OpenAI's older
// "functions" are wrapped as tools. Anything else stays among the unused keys.
func (r *reader) readTools() error {
	const maxTools = 4096
	key := r.Key("tools", "functions")
	data := jsonvalue.Unquoted(r.Value(key))
	if jsonvalue.IsObject(data) {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	tools, ok := jsonvalue.List(data, maxTools)
	switch {
	case len(tools) > maxTools:
		return fmt.Errorf("the row has more than %d tools, which is the limit; remove some", maxTools)
	case !ok:
		return nil
	}
	var list []string
	for _, tool := range tools {
		tool = jsonvalue.Unquoted(tool)
		if !jsonvalue.IsObject(tool) {
			return nil
		}
		if strings.EqualFold(key, "functions") {
			tool = fmt.Appendf(nil, `{"type": "function", "function": %s}`, tool)
		}
		list = append(list, string(tool))
	}
	r.Take(key)
	if list != nil {
		r.Chat.Tools = json.RawMessage("[" + strings.Join(list, ",") + "]")
	}
	return nil
}
