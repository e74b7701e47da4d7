package dataset

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
)

func parquetOfRows[T any](rows ...T) string {
	var b bytes.Buffer
	must(0, parquet.Write(&b, rows))
	return b.String()
}

func TestEveryFormOfAChatGivesTheSameSamples(t *testing.T) {
	type message struct {
		Role    string `parquet:"role"`
		Content string `parquet:"content"`
	}
	type chatRow struct {
		ID       [4]byte   `parquet:"id"`
		Messages []message `parquet:"messages,list"`
	}
	type alpacaRow struct {
		Instruction string `parquet:"instruction"`
		Output      string `parquet:"output,optional"`
	}
	const (
		first  = `[{"role": "user", "content": "q, \"é\""}, {"role": "assistant", "content": "A\nB"}]`
		second = `[{"role": "user", "content": "r"}, {"role": "assistant", "content": "C"}]`
		alpaca = `[{"instruction": "q, \"é\"", "input": "", "output": "A\nB"}, {"instruction": "r", "output": "C"}]`
		sheet  = "Question,Answer\n\"q, \"\"é\"\"\",\"A\nB\"\n\nr,C\n"
	)
	read := func(files ...string) *Data {
		return open(t, Options{Path: write(t, files...), Tokenizer: tokenizertest.New(t), Context: 99, Whole: true})
	}
	want := read("a.jsonl", `{"messages": `+first+"}\n"+`{"messages": `+second+"}")
	for _, c := range []struct {
		note  string
		files []string
	}{
		{"", []string{"a.jsonl", first + "\n" + second}},
		{"", []string{"a.json", "[" + first + "," + second + "]"}},
		{`in 2 of 2 rows, "instruction" is taken as the user's turn`, []string{"a.json", alpaca}},
		{"not read: ", []string{"a.json", alpaca, "dataset_info.json", `{"a": {"prompt": "instruction"}}`, "README.md", "about"}},
		{`not read: "version" (2 rows)`, []string{"a.json", `{"version": 2, "data": ` + alpaca + "}"}},
		{`not read: "id" (2 rows)`, []string{"a.parquet", parquetOfRows(
			chatRow{Messages: []message{{"user", `q, "é"`}, {"assistant", "A\nB"}}}, chatRow{Messages: []message{{"user", "r"}, {"assistant", "C"}}})}},
		{`1 of 3 rows left out: "output" has no value`, []string{"a.parquet", parquetOfRows(alpacaRow{`q, "é"`, "A\nB"}, alpacaRow{"lost", ""}, alpacaRow{"r", "C"})}},
		{`"Question" is taken`, []string{"a.csv", sheet, "README.md", "about"}},
		{`"answer" has no value`, []string{"a.csv", asUTF16("My \"title\";\r\n\r\nquestion;answer;\r\n\"q, \"\"é\"\"\";\"A\r\nB\";\r\nlost;;\r\nr;C;\r\n")}},
	} {
		got := read(c.files...)
		notes(t, got, c.note)
		if got.Fingerprint != want.Fingerprint {
			t.Errorf("%.80q gives other samples", c.files)
		}
	}
	if table, err := IsTable(t.Context(), write(t, "a.csv", sheet)); table || err != nil {
		t.Errorf("questions and answers are taken for a classifier's table: %v", err)
	}
}

func TestFilesThatAreNotRowsSaySo(t *testing.T) {
	for _, files := range [][]string{{"a.txt", chatRow + "\n" + chatRow}, {"a.json", `[{"q": 1}]`, "b.json", `[{"q": 2}]`}} {
		d := open(t, Options{Path: write(t, files...), Context: 4, Whole: true})
		if len(d.Warnings) != 1 || !strings.Contains(d.Warnings[0], "JSON is read as plain text") {
			t.Errorf("%q gives the warnings %q", files, d.Warnings)
		}
	}
	refuses(t, Options{Path: write(t, "data.arrow", "\xff\xff\x00", "state.json", `{"_split": "`+alphabet+`"}`), Context: 2}, "to_parquet")
	refuses(t, Options{Path: write(t, "a.parquet", parquetOfRows(struct{ Story string }{"a"})), Context: 2}, `values for ["Story"]`)
	refuses(t, Options{Path: write(t, "a.csv", "prompt,completion\na,b\na,b,c\n"), Context: 2}, "line 3: it has 3 cells")
	refuses(t, Options{Path: write(t, "a.jsonl", `{"prompt": "q", "completion": "a", "label": false}`), Context: 2}, `"label" is false`)
}

func TestUnpackedRowsAreSamples(t *testing.T) {
	tok := tokenizertest.New(t)
	path := write(t, "a.jsonl", `{"text": "<s>xy"}{"text": "z"}{"text": "cdefgh"}`)
	holdsOut(t, Options{Path: path, Tokenizer: tok, Context: 4, Whole: true, Unpacked: true}, "<s>xy</s>", "<s>z</s>", "<s>cdef", "fgh</s>")
	notes(t, open(t, Options{Path: path, Tokenizer: tok, Context: 4, Whole: true}), "--pack off")
}

func TestCountedNamesAreBounded(t *testing.T) {
	var rows strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&rows, `{"text": "ab", "%s%d": 1}`, strings.Repeat("k", i%2*500), i)
	}
	d := open(t, Options{Path: write(t, "a.jsonl", rows.String()), Context: 2, Whole: true})
	notes(t, d, `"0" (1 row), "kkkk`)
	notes(t, d, "and more")
}

func TestPreview(t *testing.T) {
	row := `{"messages": [{"role": "user", "content": "` + strings.Repeat("x", 999) + `"}, {"role": "assistant", "content": "é\u001b[2J"}]}`
	d := open(t, Options{Path: write(t, "a.jsonl", row+row), Tokenizer: tokenizertest.New(t), Context: 2000})
	got := must(d.Preview())
	if !strings.HasPrefix(got, `<s><|im_start|>user\nxx`) || !strings.HasSuffix(got, `assistant\n[[é\x1b[2J<|im_end|>]]\n`) || len(got) > 400 {
		t.Errorf("got %s", got)
	}
}

func TestDoubts(t *testing.T) {
	rows := func(row func(i int) (prompt, completion any)) string {
		var text strings.Builder
		for i := range 300 {
			prompt, completion := row(i)
			fmt.Fprintf(&text, `{"prompt": "ask %v", "completion": "say %v"}`+"\n", prompt, completion)
		}
		return text.String()
	}
	var prose strings.Builder
	for i := range 3000 {
		fmt.Fprint(&prose, mix(uint64(i)), " ")
	}
	varied := rows(func(i int) (any, any) { return i, i })
	for _, c := range []struct {
		want  string
		files []string
	}{
		{"", []string{"a.jsonl", varied}},
		{"", []string{"a.txt", prose.String()}},
		{"passages of the held-out text are in the training text too", []string{"a.txt", prose.String() + "!" + prose.String()}},
		{"30 of 30 held-out samples are training samples too", []string{"a.jsonl", rows(func(i int) (any, any) { return i % 100, i % 100 })}},
		{"30 of 30 held-out samples begin with a prompt", []string{"a.jsonl", rows(func(i int) (any, any) { return i % 100, i })}},
		{"shuffle the rows", []string{"a.jsonl", rows(func(i int) (any, any) { return i, strings.Repeat("long ", i/270*5) })}},
		{"rests on 1 sample,", []string{"a.jsonl", varied[:strings.Index(varied, `{"prompt": "ask 5"`)]}},
		{"the last of the files", []string{"a.jsonl", varied, "b.jsonl", rows(func(i int) (any, any) { return -i, -i })}},
	} {
		doubts := must(open(t, Options{Path: write(t, c.files...), Context: 64}).Doubts(t.Context()))
		if got := strings.Join(doubts, "\n"); len(doubts) != min(len(c.want), 1) || !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", doubts, c.want)
		}
	}
}

func FuzzRows(f *testing.F) {
	f.Add(chatRow + `{"data": [{"instruction": "a", "output": "b"}]}`)
	f.Add("prompt;completion\n\"a\";b\n")
	f.Fuzz(func(t *testing.T, content string) {
		for _, name := range []string{"a.json", "a.csv"} {
			d, err := Open(t.Context(), Options{Path: write(t, name, content), Context: 64, Whole: true})
			if err == nil && len(sample(d, d.Eval, 0).Tokens) < 2 {
				t.Fatal("a sample has nothing to score")
			}
		}
	})
}
