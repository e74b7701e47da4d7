package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// pieces is a tokenizer of TinyLlama's kind, small enough to follow by eye.
const pieces = `{
  "added_tokens": [{"id": 1, "content": "<s>", "special": true}, {"id": 2, "content": "</s>", "special": true}],
  "normalizer": {"type": "Sequence", "normalizers": [
    {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
  "pre_tokenizer": null,
  "post_processor": {"type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}], "special_tokens": {"<s>": {"ids": [1]}}},
  "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
  "model": {"type": "BPE", "dropout": null, "unk_token": "<unk>", "fuse_unk": true, "byte_fallback": true,
    "vocab": {"<unk>": 0, "<s>": 1, "</s>": 2, "<0xC3>": 3, "<0xA9>": 4, "▁": 5, "a": 6, "b": 7, "ab": 8, "▁a": 9, "aa": 10},
    "merges": ["a b", ["▁", "a"], "a a"]}}`

func folder(tb testing.TB, files map[string]string) string {
	tb.Helper()
	dir := tb.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
	return dir
}

func load(tb testing.TB, path string) *Tokenizer {
	tb.Helper()
	tok, err := Load(path)
	if err != nil {
		tb.Fatal(err)
	}
	return tok
}

func loadPieces(tb testing.TB) *Tokenizer {
	return load(tb, folder(tb, map[string]string{tokenizerFile: pieces}))
}

func TestEncode(t *testing.T) {
	tok := loadPieces(t)
	for text, want := range map[string][]int32{
		"":       nil,
		"ab a":   {5, 8, 9},
		"aaaa":   {9, 10, 6},
		"é":      {5, 3, 4},
		"xyb":    {5, 0, 7},
		"a</s>a": {9, 2, 9},
	} {
		if got := tok.Encode(text); !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	}
}

func TestStreamHoldsBackPartsOfCharacters(t *testing.T) {
	tok := loadPieces(t)
	s := tok.NewStream([]int32{1})
	got := []string{s.Next(9), s.Next(9), s.Next(3), s.Next(4), s.Next(99), s.Next(4), s.Next(3), s.Flush()}
	if want := []string{"a", " a", "", "é", "", "\uFFFD", "", "\uFFFD"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := tok.NewStream([]int32{1, 9}).Next(9); got != " a" {
		t.Errorf("after a prompt, got %q: the space is lost", got)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"type": "BPE"`, `"type": "Unigram"`, `"Unigram" is not implemented`},
		{`"dropout": null`, `"dropout": 0.1`, `"dropout" is not implemented`},
		{`"dropout": null`, `"end_of_word_suffix": "</w>"`, "end_of_word_suffix"},
		{`"Prepend"`, `"Precompiled"`, `normalizer "Precompiled"`},
		{`"pre_tokenizer": null`, `"pre_tokenizer": {"type": "Whitespace"}`, `pre-tokenizer "Whitespace"`},
		{`"pre_tokenizer": null`, `"pre_tokenizer": {"type": "Split", "behavior": "Contiguous"}`, "Contiguous"},
		{`"pre_tokenizer": null`, `"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "("}}`, "Split pattern"},
		{`"TemplateProcessing"`, `"BertProcessing"`, `post-processor "BertProcessing"`},
		{`"Fuse"`, `"CTC"`, `decoder "CTC"`},
		{`"content": "▁"`, `"content": "` + strings.Repeat(" ", 100) + `"`, "more than 256 times as long"},
		{`"a a"`, `"b b"`, "merge 3"},
		{`"aa": 10`, `"aa": 2000000000`, "ids must be"},
		{`"ids": [1]`, `"ids": [77]`, "token 77"},
		{`"merges"`, `merges`, "download it again"},
	} {
		_, err := Load(folder(t, map[string]string{tokenizerFile: strings.Replace(pieces, c.old, c.new, 1)}))
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), tokenizerFile) {
			t.Errorf("with %s: got %v, want %s", c.new, err, c.want)
		}
	}
	if _, err := Load(t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder gives %v", err)
	}
}

func TestSaveKeepsNamesAndTemplate(t *testing.T) {
	configured := load(t, folder(t, map[string]string{
		tokenizerFile: pieces,
		configFile:    "\uFEFF" + `{"eos_token": {"content": "<unk>"}, "bos_token": null, "chat_template": [{"name": "default", "template": "T"}]}`,
	}))
	if configured.EOS() != 0 || configured.ChatTemplate() != "T" {
		t.Errorf("EOS %d and template %q are not the config's", configured.EOS(), configured.ChatTemplate())
	}
	seen := map[string]bool{}
	for i, tok := range []*Tokenizer{configured, configured.WithChatTemplate("U"), loadPieces(t), Bytes(), Bytes().WithChatTemplate("V")} {
		dir := t.TempDir()
		if err := tok.Save(dir); err != nil {
			t.Fatal(err)
		}
		back := load(t, dir)
		if back.Fingerprint() != tok.Fingerprint() || back.EOS() != tok.EOS() || back.IsBytes() != tok.IsBytes() || seen[tok.Fingerprint()] {
			t.Errorf("tokenizer %d changed on its way through Save, or has another's fingerprint", i)
		}
		seen[tok.Fingerprint()] = true
	}
}

func TestEncodeReader(t *testing.T) {
	tok := loadPieces(t)
	text := strings.Repeat("ab  aaé</s> b\n", 2000)
	if got, chunks := inChunks(t, tok, text, 777); !slices.Equal(got, tok.Encode(text)) || chunks < 20 {
		t.Errorf("in %d chunks, the ids differ or the chunks are too few", chunks)
	}
	err := tok.encodeChunks(strings.NewReader(text+"caf\xe9\n"), 777, func([]int32) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "line 2001 is not UTF-8") {
		t.Errorf("got %v", err)
	}
	if testing.Short() {
		return
	}
	unbroken := strings.Repeat("é", maxUncut*3/4)
	if got, chunks := inChunks(t, tok, unbroken, chunkBytes+1); tok.Decode(got) != unbroken || chunks != 2 {
		t.Errorf("one endless word came in %d chunks, or was changed", chunks)
	}
}

func FuzzScannersMatchTheirPatterns(f *testing.F) {
	for _, text := range slices.Concat(samples, mixtures(50, 8)) {
		f.Add(text)
	}
	finders := map[string]finder{}
	for _, pattern := range []string{GPT2Pattern, Llama3Pattern, Qwen2Pattern} {
		find, err := compile(pattern)
		if err != nil {
			f.Fatal(err)
		}
		finders[pattern] = find
	}
	f.Fuzz(func(t *testing.T, text string) {
		for pattern, find := range finders {
			var got, want []string
			scanWith(scannerFor(pattern))(text, atStart, func(word string, _ place) { got = append(got, word) })
			find(text, func(start, end int) { want = append(want, text[start:end]) })
			if utf8.ValidString(text) && !slices.Equal(got, want) {
				t.Fatalf("%s\n got %q\nwant %q", pattern, got, want)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(pieces, "ab é</s>")
	f.Add(`{"pre_tokenizer": {"type": "ByteLevel"}, "model": {"vocab": {"a": 0, "Ġ": 1, "Ġa": 2}, "merges": ["Ġ a"]}}`, "a a\xff")
	f.Fuzz(func(t *testing.T, file, text string) {
		tok, _, err := parse([]byte(file))
		if err != nil {
			return
		}
		ids := tok.Encode(text)
		if slices.ContainsFunc(ids, func(id int32) bool { return id < 0 || int(id) >= tok.VocabSize() }) || !utf8.ValidString(tok.Decode(ids)) {
			t.Fatalf("ids %v leave the vocabulary, or decode to bad text", ids)
		}
		tok.files = map[string][]byte{tokenizerFile: []byte(file)}
		if v, err := tok.Vocabulary(); err != nil || len(v.Tokens) != tok.VocabSize() {
			t.Fatalf("the vocabulary has %d of %d tokens (%v)", len(v.Tokens), tok.VocabSize(), err)
		}
	})
}

// BenchmarkEncode shows that speed does not fall with length, even for one
// endless word in which every pair can merge.
func BenchmarkEncode(b *testing.B) {
	tok := loadPieces(b)
	for _, unit := range []string{"ab aa ", "a", " "} {
		for _, size := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%q/%d", unit, size), func(b *testing.B) {
				text := strings.Repeat(unit, size/len(unit))
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					tok.Encode(text)
				}
			})
		}
	}
}
