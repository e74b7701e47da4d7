package chat

import (
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
)

const (
	callOnly = `[{"role": "system", "content": "S"}, {"role": "user", "content": "q", "name": "n"},
		{"role": "assistant", "content": null, "reasoning_content": "why", "tool_calls": [{"function": {"arguments": "{\"z\":1}", "name": "f"}}]},
		{"role": "tool", "content": {"k": 7}, "tool_call_id": "c1"}, {"role": "assistant", "content": "ok"}]`
	asks = "{% if add_generation_prompt %}assistant:{% endif %}"
)

func TestToolUse(t *testing.T) {
	for name, c := range map[string]struct {
		source, want string
		unprinted    []string
	}{
		"ChatML": {
			want: "<s><|im_start|>system\nS\n\n<tools>\n{\"t\": 1}\n</tools><|im_end|>\n<|im_start|>user\nq<|im_end|>\n" +
				"<|im_start|>assistant\n[<think>\nwhy\n</think>\n\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"z\": 1}}\n</tool_call><|im_end|>]\n" +
				"<|im_start|>tool\n{\"k\": 7}<|im_end|>\n<|im_start|>assistant\n[ok<|im_end|>]\n",
			unprinted: []string{`"name"`, `"tool_call_id"`},
		},
		"a template that knows no tools": {
			source:    "{% for m in messages if m.role != 'system' %}{{ m.role }}:{{ m.content }}</s>{% endfor %}" + asks,
			want:      "user:q</s>assistant:</s>tool:{'k': 7}</s>assistant:[ok</s>]",
			unprinted: []string{`the words of "system" messages`, `"reasoning_content"`, `"tools"`, `"tool_calls"`, `"name"`, `"tool_call_id"`},
		},
		"one that wants null content, and arguments as text": {
			source: "{% for m in messages %}{{ m.role }}:{{ m.name }}{{ m.tool_call_id }}{{ m.reasoning_content }}" +
				"{% if m.content is none %}{{ m.tool_calls[0].function.arguments }}{% endif %}{{ m.content if m.content is string }}</s>{% endfor %}" + asks,
			want:      `system:S</s>user:nq</s>assistant:[why{"z":1}</s>]tool:c1</s>assistant:[ok</s>]`,
			unprinted: []string{`"tools"`},
		},
		"one that counts plain turns, and moves the system's words": {
			source: "{% set plain = messages | rejectattr('tool_calls', 'defined') | selectattr('role', 'eq', 'assistant') | list %}" +
				"{% if plain | length > 1 %}{{ raise_exception('turns must alternate') }}{% endif %}" +
				"{% for m in messages[1:] %}{% if m.role == 'user' %}({{ messages[0].content if loop.last }}{{ m.content }})" +
				"{% elif m.tool_calls %}{{ m.tool_calls[0].function | tojson }}</s>{% elif m.role == 'tool' %}7{% else %}{{ m.content }}</s>{% endif %}{% endfor %}",
			want:      `(q)[{"arguments": {"z": 1}, "name": "f"}</s>]7[ok</s>]`,
			unprinted: []string{`the words of "system" messages`, `"reasoning_content"`, `"tools"`, `"name"`, `"tool_call_id"`},
		},
	} {
		tok := tokenizertest.New(t).WithChatTemplate(c.source)
		e, err := must(inProcess(tok)).Example(must(Parse([]byte(callOnly), []byte(`[{"t": 1}]`))), 1000)
		if got := show(tok, e); err != nil || got != c.want || !slices.Equal(e.Unprinted, c.unprinted) {
			t.Errorf("%s:\n got %q, without %q, %v\nwant %q", name, got, e.Unprinted, err, c.want)
		}
	}
}

func TestDroppedThoughtsAreNamed(t *testing.T) {
	tok := tokenizer.Bytes().WithChatTemplate("{% for m in messages %}{{ m.role }}:{{ m.content if loop.last else m.content.split('</think>')[-1] }}.{% endfor %}" + asks)
	e := must(must(inProcess(tok)).Example(must(Parse([]byte(variedChats[4][0]), nil)), 1000))
	if got := show(tok, e); got != "user:a.assistant:[\n\nb.]user:c.assistant:[<think>because</think>d.]" || len(e.Unprinted) != 1 {
		t.Errorf("got %q, without %q", got, e.Unprinted)
	}
}

func TestChatMLCanEndWithEOS(t *testing.T) {
	tok := tokenizertest.New(t)
	tok = tok.WithChatTemplate(EndedByEOS(tok))
	template := must(inProcess(tok))
	got := show(tok, must(template.Example(must(Parse([]byte(variedChats[5][0]), []byte("[1]"))), 1000)))
	if want := "<s><|im_start|>system\n<tools>\n1\n</tools></s>\n<|im_start|>user\na</s>\n<|im_start|>assistant\n[b</s>]\n"; got != want || template.EndOfTurn().ID != tok.EOS() {
		t.Errorf("got %q, ended by %v", got, template.EndOfTurn())
	}
}

// counting counts the messages that are rendered.
type counting struct {
	renderer
	messages int
}

func (c *counting) render(r request) (string, error) {
	c.messages += len(r.Chat.Messages)
	return c.renderer.render(r)
}

func TestALongChatIsRenderedTwice(t *testing.T) {
	tok := tokenizertest.New(t)
	r := &counting{renderer: newProgram(tok)}
	template := must(newTemplate(tok, r, false))
	r.messages = 0
	c := Chat{Messages: slices.Repeat([]Message{{Role: User, Content: "q"}, {Role: Assistant, Content: "ab a"}}, 500)}
	if got := scoredText(tok, must(template.Example(c, 1<<20))); got != strings.Repeat("ab a<|im_end|>", 500) || r.messages != 2000 {
		t.Errorf("%d messages were rendered, and %.50q is scored", r.messages, got)
	}
}
