package jsonrow

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/jsonvalue"
)

// Preference rows say which answers are better. swarm learns the good ones as ordinary
// answers, and never the bad ones.

// isUndesirable leaves out a row that KTO marks as a bad answer. A "label" of 0 or 1 is no
// such mark, since it is as likely to be a class.
func (r *reader) isUndesirable() bool {
	key := r.Key("kto_tag", "label")
	value := r.Value(key)
	good, isFlag := jsonvalue.Flag(value)
	if !isFlag || strings.EqualFold(key, "label") && strings.ContainsAny(string(value), "01") {
		return false
	}
	r.Take(key)
	r.guessf("%q marks good and bad answers; swarm does no preference training, and learns the good ones as they are", key)
	if !good {
		r.Kind, r.Text = LeftOut, fmt.Sprintf("%q is false", key)
	}
	return !good
}

func (r *reader) readPreference() error {
	key := r.Key(chosenKeys...)
	r.guessf("%q is the better of two answers; swarm does no preference training, and learns it as it is", key)
	if c, err := chat.Parse(jsonvalue.Unquoted(r.Value(key)), nil); err == nil && len(c.Messages) > 1 && c.Messages[0].Role != chat.Assistant {
		return r.readChosenChat(key)
	}
	if request, ok := jsonvalue.NewObject(r.Value("input")); ok && request.Value("messages") != nil { // OpenAI's form.
		r.Take("input")
		r.Chat.Tools = request.Value("tools")
		return r.readChat(request.Value("messages"), r.Take(key))
	}
	switch {
	case r.Value(messagesKeys...) != nil:
		return r.readChat(jsonvalue.Unquoted(r.Take(messagesKeys...)), r.Take(key))
	case r.Value("prompt") != nil:
		return r.readCompletion(chosenKeys...)
	case r.Value(questionKeys...) != nil:
		return r.readPair(chosenKeys)
	}
	chosen, err := r.takeText(chosenKeys...)
	rejected, _ := jsonvalue.Text(r.Value("rejected"))
	n := sharedWords(chosen, rejected)
	r.Kind, r.Prompt, r.Text = Completion, chosen[:n], chosen[n:]
	return err
}

// readChosenChat reads a whole chat, of which only what follows the user's last turn was chosen.
func (r *reader) readChosenChat(key string) error {
	if err := r.readChat(nil, jsonvalue.Unquoted(r.Take(key))); err != nil {
		return err
	}
	asked := false
	for i, m := range slices.Backward(r.Chat.Messages) {
		asked = asked || m.Role == chat.User
		r.Chat.Messages[i].Unscored = m.Unscored || asked
	}
	return nil
}

// sharedWords returns the length of the whole words that two texts begin with, which is
// the prompt where a row has none of its own.
func sharedWords(a, b string) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return max(0, strings.LastIndexFunc(a[:n], unicode.IsSpace))
}
