package chat

import (
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
)

const (
	twoAnswers = `[{"role": "user", "content": "hi"}, {"role": "assistant", "content": " one "},
		{"role": "user", "content": "é?"}, {"role": "assistant", "content": "two"}]`
	toolUse = `[{"role": "system", "content": "S"}, {"role": "user", "content": "hi"},
		{"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": {"z": 1, "a": ["é<", 0.5, null]}}}]},
		{"role": "tool", "content": "7"}, {"role": "assistant", "content": "ok"}]`
)

// Each template leans on what one family of published templates does. In want,
// brackets surround the scored tokens.
var layouts = []struct{ name, source, chat, want, end string }{
	{
		name: "ChatML by default", chat: twoAnswers, end: "<|im_end|>",
		want: "<s><|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n[ one <|im_end|>]\n" +
			"<|im_start|>user\né?<|im_end|>\n<|im_start|>assistant\n[two<|im_end|>]\n",
	},
	{
		name: "lines of tags vanish", chat: twoAnswers, end: "</s>",
		source: "{% for m in messages %}\r\n  {% if m['role'] != 'system' %}\r{{ m.role + ':\n' + m['content'] + eos_token }}\n  {% endif %}\n" +
			"{% if loop.last and add_generation_prompt %}\n{{ 'assistant:' }}\n{% endif %}\n{% endfor %}\n",
		want: "user:\nhi</s>\nassistant:\n[ one </s>]\nuser:\né?</s>\nassistant:\n[two</s>]\n",
	},
	{
		name: "a date, slices and trimming", chat: twoAnswers, end: "</s>",
		source: `{{- bos_token }}
			{%- if strftime_now is defined %}{% set day = strftime_now("%d %b %Y") %}{% else %}{% set day = "26 Jul 2024" %}{% endif %}
			{%- if messages[0].role == 'system' %}{% set messages = messages[1:] %}{% endif %}{# none here #}
			{{- day + ("" if tools is none else " tools") }}
			{%- for m in messages %}{{ ' ' + m.role + ':' + m.content | trim + eos_token }}{% endfor %}
			{%- if add_generation_prompt %} assistant:{% endif %}`,
		want: "<s>26 Jul 2024 user:hi</s> assistant:[one</s>] user:é?</s> assistant:[two</s>]",
	},
	{
		name: "the last turn is laid out differently", chat: twoAnswers, end: "<|im_end|>",
		source: "{% for i in range(messages | length) %}{{ messages[i].role }}:{% if loop.last %}~{% endif %}{{ messages[i].content.strip() }}<|im_end|>\n{% endfor %}",
		want:   "user:hi<|im_end|>\nassistant:[one<|im_end|>]\nuser:é?<|im_end|>\nassistant:~[two<|im_end|>]\n",
	},
	{
		name: "more follows the last turn's end", chat: twoAnswers, end: "<|im_end|>",
		source: "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant:",
		want: "<|im_start|>user:hi<|im_end|><|im_start|>assistant:[ one <|im_end|>]" +
			"<|im_start|>user:é?<|im_end|><|im_start|>assistant:[two<|im_end|>]<|im_start|>assistant:",
	},
	{
		name: "tool calls", chat: toolUse, end: "</s>",
		source: "{% for m in messages %}{{ m.role }}:{{ m.content }}{% for c in m.tool_calls %}{{ c.function.arguments | tojson }}{% endfor %}</s>{% endfor %}" +
			"{% if add_generation_prompt %}assistant:{% endif %}",
		want: `system:S</s>user:hi</s>assistant:[{"z": 1, "a": ["é<", 0.5, null]}</s>]tool:7</s>assistant:[ok</s>]`,
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// inProcess is New without the sandbox.
func inProcess(tok *tokenizer.Tokenizer) (*Template, error) {
	return newTemplate(tok, newProgram(tok), false)
}

func newProgram(tok *tokenizer.Tokenizer) *program {
	return &program{Source: Source(tok), Tokens: tok.SpecialTokens()}
}

func show(tok *tokenizer.Tokenizer, e Example) string {
	var text strings.Builder
	s := tok.NewStream(nil)
	for i, id := range e.Tokens {
		if e.Scored[i] && (i == 0 || !e.Scored[i-1]) {
			text.WriteString("[")
		}
		text.WriteString(s.Next(id))
		if e.Scored[i] && (i == len(e.Tokens)-1 || !e.Scored[i+1]) {
			text.WriteString("]")
		}
	}
	return text.String()
}

func TestOnlyAnswersAreScored(t *testing.T) {
	for _, c := range layouts {
		tok := tokenizertest.New(t).WithChatTemplate(c.source)
		template := must(inProcess(tok))
		if got := show(tok, must(template.Example(must(Parse([]byte(c.chat), nil)), 1000))); got != c.want || template.EndOfTurn().Text != c.end {
			t.Errorf("%s:\n got %q, ended by %q\nwant %q", c.name, got, template.EndOfTurn().Text, c.want)
		}
	}
}

func TestShareGPTAndWeights(t *testing.T) {
	tok := tokenizer.Bytes()
	c := must(Parse([]byte(`[{"from": "Human", "value": "q"}, {"from": "gpt", "value": "bad", "weight": 0},
		{"role": "assistant", "content": [{"type": "text", "text": "{{ 1 }}"}]}]`), nil))
	want := "<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\nbad<|im_end|>\n<|im_start|>assistant\n[{{ 1 }}<|im_end|>]\n"
	if got := show(tok, must(must(New(tok)).Example(c, 1000))); got != want {
		t.Errorf("got %q", got)
	}
}

func TestPrompt(t *testing.T) {
	tok := tokenizertest.New(t)
	ids := must(must(New(tok)).Prompt(Message{Role: User, Content: "hi"}))
	if got := tok.Decode(ids); got != "<s><|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n" {
		t.Errorf("got %q", got)
	}
}

func TestCompletion(t *testing.T) {
	tok := tokenizertest.New(t)
	for _, c := range [][3]string{
		{"q:", " yes", "<s>q:[ yes</s>]"},
		{"q:a", "b", "<s>q:[ab</s>]"}, // one token straddles the boundary
		{"q:", "y</s>", "<s>q:[y</s>]"},
	} {
		if got := show(tok, Completion(tok, c[0], c[1])); got != c[2] {
			t.Errorf("got %q, want %q", got, c[2])
		}
	}
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		"{% for m in messages %}":            "cannot be read",
		"{{ raise_exception('no thanks') }}": "no thanks",
		"{{ strftime_now() }}":               "refuses",
		"hello":                              "leaves out",
	} {
		if _, err := inProcess(tokenizer.Bytes().WithChatTemplate(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", source, err, want)
		}
	}
	for messages, want := range map[string]string{
		`"hi"`:                                   "list of objects",
		`[{"role": "narrator", "content": "x"}]`: `message 1 has the role "narrator"`,
		`[{"role": "user"}]`:                     `no "content"`,
		`[{"role": "user", "content": [{"type": "image"}]}]`: `"image"`,
	} {
		if _, err := Parse([]byte(messages), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", messages, err, want)
		}
	}
}

func FuzzExample(f *testing.F) {
	f.Add(twoAnswers)
	f.Add(toolUse)
	f.Add("[")
	var templates []*Template
	for _, c := range layouts {
		templates = append(templates, must(inProcess(tokenizer.Bytes().WithChatTemplate(c.source))))
	}
	f.Fuzz(func(t *testing.T, messages string) {
		c, err := Parse([]byte(messages), []byte(messages))
		if err != nil {
			return
		}
		for _, template := range templates {
			if e, err := template.Example(c, 64); err == nil && len(e.Scored) != len(e.Tokens) {
				t.Fatalf("%d marks for %d tokens", len(e.Scored), len(e.Tokens))
			}
		}
	})
}

// scoredText joins the scored tokens.
func scoredText(tok *tokenizer.Tokenizer, e Example) string {
	var ids []int32
	for i, id := range e.Tokens {
		if e.Scored[i] {
			ids = append(ids, id)
		}
	}
	return tok.Decode(ids)
}
