package dataset

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

var large = strings.Repeat(alphabet, spoolMemory/20)

func useCache(t *testing.T, dir string) (entries func() []string) {
	for _, name := range cacheVariables {
		t.Setenv(name, dir)
	}
	return func() []string { return must(filepath.Glob(filepath.Join(cacheDir(), "*"))) }
}

func TestLargeCorpusIsTokenisedOnce(t *testing.T) {
	entries := useCache(t, t.TempDir())
	open(t, Options{Text: []byte(alphabet), Context: 2})
	if len(entries()) != 0 {
		t.Errorf("a small text was cached: %v", entries())
	}
	// prepare reports the fingerprint, and whether the text was tokenised.
	prepare := func(text string) (string, bool) {
		var done []int64
		d := must(Open(t.Context(), Options{Path: write(t, "a.txt", text), Context: 5, Progress: func(n, _ int64) { done = append(done, n) }}))
		defer d.Close()
		if got := must(d.Train.Append(nil, 26*80_001)); string(got) != "abcdef" {
			t.Errorf("got %q", got)
		}
		if done != nil && (len(done) < 3 || !slices.IsSorted(done) || done[len(done)-1] != int64(len(text))) {
			t.Errorf("progress was %v", done)
		}
		return d.Fingerprint, done != nil
	}
	first, _ := prepare(large)
	if again, worked := prepare(large); worked || again != first || len(entries()) != 1 {
		t.Errorf("a copy was tokenised again, or differs; the cache has %v", entries())
	}

	must(0, os.Truncate(entries()[0], 1000))
	if again, worked := prepare(large); !worked || again != first {
		t.Error("a damaged entry was not made again")
	}

	stale := entries()[0]
	must(0, os.Chtimes(stale, time.Time{}, time.Now().Add(-2*keepUnused)))
	if other, _ := prepare("!" + large[1:]); other == first || len(entries()) != 1 || entries()[0] == stale {
		t.Errorf("a changed text got the old tokens, or the old entry stayed: %v", entries())
	}
}

func TestCachedRecordsKeepTheirNotes(t *testing.T) {
	entries := useCache(t, t.TempDir())
	row := `{"prompt": "q", "completion": "` + strings.Repeat("x", 5000) + `"}` + "\n"
	path := write(t, "a.jsonl", strings.Repeat(row, 600)+`{"prompt": "q", "completion": "end"}`)
	for range 2 {
		d := open(t, Options{Path: path, Context: 4000, Whole: true})
		notes(t, d, "600 of 601 records cut")
		if got := tokenizer.Bytes().Decode(sample(d, d.Eval, 600).Tokens); got != "qend" || len(entries()) != 1 {
			t.Errorf("got %q, with %v cached", got, entries())
		}
	}
}

func TestNoCacheFolder(t *testing.T) {
	temporary := t.TempDir()
	useCache(t, write(t, "not-a-folder", "x"))
	t.Setenv("TMPDIR", temporary)
	d := open(t, Options{Text: []byte(large), Context: 2})
	if got := must(d.Train.Append(nil, 1)); string(got) != "bcd" {
		t.Errorf("got %q", got)
	}
	if left := must(os.ReadDir(temporary)); len(left) > 0 && runtime.GOOS != "windows" {
		t.Errorf("%v would outlive a killed process", left)
	}
}

func TestCancellingLeavesNothing(t *testing.T) {
	entries := useCache(t, t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Open(ctx, Options{Text: []byte(large + large), Context: 2, Progress: func(int64, int64) {
		if len(entries()) > 0 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || len(entries()) > 0 {
		t.Errorf("got %v, leaving %v", err, entries())
	}
}

func TestVersion1Entry(t *testing.T) {
	const entry = "abc\x06" + "\x00\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00\x00\x00\x00\x00" +
		`{"version":1,"tokens":3,"records":1,"body_bytes":4,"index_bytes":16,"digest":"d"}` + "\x51\x00\x00\x00"
	c := must(readEntry(strings.NewReader(entry), int64(len(entry))))
	d := &Data{Format: records.Format{Vocab: 256, Context: 4, Masked: true}}
	if got := shown(d, must(part{corpus: c, end: 1}.set(d.Format, false)), tokenizer.Bytes()); !slices.Equal(got, []string{"_bc"}) {
		t.Errorf("got %q", got)
	}
	for _, bad := range []string{"", entry[1:], strings.Replace(entry, `"version":1`, `"version":2`, 1)} {
		if _, err := readEntry(strings.NewReader(bad), int64(len(bad))); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
