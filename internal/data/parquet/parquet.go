// Package parquet reads a column of a Parquet file, a page at a time.
//
// parquet-go decodes the values. It allocates whatever sizes a file asks for, and
// panics on some damage, so it is never shown the file itself: only a footer that
// describes the one column, and pages that have been decompressed within the
// limits here and found to hold what they claim.
package parquet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Limits on a file. Writers aim at pages of 1 MiB.
const (
	maxPageBytes  = 256 << 20
	maxPageValues = 1 << 24
	maxItems      = 1 << 17 // row groups and columns together
	maxDepth      = 32      // of lists and structs within each other
)

const magic = "PAR1"

// A Column is a column of strings, at the top of a file or within lists and structs.
type Column struct {
	Rows int64

	file    io.ReaderAt
	chunks  []format.ColumnMetaData // One for each row group.
	decoder *parquet.FileColumnChunk
	levels  levels
}

func damaged(cause any) error {
	return fmt.Errorf("it is not a whole Parquet file (%v); download it again", cause)
}

func unsupported(what string, name fmt.Stringer) error {
	return fmt.Errorf("the Parquet %s %v is not implemented; write the file again with pyarrow's defaults", what, name)
}

// Open finds a column by its path in the schema, in any letter case: "text", or
// "messages", "list", "element", "role". A path of one name has one value a row.
func Open(file io.ReaderAt, size int64, path ...string) (*Column, error) {
	var tail [8]byte // The footer's length, and the magic.
	if _, err := file.ReadAt(tail[:], size-8); err != nil || string(tail[4:]) != magic {
		return nil, damaged("its end is missing")
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	var meta format.FileMetaData
	if err := decodeThrift(bufio.NewReader(io.NewSectionReader(file, max(0, size-8-length), length)), &meta); err != nil {
		return nil, damaged(err)
	}
	branch, others := findStrings(meta.Schema, path)
	if branch == nil {
		return nil, fmt.Errorf("it has no column of strings named %q, only %.40q; rename one, or write the rows as JSON Lines",
			strings.Join(path, "."), others[:min(len(others), 12)])
	}
	c := &Column{Rows: meta.NumRows, file: file}
	var names []string
	for _, e := range branch {
		names = append(names, e.Name)
		c.levels.enter(e.RepetitionType.V)
	}
	for _, group := range meta.RowGroups {
		i := slices.IndexFunc(group.Columns, func(chunk format.ColumnChunk) bool { return slices.Equal(chunk.MetaData.PathInSchema, names) })
		if i < 0 {
			return nil, damaged("a row group lacks the column")
		}
		c.chunks = append(c.chunks, group.Columns[i].MetaData)
	}
	var err error
	c.decoder, err = newDecoder(branch)
	if err != nil {
		return nil, damaged(err)
	}
	return c, nil
}

// findStrings looks through a schema, which is a tree in depth-first order, and
// returns the elements along path. If there are none, it names the top-level columns.
func findStrings(schema []format.SchemaElement, path []string) (branch []format.SchemaElement, others []string) {
	var left []int32 // How many children of each element in branch are still to come.
	for _, e := range schema[min(1, len(schema)):] {
		for len(left) > 0 && left[len(left)-1] <= 0 {
			left = left[:len(left)-1]
		}
		depth := len(left)
		if depth == 0 {
			others = append(others, e.Name)
		} else {
			left[depth-1]--
		}
		branch, left = append(branch[:depth], e), append(left, e.NumChildren.V)
		isStrings := e.Type.V == format.ByteArray && (depth > 0 || e.RepetitionType.V != format.Repeated)
		if isStrings && depth < maxDepth && slices.EqualFunc(branch, path, func(e format.SchemaElement, name string) bool { return strings.EqualFold(e.Name, name) }) {
			return branch, nil
		}
	}
	return nil, others
}

// newDecoder opens a file that has no rows, and no column but the one at the end
// of branch, uncompressed. Its one chunk then decodes pages from any source.
func newDecoder(branch []format.SchemaElement) (*parquet.FileColumnChunk, error) {
	one := thrift.New[int32](1)
	schema := []format.SchemaElement{{Name: "root", NumChildren: one}}
	for _, e := range branch {
		schema = append(schema, format.SchemaElement{Name: "child", NumChildren: one, RepetitionType: e.RepetitionType})
	}
	leaf := &schema[len(branch)]
	*leaf = format.SchemaElement{Name: "leaf", Type: thrift.New(format.ByteArray), RepetitionType: leaf.RepetitionType}
	const endless = 1 << 62
	chunk := format.ColumnChunk{MetaData: format.ColumnMetaData{Type: format.ByteArray, TotalCompressedSize: endless}}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &format.FileMetaData{
		Schema:    schema,
		RowGroups: []format.RowGroup{{Columns: []format.ColumnChunk{chunk}}},
	})
	if err != nil {
		return nil, err
	}
	empty := slices.Concat([]byte(magic), footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
	file, err := parquet.OpenFile(bytes.NewReader(empty), int64(len(empty)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	return file.RowGroups()[0].ColumnChunks()[0].(*parquet.FileColumnChunk), nil
}

// A Value is a string's bytes, which are empty for a null, and its levels. These
// say where in a nested column it stands: a row begins at repetition level 0.
type Value = parquet.Value

// Each calls use with every value, whose bytes are only valid during the call.
func (c *Column) Each(use func(Value) error) error {
	var rows int64
	source := &pageSource{levels: c.levels}
	defer source.close()
	for _, chunk := range c.chunks {
		source.open(c.file, chunk)
		err := c.eachInChunk(source, func(v Value) error {
			if v.RepetitionLevel() == 0 {
				rows++
			}
			return use(v)
		})
		if err != nil {
			return err
		}
	}
	if rows != c.Rows {
		return damaged(fmt.Sprintf("it has %d of %d rows", rows, c.Rows))
	}
	return nil
}

func (c *Column) eachInChunk(source *pageSource, use func(Value) error) error {
	values := &chunkValues{pages: c.decoder.PagesFrom(source)}
	defer values.close()
	for {
		batch, err := values.next()
		switch {
		case source.err != nil:
			return source.err
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return damaged(err)
		}
		for _, v := range batch {
			if err := use(v); err != nil {
				return err
			}
		}
	}
}

// chunkValues holds parquet-go's reader of a chunk, and the page that it is in.
type chunkValues struct {
	pages  *parquet.FilePages
	page   parquet.Page
	values parquet.ValueReader // It is nil between pages.
	batch  [64]Value
}

// next returns some values, which are valid until the next call, or io.EOF.
func (c *chunkValues) next() (batch []Value, err error) {
	defer func() {
		if recover() != nil { // As on an index beyond the dictionary.
			batch, err = nil, errors.New("a page cannot be decoded")
		}
	}()
	if c.values == nil {
		parquet.Release(c.page)
		c.page = nil
		page, err := c.pages.ReadPage()
		if err != nil {
			return nil, err
		}
		c.page, c.values = page, page.Values()
	}
	n, err := c.values.ReadValues(c.batch[:])
	if errors.Is(err, io.EOF) || n == 0 && err == nil {
		c.values, err = nil, nil
	}
	return c.batch[:n], err
}

func (c *chunkValues) close() {
	parquet.Release(c.page)
	_ = c.pages.Close() // It cannot fail.
}
