package export

import (
	"fmt"
	"strconv"
	"strings"
	"text/template"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/turns"
)

// goTemplate returns the template with which Ollama lays out chats in these forms. With
// reasoning, Ollama learns from it to keep a block of reasoning apart from the answer.
func goTemplate(plain, withSystem turns.Form, reasoning bool) string {
	only, first := either(plain.Only, withSystem.Only), either(plain.First, withSystem.First)
	middle, last := either(plain.Middle, withSystem.Middle), either(plain.Last, withSystem.Last)
	answer, prompt := either(plain.Answer, withSystem.Answer), either(plain.Prompt, withSystem.Prompt)
	thinking := ""
	if reasoning {
		thinking = "{{ if and $last .Thinking }}<think>{{ .Thinking }}</think>{{ end }}"
	}
	return strings.Join([]string{
		`{{- $first := true }}`,
		`{{- range $i, $_ := .Messages }}`,
		`{{- $last := eq (len (slice $.Messages $i)) 1 }}`,
		`{{- if eq .Role "user" }}`,
		`{{- if $first }}` + choose("$last", only, first),
		`{{- else }}` + choose("$last", last, middle),
		`{{- end }}{{ $first = false }}`,
		`{{- .Content }}` + choose("$last", prompt, answer),
		`{{- else if eq .Role "assistant" }}` + thinking + `{{ .Content }}`,
		`{{- end }}`,
		`{{- end }}`,
	}, "\n")
}

// either returns the actions that print one text if the chat has no system message, and the other if it has.
func either(plain, withSystem string) string {
	return choose("$.System", actions(withSystem), actions(plain))
}

func choose(condition, then, otherwise string) string {
	if then == otherwise {
		return then
	}
	return fmt.Sprintf("{{ if %s }}%s{{ else }}%s{{ end }}", condition, then, otherwise)
}

// actions prints a text, with the system message in place of its mark. The text is always a quoted
// string, in which nothing can begin an action or end the Modelfile's own quotation.
func actions(text string) string {
	parts := strings.Split(text, turns.SystemMark)
	for i, part := range parts {
		if part != "" {
			parts[i] = "{{ " + strconv.Quote(part) + " }}"
		}
	}
	return strings.Join(parts, "{{ $.System }}")
}

// execute runs a template on a chat as Ollama would.
func execute(source string, messages []chat.Message) (string, error) {
	type message struct{ Role, Content, Thinking string }
	var data struct {
		System   string
		Messages []message
	}
	for _, m := range messages {
		data.Messages = append(data.Messages, message{Role: m.Role, Content: m.Content})
		if m.Role == chat.System {
			data.System = m.Content
		}
	}
	t, err := template.New("").Parse(source)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = t.Execute(&text, data)
	return text.String(), err
}
