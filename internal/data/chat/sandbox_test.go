package chat

import (
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
)

func needsSandbox(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("starts this executable again, which emulation cannot")
	}
}

func TestSandboxChangesNothing(t *testing.T) {
	needsSandbox(t)
	for _, c := range layouts {
		tok := tokenizertest.New(t).WithChatTemplate(c.source)
		template := must(New(tok))
		if got := show(tok, must(template.Example(must(Parse([]byte(c.chat), nil)), 1000))); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, c.want)
		}
		template.Close()
	}
}

// Each template behaves until it meets the word "go".
func TestLimits(t *testing.T) {
	needsSandbox(t)
	const countdown = "{% macro f(n) %}{{ f(n - 1) if n else '' }}{% endmacro %}"
	for _, c := range []struct{ name, source, want string }{
		{"deep recursion", countdown + "{{ f(1000) }}", ""},
		{"endless recursion", countdown + "{{ f(-1) }}", "deeper than 16 MiB of stack"},
		{"a list inside itself", "{% set a = [] %}{{ a.append(a) }}{{ a }}", "deeper than 16 MiB of stack"},
		{"long output", "{{ 'x' * 17000000 }}", "writes more than 16 MiB"},
		{"one allocation", "{{ 'x' * 2000000000 }}", "more than 256 MiB of memory"},
		{"doubling", "{% set s = 'x' %}" + strings.Repeat("{% set s = s ~ s %}", 40), "more than 256 MiB of memory"},
		{"long loops", "{% set r = range(9999) %}" + strings.Repeat("{% for i in r %}", 3) + strings.Repeat("{% endfor %}", 3), "runs for more than 5s"},
		{"the template's own refusal", "{{ raise_exception('no thanks') }}", "refuses the chat: no thanks"},
	} {
		t.Run(c.name, func(t *testing.T) {
			source := "{{ messages[-1].content }}{% if messages[0].content == 'go' %}" + c.source + "{% endif %}"
			template := must(New(tokenizer.Bytes().WithChatTemplate(source)))
			defer template.Close()
			for range 2 {
				_, err := template.Prompt(Message{Role: User, Content: "go"})
				if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			}
		})
	}
	for source, want := range map[string]string{
		"{{ " + strings.Repeat("(", 200_000) + " }}": "deeper than 16 MiB of stack",
		strings.Repeat(" ", maxSourceBytes+1):        "longer than 256 KiB",
	} {
		if _, err := New(tokenizer.Bytes().WithChatTemplate(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
