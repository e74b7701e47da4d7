package jsonrow

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// describe writes a row in short. A turn that is not learnt ends with "-".
func describe(r Row) string {
	var parts []string
	switch r.Kind {
	case Document:
		parts = []string{"text:" + r.Text}
	case Completion:
		parts = []string{r.Prompt + "|" + r.Text}
	case LeftOut:
		parts = []string{"left out: " + r.Text}
	}
	for _, m := range r.Chat.Messages {
		part := m.Role[:1] + ":" + m.Content + string(m.ToolCalls)
		if m.Role == "tool" {
			part += string(m.Data)
		}
		for _, f := range m.Fields {
			part += "+" + f.Name
		}
		if m.Unscored && m.Role == "assistant" {
			part += "-"
		}
		parts = append(parts, part)
	}
	if r.Chat.Tools != nil {
		parts = append(parts, "tools"+string(r.Chat.Tools))
	}
	for _, v := range r.Chat.Variables {
		parts = append(parts, v.Name+"="+string(v.Value))
	}
	if r.Unused != nil {
		parts = append(parts, fmt.Sprint("unused", r.Unused))
	}
	return strings.Join(parts, " ")
}

const (
	q    = `{"role": "user", "content": "q"}`
	a    = `{"role": "assistant", "content": "a"}`
	b    = `{"role": "assistant", "content": "b"}`
	call = `[{"type": "function", "function": {"name":"f"}}]`
)

// Each is a row, how it reads, and a word of its guess if it needs one.
var rows = [][3]string{
	{`{"Text": "t", "id": 1, "meta": {}, "label": false}`, "text:t unused[id label]"},
	{`{"content": "t"}`, "text:t", `"content"`},
	{`{"text": "t", "question": "q", "answer": "a"}`, "text:t unused[answer question]"},
	{`{"text": null}`, `left out: "text" has no value`},
	{`{"prompt": "q", "completion": 7, "system": "s"}`, "q|7 unused[system]"},
	{`{"prompt": [` + q + `,` + b + `,` + q + `], "completion": "a"}`, "u:q a:b- u:q a:a"},
	{`{"prompt": "q", "completion": [` + a + `]}`, "u:q a:a"},

	{`[` + q + `,` + a + `]`, "u:q a:a"},
	{`{"messages": "[{\"role\": \"user\", \"content\": \"q\"}]"}`, "u:q"},
	{`{"prompt": "q", "messages": [` + q + `,` + a + `], "system": "s"}`, "s:s u:q a:a unused[prompt]"},
	{`{"messages": [{"role": "system", "content": "own"}], "system": "other"}`, "s:own unused[system]"},
	{`{"conversation": [{"Role": "Human", "Content": "q", "name": "n", "x": null}, {"from": "gpt", "value": "a", "train": false}]}`, "u:q+name a:a-"},
	{`{"messages": [{"role": "user", "content": [{"type": "text", "value": "a"}, {"type": "input_text", "text": "b"}, "c"]}]}`, "u:abc"},
	{`{"systemInstruction": {"parts": [{"text": "s"}]}, "contents": [{"role": "model", "parts": [{"text": "a"}]}]}`, "s:s a:a"},
	{`{"conversations": ["q", "a", "r"]}`, "u:q a:a u:r", "by turns"},
	{`{"conversation": [{"system": "s", "input": "q", "output": "a"}, {"human": "r", "assistant": "b"}]}`, "s:s u:q a:a u:r a:b", "by turns"},
	{`{"messages": [` + q + `], "chat_template_kwargs": {"enable_thinking": false}, "tools": "prose"}`, "u:q enable_thinking=false unused[tools]"},

	{`{"conversations": [{"from": "function_call", "value": "{\"name\":\"f\"}"}, {"from": "observation", "value": {"k":1}}], "tools": "[{}]"}`, "a:" + call + ` t:{"k":1} tools[{}]`},
	{`{"messages": [{"role": "assistant", "function_call": {"name":"f"}}], "functions": [{"name":"f"}]}`, "a:" + call + " tools" + call},
	{`{"messages": [{"role": "assistant", "content": "a", "tool_calls": []}], "tools": []}`, "a:a"},

	{`{"instruction": "q", "input": "", "output": "a", "text": "all"}`, "u:q a:a unused[text]", `"instruction"`},
	{`{"instruction": "q", "context": "c", "response": "a", "category": "x"}`, "u:q\n\nc a:a unused[category]", `"context"`},
	{`{"instruction": "q", "output": "a", "system": "s", "history": [["r", "b"]]}`, "s:s u:r a:b u:q a:a", `"output"`},
	{`{"instruction": "q", "input": null, "output": null}`, `left out: "output" has no value`},
	{`{"system_prompt": "s", "question": "q", "response": "a"}`, "s:s u:q a:a", `"question"`},
	{`{"input": "q", "output": "a"}`, "u:q a:a", `"input"`},

	{`{"prompt": "q", "completion": "a", "label": true}`, "q|a", `"label"`},
	{`{"prompt": "q", "completion": "a", "label": "False"}`, `left out: "label" is false`, `"label"`},
	{`{"prompt": "q", "completion": "a", "label": 0}`, "q|a unused[label]"},
	{`{"messages": [` + q + `,` + a + `], "kto_tag": 0}`, `left out: "kto_tag" is false`, `"kto_tag"`},
	{`{"prompt": "q", "chosen": "a", "rejected": "b"}`, "q|a unused[rejected]", `"chosen"`},
	{`{"question": "q", "chosen": "a", "rejected": "b"}`, "u:q a:a unused[rejected]", `"chosen"`},
	{`{"chosen": "H: q A: yes", "rejected": "H: q A: yet"}`, "H: q A:| yes unused[rejected]", `"chosen"`},
	{`{"chosen": [` + q + `,` + b + `,` + q + `,` + a + `], "rejected": [` + q + `]}`, "u:q a:b- u:q a:a unused[rejected]", `"chosen"`},
	{`{"conversations": [` + q + `,` + b + `,` + q + `], "chosen": ` + a + `}`, "u:q a:b- u:q a:a", `"chosen"`},
	{`{"input": {"messages": [` + q + `]}, "preferred_output": [` + a + `], "non_preferred_output": [` + b + `]}`, "u:q a:a unused[non_preferred_output]", "better"},
}

func TestRows(t *testing.T) {
	for _, c := range rows {
		r, err := Read([]byte(c[0]))
		if got := describe(r); err != nil || got != c[1] {
			t.Errorf("%s:\n got %q, %v\nwant %q", c[0], got, err, c[1])
		}
		if guesses := strings.Join(r.Guesses, "\n"); !strings.Contains(guesses, c[2]) || c[2] == "" && guesses != "" {
			t.Errorf("%s: guessed %q, want %q", c[0], guesses, c[2])
		}
	}
}

func TestRefusals(t *testing.T) {
	many := func(item string, n int) string { return strings.Repeat(item+",", n-1) + item }
	var fields string
	for i := range 33 {
		fields += fmt.Sprintf(`, "f%d": 1`, i)
	}
	for row, want := range map[string]string{
		`{"q": "a", "input": null}`:          `values for ["q"]`,
		`{"question": "q", "answer": ["a"]}`: `"answer" is ["a"], which is not a string`,
		`{"messages": "hello"}`:              "list of objects",
		`{"conversations": [1, [2]]}`:        "not a list of questions and answers",

		`{"messages": [{"role": "user", "content": [{"type": "text"}]}]}`: `message 1 has a part with no "text"`,
		`{"messages": [{"role": "assistant", "tool_calls": "f()"}]}`:      `"tool_calls" that are not`,

		`{"text": "t", ` + many(`"k": 1`, 4096) + `}`:                          "more than 4096 keys",
		`[{"role": "user", "content": "` + strings.Repeat("x", 16<<20) + `"}]`: "longer than 16 MiB",
		`{"messages": [` + many(q, 4097) + `]}`:                                "more than 4096 messages",
		`{"messages": [` + q + `], "tools": [` + many("{}", 4097) + `]}`:       "more than 4096 tools",
		`{"messages": [{"role": "user", "content": ""` + fields + `}]}`:        "more than 32 names",
	} {
		if _, err := Read([]byte(row)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %s", row, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range rows {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		var data json.RawMessage
		if json.Unmarshal([]byte(text), &data) != nil {
			return
		}
		r, err := Read(data)
		if err != nil {
			return
		}
		values := []json.RawMessage{r.Chat.Tools}
		for _, m := range r.Chat.Messages {
			values = append(values, m.ToolCalls, m.Data)
		}
		for _, value := range values {
			if value != nil && !json.Valid(value) {
				t.Fatalf("%q is not JSON", value)
			}
		}
	})
}
