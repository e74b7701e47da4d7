package chat

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
	"github.com/swarm/swarm/internal/testing/testenv"
)

// In each of these, the Jinja library by itself differs from transformers.
var dialect = [][2]string{
	{`a {{ 1 }}{%- if true %} b{% endif %}`, "a 1 b"},
	{"{% if true -%}{{ 1 }} \n b{% endif %}", "1 \n b"},
	{"{% if true %}{{ 1 }}\nb{% endif %}", "1\nb"},
	{"a\n {{ 1 }}{% if true %}b{% endif %}", "a\n 1b"},
	{"{% if true %}\n  {% if true %}a{% endif %}\n  {#- c #}\n  {%+ endif +%}\nb", "a  \nb"},
	{"a\u00a0\n{{- 1 -}}\u3000b {# it's -#} c", "a1b c"},
	{"{% raw %}{{- it's }}{% endraw %}\n.", "{{- it's }}."},
	{`{{ 'a\r\u00e9\x41\101\d' "b'" }}`, "a\réAA\\db'"},
	{`{{ {'z': {'a': [1.0, 1e21, 1e-7, 1234567.5]}} | tojson }}`, `{"z": {"a": [1.0, 1e+21, 1e-07, 1234567.5]}}`},
	{`{{ {'z': '<é\u2028>', 'a': [], 'b': [none]} | tojson(indent=1) }}`, "{\n \"z\": \"<é\u2028>\",\n \"a\": [],\n \"b\": [\n  null\n ]\n}"},
	{`{{ {'z': 'é😀\b', 'a': true} | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}`, `{"a":true,"z":"\u00e9\ud83d\ude00\b"}`},
	{`{{ none }} {{ 'a' ~ none ~ 2.0 }} {{ {'k': ["it's", 'a\nb\u00a0', true]} | string }}`, `None aNone2.0 {'k': ["it's", 'a\nb\xa0', True]}`},
	{`{% set x = 0 %}{% for i in [1, 2] %}{{ x }}{{ y }}{% set x = i %}{% set y = i %}{% endfor %}{{ x }}`, "000"},
	{`{% for k, v in {'items': 1, 'b': 2}.items() if k != 'b' %}{{ k }}{{ v }}{% endfor %}`, "items1"},
	{`{% set a, b = 'x=y=z'.split('=', 1) %}{{ b }} {{ 'a b  c '.rsplit(none, 1) }} {{ '-'.join(['a', 'b']) }}`, "y=z ['a b', 'c'] a-b"},
	{`{{ 'é b\u3000'.rstrip() }}|{{ 'é b'.find('b') }} {{ 'ab'.startswith(('x', 'a')) }}`, "é b|2 True"},
	{`{{ [' a', 'B '] | map('trim') | sort(reverse=true) | join(',') }} {{ {'B': 1, 'a': 2} | dictsort | map('first') | list }}`, "B,a ['a', 'B']"},
	{`{{ [{'f': {'n': 1}}] | map(attribute='f.n') | list | last }} {{ 'a' is sequence }} {{ 1 is equalto 1 }}`, "1 True True"},
}

func TestDialect(t *testing.T) {
	for _, c := range dialect {
		if got, err := (&program{Source: c[0]}).render(request{}); got != c[1] {
			t.Errorf("%s:\n got %q, %v\nwant %q", c[0], got, err, c[1])
		}
	}
}

const (
	tools = `[{"type": "function", "function": {"name": "read_heat", "description": "A kiln's <heat> & more, in °C.", "parameters": {"type": "object",
		"properties": {"unit": {"type": "string", "enum": ["C", "F"], "description": "Which."}, "at": {"type": "array", "items": {"type": "number"}, "description": "When.", "default": null}},
		"required": ["unit"]}, "return": {"type": "number"}}}]`
	call = `{"id": "call12345", "type": "function", "function": {"name": "read_heat", "arguments": {"unit": "it's \"é\"\n", "at": [1.0, 2], "on": true, "by": {"z": null, "a": 0.5}}}}`
)

// Each of these is a chat, and its tools.
var variedChats = [][2]string{
	{twoAnswers},
	{`[{"role": "system", "content": " Be brief.\u3000"}, {"role": "user", "content": "\n{{ 1 }} \"a\"\u00a0"}, {"role": "assistant", "content": "\n\nYes.\n"}]`},
	{`[{"role": "system", "content": "/no_think"}, {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]`},
	{`[{"role": "user", "content": "a", "name": "n"}, {"role": "assistant", "content": "b", "reasoning_content": "why"},
		{"role": "user", "content": "c"}, {"role": "assistant", "content": "d", "reasoning_content": "\nbecause\n"}]`},
	{`[{"role": "user", "content": "a"}, {"role": "assistant", "content": "<think>\nwhy\n</think>\n\nb"},
		{"role": "user", "content": "c"}, {"role": "assistant", "content": "<think>because</think>d"}]`},
	{`[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]`, tools},
	{`[{"role": "system", "content": "S"}, {"role": "user", "content": "a"}, {"role": "assistant", "content": "", "tool_calls": [` + call + `]},
		{"role": "tool", "tool_call_id": "call12345", "name": "read_heat", "content": "{\"heat\": 900}"}, {"role": "assistant", "content": "Hot."},
		{"role": "user", "content": "c"}, {"role": "assistant", "content": "d"}]`, tools},
	{`[{"role": "user", "content": "a"}, {"role": "assistant", "content": "Wait.", "tool_calls": [` + call + `,` + call + `]},
		{"role": "tool", "tool_call_id": "call12345", "content": "1"}, {"role": "tool", "tool_call_id": "call12345", "content": "2"}]`, tools},
}

// A trial is a template, and a chat to render with it.
type trial struct {
	Source   string          `json:"source"`
	Messages json.RawMessage `json:"messages"`
	Tools    json.RawMessage `json:"tools"`
	Asks     bool            `json:"add_generation_prompt"`

	name string
}

func trialsOf(name, source string, chats ...[2]string) (trials []trial) {
	for _, c := range chats {
		for _, asks := range []bool{false, true} {
			trials = append(trials, trial{source, []byte(c[0]), nil, asks, name})
			if c[1] != "" {
				trials[len(trials)-1].Tools = []byte(c[1])
			}
		}
	}
	return trials
}

// compareWithTransformers returns how many of the trials transformers can render.
func compareWithTransformers(t *testing.T, trials []trial) (compared int) {
	if testing.Short() {
		t.Skip("starts Python")
	}
	cmd := exec.Command(testenv.Python(t), "testdata/oracle.py")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(trials))), os.Stderr
	var want []*string
	if err := json.Unmarshal(must(cmd.Output()), &want); err != nil {
		t.Fatal(err)
	}
	tokens := map[string]string{"bos_token": "<s>", "eos_token": "</s>"}
	for i, c := range trials {
		if want[i] == nil {
			continue
		}
		compared++
		r := request{Chat: must(Parse(c.Messages, c.Tools))}
		if c.Asks {
			r.Purpose = question
		}
		if got, err := (&program{Source: c.Source, Tokens: tokens}).render(r); got != *want[i] {
			from := max(0, sharedStart([]byte(got), []byte(*want[i]))-20)
			t.Errorf("%s, from byte %d:\n got %.80q, %v\nwant %.80q", c.name, from, got[from:], err, (*want[i])[from:])
		}
	}
	return compared
}

func TestAgreesWithTransformers(t *testing.T) {
	trials := trialsOf("ChatML", Source(tokenizertest.New(t)), variedChats...)
	for _, c := range layouts {
		trials = append(trials, trialsOf(c.name, Source(tokenizertest.New(t).WithChatTemplate(c.source)), [2]string{c.chat})...)
	}
	for _, c := range dialect {
		trials = append(trials, trialsOf(c[0], c[0], variedChats[0])...)
	}
	if compared := compareWithTransformers(t, trials); compared != len(trials) {
		t.Errorf("transformers refused %d of %d chats", len(trials)-compared, len(trials))
	}
}

// TestPublishedTemplates takes a folder of *.jinja files from SWARM_TEST_TEMPLATES.
func TestPublishedTemplates(t *testing.T) {
	dir := os.Getenv("SWARM_TEST_TEMPLATES")
	if dir == "" {
		t.Skip("needs SWARM_TEST_TEMPLATES, a folder of chat templates")
	}
	paths := must(filepath.Glob(filepath.Join(dir, "*.jinja")))
	var trials []trial
	for _, path := range paths {
		name, source := filepath.Base(path), string(must(os.ReadFile(path)))
		trials = append(trials, trialsOf(name, source, variedChats...)...)

		tok := tokenizertest.New(t).WithChatTemplate(source)
		template, err := inProcess(tok)
		if err != nil {
			t.Logf("%s: %v", name, err)
			continue
		}
		e, err := template.Example(must(Parse([]byte(twoAnswers), nil)), 1<<20)
		if got := scoredText(tok, e); err != nil || !strings.Contains(got, "two") || strings.Contains(got, "é?") {
			t.Errorf("%s scores %q, %v", name, got, err)
		}
	}
	compared := compareWithTransformers(t, trials)
	t.Logf("compared %d of %d renderings, by %d templates", compared, len(trials), len(paths))
	if compared == 0 {
		t.Error("nothing was compared")
	}
}
