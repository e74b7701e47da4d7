package parquet

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	writer "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding"
)

// texts has runs, repeats and, as empty strings, nulls.
func texts(n int) (all []string) {
	for i := range n {
		all = append(all, []string{"", "same", fmt.Sprint("é", i%37), strings.Repeat("x", i%5)}[i/20%4])
	}
	return all
}

func write(tb testing.TB, values []string, e encoding.Encoding, optional bool, options ...writer.WriterOption) []byte {
	tb.Helper()
	column := writer.Encoded(writer.String(), e)
	if optional {
		column = writer.Optional(column)
	}
	schema := writer.NewSchema("rows", writer.Group{"About": writer.Group{"text": writer.String()}, "Text": column})
	var b bytes.Buffer
	w := writer.NewWriter(&b, append(options, schema, writer.PageBufferSize(256), writer.MaxRowsPerRowGroup(150))...)
	for _, text := range values {
		value := writer.ValueOf(text).Level(0, 0, 1)
		if optional && text == "" {
			value = writer.NullValue().Level(0, 0, 1)
		} else if optional {
			value = value.Level(0, 1, 1)
		}
		if _, err := w.WriteRows([]writer.Row{{writer.ValueOf("nested").Level(0, 0, 0), value}}); err != nil {
			tb.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		tb.Fatal(err)
	}
	return b.Bytes()
}

func read(file []byte, name string) (values []string, err error) {
	c, err := Open(bytes.NewReader(file), int64(len(file)), name)
	if err != nil {
		return nil, err
	}
	err = c.Each(func(value []byte) error {
		values = append(values, string(value))
		return nil
	})
	return values, err
}

var encodings = []encoding.Encoding{&writer.Plain, &writer.RLEDictionary, &writer.DeltaLengthByteArray}

func TestReadsWhatParquetGoWrites(t *testing.T) {
	want := texts(400)
	for _, codec := range []compress.Codec{&writer.Uncompressed, &writer.Snappy, &writer.Zstd, &writer.Gzip} {
		for _, e := range encodings {
			for variant := range 4 {
				file := write(t, want, e, variant%2 == 0, writer.Compression(codec), writer.DataPageVersion(1+variant/2))
				if got, err := read(file, "text"); err != nil || !slices.Equal(got, want) {
					t.Errorf("%v, %v, variant %d: %d values, %v", codec, e, variant, len(got), err)
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	good := write(t, texts(40), &writer.Plain, true)
	for _, c := range []struct {
		file         []byte
		column, want string
	}{
		{good, "content", `named "content", only ["About" "Text"]`},
		{good, "about", "no column of strings"},
		{good[:len(good)-1], "text", "its end is missing"},
		{bytes.Replace(good, []byte("same\x04"), []byte("sane\x04"), 2), "text", "checksum"},
		{[]byte("\x29\xfc\xff\xff\xff\xff\x07\x07\x00\x00\x00PAR1"), "text", "metadata is too large"},
		{write(t, texts(40), &writer.DeltaByteArray, true), "text", "DELTA_BYTE_ARRAY is not implemented"},
		{write(t, texts(40), &writer.Plain, true, writer.Compression(&writer.Lz4Raw)), "text", "LZ4_RAW is not implemented"},
	} {
		if _, err := read(c.file, c.column); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func FuzzFile(f *testing.F) {
	for i, e := range encodings {
		f.Add(write(f, texts(45)[15:], e, true, writer.DataPageVersion(1+i%2)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := read(file, "text"); err != nil && !strings.Contains(err.Error(), ";") {
			t.Fatalf("%v gives no remedy", err)
		}
	})
}

// FuzzValues reaches the decoders that a page's checksum guards in FuzzFile.
func FuzzValues(f *testing.F) {
	f.Add([]byte("\x03\x05"), []byte("\x01\x03\x02"), uint8(3))
	f.Add([]byte("\x04\x01"), []byte("\x80\x01\x04\x02\x02\x00\x00\x00\x00\x00ab"), uint8(2))
	f.Fuzz(func(t *testing.T, levels, data []byte, count uint8) {
		p := pages{dictionary: [][]byte{{'a'}, {'b'}}}
		for _, e := range encodings {
			if values, err := p.decodeWithNulls(e.Encoding(), levels, data, int(count)); err == nil && len(values) != int(count) {
				t.Fatalf("%v gave %d of %d values", e, len(values), count)
			}
		}
	})
}
