package parquet

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	writer "github.com/parquet-go/parquet-go"
)

type testMessage struct {
	Role    string           `parquet:"role,dict"`
	Content *string          `parquet:"content,optional"`
	Weight  *int64           `parquet:"weight,optional"`
	Calls   [][]float64      `parquet:"calls,list"`
	Counts  map[string]int32 `parquet:"counts"`
}

type testRow struct {
	ID       [16]byte      `parquet:"id"`
	Messages []testMessage `parquet:"messages,list"`
	Label    *bool         `parquet:"label,optional"`
	Score    int64         `parquet:"score,delta"`
	Tags     []string      `parquet:"tags"`
}

func nestedFile(tb testing.TB, copies int, options ...writer.WriterOption) (file []byte, want []string) {
	rows := []testRow{
		{Messages: []testMessage{
			{Role: "user", Content: new("\"é\"\n")},
			{Role: "assistant", Weight: new(int64(-3)), Calls: [][]float64{{1, 0.5}, {}, {2}}, Counts: map[string]int32{"k": 7}},
		}, Label: new(true), Score: 5, Tags: []string{"a", "b"}},
		{},
		{Messages: []testMessage{{Role: "user"}}, Label: new(false)},
	}
	want = []string{
		`{"messages":[{"role":"user","content":"\"é\"\n","calls":[],"counts":{}},` +
			`{"role":"assistant","weight":-3,"calls":[[1.0,0.5],[],[2.0]],"counts":{"k":7}}],"label":true,"score":5,"tags":["a","b"]}`,
		`{"messages":[],"label":null,"score":0,"tags":[]}`,
		`{"messages":[{"role":"user","calls":[],"counts":{}}],"label":false,"score":0,"tags":[]}`,
	}
	var b bytes.Buffer
	if err := writer.Write(&b, slices.Repeat(rows, copies), options...); err != nil {
		tb.Fatal(err)
	}
	return b.Bytes(), slices.Repeat(want, copies)
}

func readRows(file []byte, maxBytes int, leftOut string) (rows []string, err error) {
	f, err := Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	err = f.EachRow(func(name string) bool { return name != leftOut }, maxBytes, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	})
	return rows, err
}

func TestRowsBecomeJSON(t *testing.T) {
	for version := range 2 {
		file, want := nestedFile(t, 200, writer.DataPageVersion(version+1), writer.Compression(&writer.Zstd), writer.PageBufferSize(128), writer.MaxRowsPerRowGroup(250))
		if got, err := readRows(file, 1<<20, "id"); err != nil || !slices.Equal(got, want) {
			t.Errorf("version %d: got %d rows, %v, beginning %q", version+1, len(got), err, got[:min(3, len(got))])
		}
	}
}

func TestRowRefusals(t *testing.T) {
	file, _ := nestedFile(t, 1)
	if _, err := readRows(file, 1<<20, ""); err == nil || !strings.Contains(err.Error(), `"id" has the type`) {
		t.Errorf("got %v", err)
	}
	if _, err := readRows(file, 50, "id"); err == nil || !strings.Contains(err.Error(), "a row is longer") {
		t.Errorf("got %v", err)
	}
}

func FuzzRows(f *testing.F) {
	for version := range 2 {
		file, _ := nestedFile(f, 1, writer.DataPageVersion(version+1))
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		rows, err := readRows(file, 1<<16, "id")
		if err != nil && !strings.Contains(err.Error(), ";") {
			t.Fatalf("%v gives no remedy", err)
		}
		for _, row := range rows {
			if !json.Valid([]byte(row)) {
				t.Fatalf("%q is not JSON", row)
			}
		}
	})
}
