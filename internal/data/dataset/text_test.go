package dataset

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/data/tokenizer/tokenizertest"
)

const (
	alphabet = "abcdefghijklmnopqrstuvwxyz"
	chatRow  = `{"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "A"}]}`
)

// shown returns a set's samples as text, with "_" for each unscored token.
func shown(d *Data, set Set, tok *tokenizer.Tokenizer) (texts []string) {
	for number := range set.Len() {
		s := sample(d, set, number)
		for i, scored := range s.Scored {
			if !scored {
				s.Tokens[i] = '_'
			}
		}
		texts = append(texts, tok.Decode(s.Tokens))
	}
	return texts
}

func holdsOut(t *testing.T, o Options, want ...string) *Data {
	t.Helper()
	d := open(t, o)
	if o.Tokenizer == nil {
		o.Tokenizer = tokenizer.Bytes()
	}
	if got := shown(d, d.Eval, o.Tokenizer); !slices.Equal(got, want) {
		t.Errorf("held out %q, want %q", got, want)
	}
	return d
}

func TestWindows(t *testing.T) {
	text := strings.Repeat(alphabet, 4) // 104 bytes, so 93 are for training
	d := holdsOut(t, Options{Text: []byte(text), Context: 4}, "pqrst", "tuvwx")
	seen := map[int64]bool{}
	for position := range 40 * d.Train.Len() {
		offset := d.Train.Draw(3, position)
		if got := string(must(d.Train.Append(nil, offset))); got != text[:93][offset:offset+5] {
			t.Fatalf("window %d is %q", offset, got)
		}
		if seen[offset] = true; position == d.Train.Len()-1 && len(seen) != 23 {
			t.Errorf("an epoch has %d different windows", len(seen))
		}
	}
	if len(seen) != 89 {
		t.Errorf("%d of 89 offsets were drawn", len(seen))
	}
	for _, number := range []int64{-1, 89} {
		if _, err := d.Train.Append(nil, number); err == nil {
			t.Errorf("window %d was given", number)
		}
	}
}

func TestByteTokensNeedNoValidUTF8(t *testing.T) {
	const text = "caf\xe9\n\x00\xff"
	d := open(t, Options{Path: write(t, "a.txt", text), Context: len(text) - 1, Whole: true})
	if got := must(d.Eval.Append(nil, 0)); string(got) != text || d.Train != nil {
		t.Errorf("got %q", got)
	}
}

func TestFingerprintFollowsContent(t *testing.T) {
	text := strings.Repeat(alphabet+"é\n", 4)
	for _, tok := range []*tokenizer.Tokenizer{tokenizer.Bytes(), tokenizertest.New(t)} {
		of := func(files ...string) string {
			return open(t, Options{Path: write(t, files...), Tokenizer: tok, Context: 4}).Fingerprint
		}
		same := []string{of("other.md.gz", gzipped(text))}
		if tok.IsBytes() {
			same = append(same, of("1.txt", text[:9], "sub/2.txt", text[9:], ".git/x", "hidden", "logo.png", "\x89PNG\x00", "empty.txt", ""))
		}
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		same = append(same, of("a.txt", "\uFEFF"+windows), of("a.txt", asUTF16(windows)), of("a.txt", strings.ReplaceAll(text, "\n", "\r")))
		for i, got := range same {
			if got != of("a.txt", text) {
				t.Errorf("spelling %d has another fingerprint", i)
			}
		}
		if of("a.txt", text) == of("a.txt", text[:50]+"!"+text[51:]) {
			t.Error("another text has the same fingerprint")
		}
	}
}

func TestHeldOutFiles(t *testing.T) {
	dir := write(t, "README.md", "about", "data/train-0.txt", alphabet, "data/validation.txt", "VALID", "test/0.txt", "TESTS")
	notes(t, holdsOut(t, Options{Path: dir, Context: 4}, "TESTS"), "not read: ")
	holdsOut(t, Options{Path: dir, EvalPath: write(t, "e.txt", "other"), Context: 4}, "other")
	holdsOut(t, Options{Path: write(t, "a-test.txt", alphabet, "poem.txt", alphabet, "the-train.txt", alphabet), Context: 4}, "stuvw")
}

func TestMessagesGiveCauseAndRemedy(t *testing.T) {
	long := gzipped(strings.Repeat(alphabet, 1000))
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "nope"): "does not exist; check the path",
		t.TempDir():                        "is empty",
		write(t, "a.txt", ""):              "is empty; give",
		write(t, "a.txt", alphabet):        "has 26 tokens, and holding out a tenth at a context of 4 takes 41; give more text",
		write(t, "a.gz", long[:40]):        "unfinished gzip file; download",
		write(t, "a.zip", "PK\x03\x00"):    "holds no text; give",
		write(t, "a.csv", flowers):         "--model mlp",
		write(t, "a.parquet", "PAR1 no"):   "not a whole Parquet file",
		write(t, "a.parquet", "version https://git-lfs.github.com/spec/v1"): "git lfs pull",
	} {
		refuses(t, Options{Path: path, Context: 4}, path, want)
	}
	open(t, Options{Text: make([]byte, 41), Context: 4})
	refuses(t, Options{Path: write(t, "a.txt", "ok\ncaf\xe9"), Context: 4, Tokenizer: tokenizertest.New(t)}, "a.txt: line 2 is not UTF-8")
}

func TestDocumentsAreMarked(t *testing.T) {
	tok := tokenizertest.New(t)
	for _, path := range []string{
		write(t, "a.jsonl", `{"text": "xab", "id": [1]}`+"\n"+`{"text": ""}`+"\n"+`{"text": "yz"}`),
		write(t, "a.jsonl", asUTF16("\r\n"+`{"Text": "xab"}`+"\r\n\r\n"+`{"text": "yz</s>"}`+"\r\n")),
		write(t, "a.json", "\uFEFF[\n {\"text\": \"xab\"},\n {\"text\": \"yz\"}\n]\n"),
		write(t, "a.json", `[{"notes": "`+strings.Repeat("x", 5000)+`", "text": "xab"}, {"text": "yz"}]`),
		write(t, "1.txt", "xab", "2.txt", "yz"),
		write(t, "README.md", "about", "a.jsonl.gz", gzipped(`{"text": "xab"}`), "b.parquet", parquetOf(&parquet.Snappy, "yz")),
		write(t, "a.parquet", parquetOf(&parquet.Zstd, "xab", "", "yz")),
	} {
		holdsOut(t, Options{Path: path, Tokenizer: tok, Context: 7, Whole: true}, "<s>xab</s><s>yz</s>")
	}
	holdsOut(t, Options{Path: write(t, "a.jsonl", `{"text": "a"}{"text": "b\n"}`), Context: 3, Whole: true}, "a\nb\n")
}

// parquetOf writes a row group for each text, and a null for an empty one.
func parquetOf(codec compress.Codec, texts ...string) string {
	type row struct {
		ID   int64  `parquet:"id"`
		Text string `parquet:"text,optional,dict"`
	}
	var rows []row
	for _, text := range texts {
		rows = append(rows, row{Text: text})
	}
	var b bytes.Buffer
	must(0, parquet.Write(&b, rows, parquet.Compression(codec), parquet.MaxRowsPerRowGroup(1)))
	return b.String()
}

func TestRecords(t *testing.T) {
	tok := tokenizertest.New(t)
	rows := strings.Join([]string{
		`{"text": "` + alphabet + `"}`,
		`{"prompt": "q:", "completion": "yes", "meta": "` + strings.Repeat("x", 100_000) + `"}`,
		chatRow,
		`{"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "B"}]}`,
		`{"prompt": [{"role": "user", "content": "q"}], "completion": [{"role": "assistant", "content": "C"}]}`,
		`{"prompt": "q", "completion": "` + alphabet + `"}`,
		`{"prompt": "` + alphabet + `", "completion": "lost"}`,
		`{"messages": [{"role": "user", "content": "q"}]}`,
	}, "\n")
	path, asked := write(t, "a.jsonl", rows), strings.Repeat("_", 21)
	d := holdsOut(t, Options{Path: path, Tokenizer: tok, Context: 23, Whole: true},
		"<s>abcdefghijklmnopqrstuvwx", "xyz</s>", "___yes</s>",
		asked+"A<|im_end|>_", asked+"B<|im_end|>_", asked+"C<|im_end|>_", "__abcdefghijklmnopqrstuvw")
	notes(t, d, "1 of 9 records cut to the context of 23")
	notes(t, d, "1 of 9 records left out: cut")
	notes(t, d, "1 of 9 records left out: no completion")

	d = holdsOut(t, Options{Path: path, EvalPath: write(t, "e.txt", strings.Repeat("x", 24)), Tokenizer: tok, Context: 23}, strings.Repeat("x", 24))
	if d.Train.Len() != 7 || !d.Chats {
		t.Errorf("%d training records, chats %v", d.Train.Len(), d.Chats)
	}
	holdsOut(t, Options{Path: path, Tokenizer: tok, Context: 23}, "__abcdefghijklmnopqrstuvw")
	refuses(t, Options{Path: write(t, "a.jsonl", chatRow), Context: 8}, "larger --context")
	refuses(t, Options{Path: write(t, "a.jsonl", chatRow), Context: 99}, "too short")
}

func TestBadRowsNameTheirLine(t *testing.T) {
	good := strings.Repeat(`{"text": "`+alphabet+`"}`+"\r\n", 500) + "\n"
	for row, want := range map[string]string{
		`{"text": "cut`:                   "not valid JSON",
		`{"text": "a"`:                    "not valid JSON",
		`{"text": 7}`:                     "not a string",
		`{"instruction": "a"}`:            `"instruction"`,
		`{"prompt": "a"}`:                 `"completion"`,
		`"text"`:                          "not a JSON object",
		`}`:                               "closing bracket",
		"{\"text\": \"caf\xe9\"}":         "not UTF-8",
		`{"messages": [{"role": "elf"}]}`: `role "elf"`,
	} {
		refuses(t, Options{Path: write(t, "rows.jsonl", good+row+"\n"+good), Context: 4}, "rows.jsonl, line 502: ", want)
	}
	refuses(t, Options{Path: write(t, "a.json", "[\n{\"text\": \"a\"},\n{\"text\": 1}]"), Context: 4}, "line 3")
	refuses(t, Options{Path: write(t, "a.json", `[{"text": "a"}`), Context: 4}, "not closed")
	refuses(t, Options{Path: write(t, "a.json", `[{"q": "a", "a": "b"}]`), Context: 2}, `values for ["a" "q"]`)
}

func llmc(magic, version, count uint32, tokens string) string {
	return string(must(binary.Append(nil, binary.LittleEndian, [256]uint32{magic, version, count}))) + tokens
}

func TestTokenFiles(t *testing.T) {
	narrow, wide := string(raw.Bytes([]uint16{1, 50_000, 3})), string(raw.Bytes([]uint32{1, 100_000, 3}))
	for content, middle := range map[string]int32{narrow: 50_000, llmc(llmcMagic16, 1, 3, narrow): 50_000, llmc(llmcMagic32, 7, 3, wide): 100_000} {
		d := open(t, Options{Path: write(t, "train.bin", content, "val.bin", content, "input.txt", "text"), Context: 2})
		if got := fmt.Sprint(sample(d, d.Eval, 0).Tokens, d.Format.Vocab, d.Train.Len()); got != fmt.Sprint([]int32{1, middle, 3}, middle+1, 1) {
			t.Errorf("got %s", got)
		}
	}
	for content, want := range map[string]string{
		narrow:                                "token 50000, and the model's vocabulary has only 256",
		"abc":                                 "ends inside a token",
		llmc(llmcMagic16, 1, 9, "a\x00"):      "promises 9 tokens, and it has 1",
		llmc(llmcMagic16, 2, 1, "a\x00"):      "version 2",
		llmc(llmcMagic16, 1, 1, "a\x00")[:99]: "inside its header",
	} {
		refuses(t, Options{Path: write(t, "a.bin", content), Vocab: 256, Context: 2}, "a.bin", want)
	}
}
