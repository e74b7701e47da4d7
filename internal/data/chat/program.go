package chat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"

	"github.com/swarm/swarm/internal/data/tokenizer"
)

// A program is a Jinja template that runs in this process, with no limits.
type program struct {
	Source string
	Tokens map[string]string // "bos_token" and the like

	compiled *jinja.Template // nil until the first chat
}

func newProgram(tok *tokenizer.Tokenizer) *program {
	return &program{Source: Source(tok), Tokens: tok.SpecialTokens()}
}

func (*program) close() {}

func (p *program) render(c Chat, why purpose) (text string, err error) {
	if p.compiled == nil {
		// Jinja itself reads every line end as \n, and drops one at the end.
		source := strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(p.Source), "\n")
		p.compiled, err = guard(func() (*jinja.Template, error) { return jinja.Compile(source) })
		if err != nil {
			return "", fmt.Errorf("the model's chat template cannot be read: %w; %s", err, remedy)
		}
	}
	text, err = guard(func() (string, error) { return p.compiled.RenderValues(p.variables(c, why)) })
	if err != nil {
		return "", fmt.Errorf("the model's chat template refuses the chat: %.500s", err.Error())
	}
	return text, nil
}

// guard turns the Jinja library's panics into errors.
func guard[T any](call func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return call()
}

// variables returns what transformers gives a template. They are new each
// time, since a template may change them.
func (p *program) variables(c Chat, why purpose) map[string]jinja.Value {
	messages := make([]jinja.Value, len(c.Messages))
	for i, m := range c.Messages {
		messages[i] = jinja.NewDict()
		fields := messages[i].AsDict()
		fields.Set("role", jinja.NewString(m.Role))
		fields.Set("content", jinja.NewString(m.Content))
		if m.ToolCalls != nil {
			fields.Set("tool_calls", fromJSON(m.ToolCalls))
		}
	}
	values := map[string]jinja.Value{
		"messages":              jinja.NewList(messages),
		"tools":                 fromJSON(c.Tools),
		"add_generation_prompt": jinja.NewBool(why != history),
	}
	for name, text := range p.Tokens {
		values[name] = jinja.NewString(text)
	}
	if why != live {
		values["strftime_now"] = jinja.NewCallable("strftime_now", trainingDate)
	}
	return values
}

// fromJSON converts valid JSON; nil is none.
func fromJSON(data json.RawMessage) jinja.Value {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return nextValue(d)
}

// nextValue keeps the order of keys, since templates print them in it.
func nextValue(d *json.Decoder) jinja.Value {
	token, _ := d.Token()
	var v jinja.Value
	switch token {
	case json.Delim('['):
		for v = jinja.NewList(nil); d.More(); {
			v.AsList().Append(nextValue(d))
		}
	case json.Delim('{'):
		for v = jinja.NewDict(); d.More(); {
			key := nextValue(d).AsString()
			v.AsDict().Set(key, nextValue(d))
		}
	default:
		return jinja.FromGoValue(token)
	}
	_, _ = d.Token() // the closing bracket
	return v
}

// trainingDate stands in for today, or the same chats would give other samples
// tomorrow and a run could not resume. It is the date that Llama 3's templates
// use when they have no clock.
func trainingDate(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	date := time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)
	text := args[0].AsString()
	for code, layout := range map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2",
		"%A": "Monday", "%a": "Mon", "%H": "15", "%M": "04", "%S": "05",
	} {
		text = strings.ReplaceAll(text, code, date.Format(layout))
	}
	return jinja.NewString(text), nil
}
