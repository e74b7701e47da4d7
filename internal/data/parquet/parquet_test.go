package parquet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	writer "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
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

func openStrings(file []byte, path ...string) (*Column, error) {
	f, err := Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	return f.Strings(path...)
}

func read(file []byte, path ...string) (values []string, err error) {
	c, err := openStrings(file, path...)
	if err != nil {
		return nil, err
	}
	err = c.Each(func(v Value) error {
		values = append(values, string(v.ByteArray()))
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

func TestNestedColumnsCanBeReached(t *testing.T) {
	type message struct {
		Role    string `parquet:"role,dict"`
		Content string `parquet:"content,optional"`
	}
	type chat struct {
		Messages []message `parquet:"messages,list"`
	}
	chats := []chat{{[]message{{"user", "hi"}, {"assistant", "yes"}}}, {}, {[]message{{"user", ""}}}}
	for version := range 2 {
		var file bytes.Buffer
		if err := writer.Write(&file, chats, writer.DataPageVersion(version+1), writer.Compression(&writer.Snappy)); err != nil {
			t.Fatal(err)
		}
		c, err := openStrings(file.Bytes(), "messages", "list", "element", "content")
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		err = c.Each(func(v Value) error {
			got = append(got, fmt.Sprintf("%d %d %s", v.RepetitionLevel(), v.DefinitionLevel(), v.ByteArray()))
			return nil
		})
		if want := []string{"0 2 hi", "1 2 yes", "0 0 ", "0 1 "}; err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

// withPage makes a file whose optional column "text" has a dictionary of "a" and
// "b", and one page of version 2. Its values are stored as they are given.
func withPage(tb testing.TB, codec format.CompressionCodec, page dataPage, plainBytes int) []byte {
	var pages []byte
	add := func(h format.PageHeader, plainBytes int, body []byte) {
		h.UncompressedPageSize, h.CompressedPageSize = int32(plainBytes), int32(len(body))
		pages = slices.Concat(pages, marshal(tb, &h), body)
	}
	if codec == format.Uncompressed {
		dictionary := slices.Concat(prefixed([]byte("a")), prefixed([]byte("b")))
		add(format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: 2})}, len(dictionary), dictionary)
	}
	add(format.PageHeader{Type: format.DataPageV2, DataPageHeaderV2: thrift.New(format.DataPageHeaderV2{
		NumValues: int32(page.count), Encoding: page.encoding, DefinitionLevelsByteLength: int32(len(page.definition)),
	})}, len(page.definition)+plainBytes, slices.Concat(page.definition, page.values))
	footer := marshal(tb, &format.FileMetaData{
		NumRows: int64(page.count),
		Schema: []format.SchemaElement{
			{NumChildren: thrift.New[int32](1)},
			{Name: "text", Type: thrift.New(format.ByteArray), RepetitionType: thrift.New(format.Optional)},
		},
		RowGroups: []format.RowGroup{{Columns: []format.ColumnChunk{{MetaData: format.ColumnMetaData{
			PathInSchema: []string{"text"}, Codec: codec, NumValues: int64(page.count), DataPageOffset: 4, TotalCompressedSize: int64(len(pages)),
		}}}}},
	})
	return slices.Concat([]byte(magic), pages, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
}

func marshal(tb testing.TB, v any) []byte {
	data, err := thrift.Marshal(new(thrift.CompactProtocol), v)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestOddAndHostilePages(t *testing.T) {
	const (
		present = "\x04\x01"             // A run of two levels of 1.
		billion = "\x80\x80\x80\x80\x08" // The header of a run of 2^30, or Snappy's of 2 GiB.
		ab      = "\x01\x00\x00\x00a\x01\x00\x00\x00b"
	)
	zeros, err := writer.Zstd.Encode(nil, make([]byte, 32<<20))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		codec          format.CompressionCodec
		encoding       format.Encoding
		levels, values string
		want           string
	}{
		"bytes after the values":    {levels: present, values: ab + "\xff", want: `["a" "b"]`},
		"a run without its padding": {encoding: format.RLEDictionary, levels: present, values: "\x04\x03\x01", want: `["b" "a"]`},
		"nulls and no body":         {codec: format.Snappy, levels: "\x04\x00", want: `["" ""]`},
		"too few values":            {levels: present, values: ab[:5], want: "ends early"},
		"too few indices":           {encoding: format.RLEDictionary, levels: present, values: "\x01\x02\x01", want: "ends early"},
		"an index too high":         {encoding: format.RLEDictionary, levels: present, values: "\x02\x04\x02", want: "cannot be decoded"},
		"a level too high":          {levels: "\x04\x02", values: ab, want: "deeper"},
		"a billion levels":          {levels: billion + "\x01", values: ab, want: "more values than it says"},
		"a billion indices":         {encoding: format.RLEDictionary, levels: present, values: "\x01" + billion + "\x01", want: "more values than it says"},
		"a billion lengths":         {encoding: format.DeltaLengthByteArray, levels: present, values: "\x80\x01\x04" + billion + "\x00", want: "ends early"},
		"a Snappy bomb":             {codec: format.Snappy, levels: present, values: billion, want: "does not decompress"},
		"a zstd bomb":               {codec: format.Zstd, levels: present, values: string(zeros), want: "does not decompress"},
	} {
		file := withPage(t, c.codec, dataPage{count: 2, encoding: c.encoding, definition: []byte(c.levels), values: []byte(c.values)}, len(c.values))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		values, err := read(file, "text")
		runtime.ReadMemStats(&after)
		got := fmt.Sprintf("%q", values)
		if err != nil {
			got = err.Error()
		}
		if taken := after.TotalAlloc - before.TotalAlloc; !strings.Contains(got, c.want) || taken > 4<<20 {
			t.Errorf("%s: got %s with %d bytes allocated, want %s", name, got, taken, c.want)
		}
	}
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	type row struct {
		Text string `parquet:"text,plain"`
	}
	const rows, rowBytes = 4096, 8 << 10
	var file bytes.Buffer
	if err := writer.Write(&file, slices.Repeat([]row{{strings.Repeat("x", rowBytes)}}, rows), writer.Compression(&writer.Snappy)); err != nil {
		t.Fatal(err)
	}
	c, err := openStrings(file.Bytes(), "text")
	if err != nil {
		t.Fatal(err)
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, seen := live(), 0
	err = c.Each(func(Value) error {
		seen++
		if seen%1024 == 0 && live()-before > rows*rowBytes/8 {
			return fmt.Errorf("%d bytes are held at row %d", live()-before, seen)
		}
		return nil
	})
	if err != nil || seen != rows {
		t.Errorf("read %d rows: %v", seen, err)
	}
}

// FuzzValues reaches the decoders that a page's checksum guards in FuzzFile.
func FuzzValues(f *testing.F) {
	f.Add([]byte("\x03\x05"), []byte("\x01\x03\x02"), uint8(3))
	f.Add([]byte("\x04\x01"), []byte("\x80\x01\x04\x02\x02\x00\x00\x00\x00\x00ab"), uint8(2))
	f.Fuzz(func(t *testing.T, levels, data []byte, count uint8) {
		for _, e := range encodings {
			file := withPage(t, format.Uncompressed, dataPage{count: int(count), encoding: e.Encoding(), definition: levels, values: data}, len(data))
			if values, err := read(file, "text"); err == nil && len(values) != int(count) {
				t.Fatalf("%v gave %d of %d values", e, len(values), count)
			}
		}
	})
}
