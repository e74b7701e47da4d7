package tokenizer

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
)

var samples = []string{
	"",
	" ",
	"The keeper didn't say they'd left; I'M sure we'LL see, it'ſ 1234567 o'clock.",
	"func main() {\r\n\tfor i := 0; i < 10_000; i++ {\n\t\tx[i] += 3.14e-2 // sum\n\t}\n}\n\n\n",
	"  two   three \t\n \n  end   ",
	"café cafe\u0301 Ångström naïve ﬁn ①²½ ٣٤ \u00a0\u2003\u0085\u2028x",
	"漢字とかな、한국어。中文没有空格所以一个词可以很长很长很长很长很长很长很长很长",
	"🙂👩‍👩‍👧 🇳🇴 ▁already ▁▁ marked \x00\x04\x06\x1c\x7f\ufeff\ufffd",
	"a\u1df6\u0323\u0302 e\U0001e4ec\u0301 \u32ff\U0001f16c \u1112\u1161\u11ab z" + strings.Repeat("\u0301\u0323", 20) + strings.Repeat("ㅠ", 40),
	"<s>[INST] hi</s> <|im_start|>user\nHi<|im_end|>\n<|im_ <unk><0x41>",
	"a  <l>  b  <r>  c<r> <l> the theme bathe the_ <n> <n>x<n>",
	strings.Repeat("a", 700) + strings.Repeat(" ", 300) + strings.Repeat("the", 300) + strings.Repeat("7", 100),
}

// mixtures returns texts made of random pieces of the samples.
func mixtures(count, pieces int) (texts []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		var text []rune
		for range 1 + random.IntN(pieces) {
			from := []rune(samples[1+random.IntN(len(samples)-2)])
			start := random.IntN(len(from))
			text = append(text, from[start:min(len(from), start+1+random.IntN(14))]...)
		}
		texts = append(texts, string(text))
	}
	return texts
}

func TestAgreesWithTokenizersLibrary(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Python")
	}
	python, dir := testenv.Python(t), t.TempDir()
	source, err := os.ReadFile("tokenizer.go")
	if err != nil {
		t.Fatal(err)
	}
	long := string(source) + strings.Join(mixtures(100, 12), " ")
	texts := slices.Concat(samples, mixtures(400, 12), []string{long})
	request, _ := json.Marshal(map[string]any{"corpus": append(strings.SplitAfter(string(source), "}\n"), samples[:8]...), "texts": texts})
	if err := Bytes().Save(filepath.Join(dir, "saved-bytes")); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(python, "testdata/oracle.py", dir)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(request), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var answers map[string]struct {
		IDs     [][]int32
		Decoded []string
		Prefix  []int32
	}
	if err := json.Unmarshal(output, &answers); err != nil || len(answers) < 20 {
		t.Fatalf("%d kinds, %v", len(answers), err)
	}
	for kind, want := range answers {
		t.Run(kind, func(t *testing.T) {
			tok, err := Load(filepath.Join(dir, kind))
			if err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(tok.Prefix(), want.Prefix) {
				t.Errorf("prefix %v, want %v", tok.Prefix(), want.Prefix)
			}
			for i, text := range texts {
				if got := tok.Encode(text); !slices.Equal(got, want.IDs[i]) {
					t.Fatalf("%q\n got %v\nwant %v", text, got, want.IDs[i])
				}
				if got := tok.Decode(want.IDs[i]); got != want.Decoded[i] {
					t.Fatalf("decoded %q, want %q", got, want.Decoded[i])
				}
			}
			got, chunks := inChunks(t, tok, long, 300)
			if !slices.Equal(got, want.IDs[len(texts)-1]) || chunks < 10 {
				t.Errorf("in %d chunks, the ids differ or the chunks are too few", chunks)
			}
		})
	}
}

func inChunks(t *testing.T, tok *Tokenizer, text string, size int64) (all []int32, chunks int) {
	t.Helper()
	err := tok.encodeChunks(strings.NewReader(text), size, func(ids []int32) error {
		all, chunks = append(all, ids...), chunks+1
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all, chunks
}
