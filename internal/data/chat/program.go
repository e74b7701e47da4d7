package chat

import (
	"fmt"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"

	"github.com/swarm/swarm/internal/data/jsonvalue"
	"github.com/swarm/swarm/internal/data/pyjinja"
)

// A program is a Jinja template that runs in this process, with no limits.
type program struct {
	Source string
	Tokens map[string]string // "bos_token" and the like
	V1     bool              // See [NewV1].

	compiled compiled // It is nil until the first chat.
}

type compiled interface {
	RenderValues(map[string]jinja.Value) (string, error)
}

// A request is a chat to render, and how.
type request struct {
	Chat    Chat
	Purpose purpose
	Form    callForm
}

// A callForm is how a template wants a turn that calls tools.
type callForm struct {
	NullContent   bool // A turn with no words has none for its content, and not "".
	TextArguments bool // A call's arguments are JSON in a string, and not an object.
}

func (*program) close() {}

func (p *program) render(r request) (text string, err error) {
	if p.compiled == nil {
		p.compiled, err = guard(p.compile)
		if err != nil {
			p.compiled = nil
			return "", fmt.Errorf("the model's chat template cannot be read: %.500s; %s", err.Error(), remedy)
		}
	}
	text, err = guard(func() (string, error) { return p.compiled.RenderValues(p.variables(r)) })
	if err != nil {
		return "", fmt.Errorf("the model's chat template refuses the chat: %.500s", err.Error())
	}
	return text, nil
}

func (p *program) compile() (compiled, error) {
	// Jinja itself reads every line end as \n, and drops one at the end.
	source := strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(p.Source), "\n")
	if p.V1 {
		return jinja.Compile(source)
	}
	return pyjinja.Compile(source)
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
func (p *program) variables(r request) map[string]jinja.Value {
	values := map[string]jinja.Value{}
	if !p.V1 {
		values["documents"] = jinja.None()
	}
	for name, text := range p.Tokens {
		values[name] = jinja.NewString(text)
	}
	for _, f := range r.Chat.Variables {
		values[f.Name] = pyjinja.FromJSON(f.Value)
	}
	messages := make([]jinja.Value, len(r.Chat.Messages))
	for i, m := range r.Chat.Messages {
		messages[i] = p.message(m, r.Form)
	}
	values["messages"] = jinja.NewList(messages)
	values["tools"] = pyjinja.FromJSON(r.Chat.Tools)
	values["add_generation_prompt"] = jinja.NewBool(r.Purpose != history)
	if r.Purpose == live {
		values["strftime_now"] = strftime(time.Now())
	} else {
		values["strftime_now"] = strftime(TrainingDate)
	}
	return values
}

func (p *program) message(m Message, form callForm) jinja.Value {
	message := jinja.NewDict()
	fields := message.AsDict()
	fields.Set("role", jinja.NewString(m.Role))
	fields.Set("content", jinja.NewString(m.Content))
	if m.Data != nil && (m.Role == Tool || form.NullContent) {
		fields.Set("content", pyjinja.FromJSON(m.Data))
	}
	for _, f := range m.Fields {
		fields.Set(f.Name, pyjinja.FromJSON(f.Value))
	}
	if m.ToolCalls == nil {
		return message
	}
	calls := pyjinja.FromJSON(m.ToolCalls)
	fields.Set("tool_calls", calls)
	for _, call := range calls.AsList().Items {
		if !p.V1 && call.IsDict() && call.AsDict().Data["function"].IsDict() {
			fitArguments(call.AsDict().Data["function"].AsDict(), form)
		}
	}
	return message
}

// fitArguments gives a call's arguments the form that the template wants. OpenAI writes
// them as a string, which most templates would encode a second time.
func fitArguments(function *jinja.Dict, form callForm) {
	switch arguments := function.Data["arguments"]; {
	case form.TextArguments && arguments.IsDict():
		function.Set("arguments", jinja.NewString(pyjinja.ToJSON(arguments)))
	case form.TextArguments || !arguments.IsString():
	case arguments.AsString() == "":
		function.Set("arguments", jinja.NewDict())
	default:
		function.Set("arguments", pyjinja.FromJSON(jsonvalue.Unquoted(jsonvalue.String(arguments.AsString()))))
	}
}

// TrainingDate stands in for today, or the same chats would give other samples
// tomorrow and a run could not resume. It is the date that Llama 3's templates
// use when they have no clock.
var TrainingDate = time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)

func strftime(date time.Time) jinja.Value {
	return jinja.NewCallable("strftime_now", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		text := args[0].AsString()
		for code, layout := range map[string]string{
			"%Y": "2006", "%y": "06", "%m": "01", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2",
			"%A": "Monday", "%a": "Mon", "%H": "15", "%M": "04", "%S": "05", "%I": "03", "%p": "PM",
		} {
			text = strings.ReplaceAll(text, code, date.Format(layout))
		}
		return jinja.NewString(text), nil
	})
}
