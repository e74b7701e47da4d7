package integration

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

// A stored run resumes, and a worker's own copy of the data is accepted, only if
// the same files give the same fingerprint.
func TestReleaseDataKeepsItsFingerprint(t *testing.T) {
	var texts, prompts, chats strings.Builder
	for i := range 100 {
		fmt.Fprintf(&texts, `{"text": "Row %d of some text."}`+"\n", i)
		fmt.Fprintf(&prompts, `{"prompt": "Twice %d?", "completion": "%d"}`+"\n", i, 2*i)
		fmt.Fprintf(&chats, `{"messages": [{"role": "user", "content": "%d?"}, {"role": "assistant", "content": "Yes."}]}`+"\n", i)
	}
	files := map[string]string{
		"plain.txt":      texts.String(),
		"texts.jsonl":    texts.String(),
		"prompts.jsonl":  prompts.String(),
		"chats.jsonl":    chats.String(),
		"table.csv":      string(readFile(t, smallTable(t))),
		"snappy.parquet": parquetOfTexts(t, &parquet.Snappy, 1),
		"zstd.parquet":   parquetOfTexts(t, &parquet.Zstd, 2),
	}
	forEachRelease(t, func(t *testing.T, old, now version) {
		for name, content := range files {
			t.Run(name, func(t *testing.T) {
				job := append([]string{"--data", tempFileWith(t, name, content), "--steps", "1", "--global-batch", "2", "--eval-samples", "2"}, repeatable...)
				if name != "table.csv" {
					job = append(job, "--model", "llama-tiny", "--layers", "1", "--width", "16", "--context", "96")
				}
				// A folder refuses to resume with any other data.
				out := old.local(t, job...)
				now.start(t, append(append([]string{"local", "--out", out}, job...), "--steps", "2")...).succeeds()
				if s := readSummary(t, out); s.Steps != 2 {
					t.Errorf("the run ended as %+v", s)
				}
			})
		}
	})
}

// parquetOfTexts writes several row groups of several pages, with nulls and repeats.
func parquetOfTexts(t *testing.T, codec compress.Codec, pageVersion int) string {
	type row struct {
		ID   int    `parquet:"id"`
		Text string `parquet:"text,optional,dict"`
	}
	rows := make([]row, 500)
	for i := range rows {
		rows[i] = row{i, strings.Repeat(fmt.Sprint("Row ", i%50, ". "), i%4)}
	}
	var file bytes.Buffer
	err := parquet.Write(&file, rows, parquet.Compression(codec), parquet.DataPageVersion(pageVersion), parquet.MaxRowsPerRowGroup(200), parquet.PageBufferSize(128))
	if err != nil {
		t.Fatal(err)
	}
	return file.String()
}
