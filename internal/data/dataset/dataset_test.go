package dataset

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/data/records"
)

// TestMain keeps the tests out of the user's own cache.
func TestMain(m *testing.M) {
	home := must(os.MkdirTemp("", "dataset"))
	for _, name := range cacheVariables {
		_ = os.Setenv(name, home)
	}
	defer os.RemoveAll(home)
	m.Run()
}

var cacheVariables = []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// write takes names and contents by turns. It returns the file's path if there
// is one, and otherwise the folder's.
func write(tb testing.TB, files ...string) string {
	tb.Helper()
	dir := tb.TempDir()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(pair[1]), 0o644); err != nil {
			tb.Fatal(err)
		}
		if len(files) == 2 {
			return path
		}
	}
	return dir
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write([]byte(text)))
	must(0, w.Close())
	return b.String()
}

func asUTF16(text string) string { return string(raw.Bytes(utf16.Encode([]rune("\uFEFF" + text)))) }

func open(tb testing.TB, o Options) *Data {
	tb.Helper()
	d, err := Open(tb.Context(), o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { must(0, d.Close()) })
	return d
}

func refuses(t *testing.T, o Options, wants ...string) {
	t.Helper()
	_, err := Open(t.Context(), o)
	for _, want := range wants {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func notes(t *testing.T, d *Data, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(slices.Concat(d.Notes, d.Warnings), "\n"), want) {
		t.Errorf("the notes %q and warnings %q lack %q", d.Notes, d.Warnings, want)
	}
}

func sample(d *Data, set Set, number int64) (s engine.Sample) {
	must(0, d.Format.Decode(&s, must(set.Append(nil, number))))
	return s
}

func TestEachEpochHoldsEachSampleOnce(t *testing.T) {
	for _, n := range []int64{1, 2, 3, 16, 17, 1000} {
		var orders [3][]int64
		for position := range 3 * n {
			orders[position/n] = append(orders[position/n], Numbers(n).Draw(7, position))
		}
		for _, order := range orders {
			for i, number := range slices.Sorted(slices.Values(order)) {
				if number != int64(i) {
					t.Fatalf("an epoch of %d is %v", n, order)
				}
			}
		}
		if n >= 16 && (slices.Equal(orders[0], orders[1]) || slices.IsSorted(orders[0])) {
			t.Errorf("epochs of %d are not shuffled afresh", n)
		}
	}
}

// Checkpoints keep only a position, so these values may never change.
func TestOrderIsStable(t *testing.T) {
	text := open(t, Options{Text: make([]byte, 10_000), Context: 64}).Train
	got := []int64{Numbers(60_000).Draw(0, 0), Numbers(60_000).Draw(1, 0), Numbers(1<<40).Draw(1, 1<<41), text.Draw(1, 0), text.Draw(1, 500)}
	if want := []int64{51090, 24346, 828113444524, 6190, 7255}; !slices.Equal(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestDecodeRefusesBadRecords(t *testing.T) {
	text, masked := records.Format{Vocab: 100, Context: 2}, records.Format{Vocab: 300, Context: 2, Masked: true}
	table := records.Format{Inputs: 1, Classes: 2, Floats: true}
	for i, c := range []struct {
		format records.Format
		record string
	}{
		{text, "a"}, {text, "aaaa"}, {text, "ad"},
		{masked, "a\x00a\x00"}, {masked, "a\x00a\x01\x03"},
		{table, "\x02\x00\x00\x00\x00\x00"}, {table, "\x00\x00\x00\x00\xc0\x7f"}, {table, "\x00\x00\x00"},
		{records.Format{}, "a"},
	} {
		if c.format.Decode(new(engine.Sample), []byte(c.record)) == nil {
			t.Errorf("record %d was accepted", i)
		}
	}
	for _, f := range []records.Format{{Vocab: 256}, {Vocab: 1, Context: records.MaxContext + 1}, {Inputs: -1, Classes: 2}, {Vocab: 1, Context: 1, Floats: true}} {
		if f.Validate() == nil {
			t.Errorf("%+v was accepted", f)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("abcde"), 256, 4, false, false)
	f.Add([]byte("a\x00\x00\x00b\x00\x01\x00\x02"), 70_000, 4, true, false)
	f.Add([]byte("\x01\x00abcd"), 1, 2, true, true)
	f.Fuzz(func(t *testing.T, record []byte, a, b int, flag, table bool) {
		format := records.Format{Vocab: a, Context: b, Masked: flag}
		if table {
			format = records.Format{Inputs: a, Classes: b, Floats: flag}
		}
		var s engine.Sample
		if format.Validate() != nil || format.Decode(&s, record) != nil {
			return
		}
		if len(record) > format.MaxRecord() || !bytes.HasPrefix(record, records.AppendTokens(nil, s.Tokens, format.TokenBytes())) {
			t.Fatalf("%+v read %v from %x", format, s, record)
		}
	})
}

// FuzzOpen gives every reader damaged files. What opens must also decode.
func FuzzOpen(f *testing.F) {
	names := []string{"a.txt", "a.jsonl", "a.bin", "a.csv", "images"}
	for i, content := range []string{
		gzipped(alphabet), chatRow + "\n" + `{"text": "abc"}`, llmc(llmcMagic32, 7, 3, "a\x00\x00\x00b\x00\x00\x00c\x00\x00\x00"), flowers, idx(idxImages, "abcd", 2, 1, 2),
	} {
		f.Add(uint8(i), content)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		i := int(which) % len(names)
		path := filepath.Join(dir, names[i])
		must(0, os.WriteFile(path, []byte(content), 0o644))
		d, err := Open(t.Context(), Options{Path: path, Whole: true, Context: 2, Table: i >= 3, Unlabelled: i == 4})
		if err != nil {
			return
		}
		defer d.Close()
		must(0, d.Format.Validate())
		sample(d, d.Eval, d.Eval.Len()-1)
	})
}

func BenchmarkDecode(b *testing.B) {
	for name, f := range map[string]records.Format{"64 bytes": {Vocab: 256, Context: 64}, "784 pixels": {Inputs: 784, Classes: 10}} {
		b.Run(name, func(b *testing.B) {
			var s engine.Sample
			record := make([]byte, f.MaxRecord())
			for b.Loop() {
				must(0, f.Decode(&s, record))
			}
		})
	}
}
