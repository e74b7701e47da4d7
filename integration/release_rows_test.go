package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
)

// A release misread each of these. Its run must still resume, which it does only on the
// samples that it began with.
func TestReleaseRunsKeepTheirReadingOfRows(t *testing.T) {
	const (
		call = `{"messages": [{"role": "user", "content": [{"type": "text", "value": "q"}], "name": "n"},
			{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"z\": 1.0}"}}]}], "tools": "[{}]"}`
		template = "{% for m in messages %} {{ m.role }}{%- if m.name %}{{ m.name }}{% endif %}{{ m.content }}{{ m.tool_calls | tojson(indent=1) }}</s>{% endfor %}"
	)
	for name, c := range map[string]struct{ file, rows, template string }{
		"ChatML":     {"a.jsonl", call + call, ""},
		"a template": {"a.jsonl", call + call, template},
		"KTO":        {"a.jsonl", `{"prompt": "<s>q", "completion": "a", "label": true}{"prompt": "q", "completion": "b", "label": false}`, ""},
		"Alpaca":     {"a.json", `[{"instruction": "q", "output": "a"}, {"instruction": "r", "output": "b"}]`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			forEachRelease(t, func(t *testing.T, old, now version) {
				data, tokenizer := t.TempDir(), t.TempDir()
				if err := tokenizertest.New(t).WithChatTemplate(c.template).Save(tokenizer); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(filepath.Join(data, c.file), []byte(strings.Repeat(c.rows, 40)), 0o644); err != nil {
					t.Fatal(err)
				}
				job := slices.Concat(repeatable, []string{"--data", data, "--tokenizer", tokenizer, "--global-batch", "2", "--eval-samples", "2",
					"--model", "llama-tiny", "--layers", "1", "--width", "16", "--context", "160", "--steps", "1"})
				out := old.local(t, job...)
				now.start(t, slices.Concat([]string{"local", "--out", out}, job, []string{"--steps", "2"})...).succeeds()
				if s := readSummary(t, out); s.Steps != 2 {
					t.Errorf("the run ended as %+v", s)
				}
			})
		})
	}
}
