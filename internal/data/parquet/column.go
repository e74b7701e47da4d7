package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A Column reads one column of values from its first row to its last.
type Column struct {
	file    *File
	node    *node
	decoder *parquet.FileColumnChunk
	source  pageSource

	groups []format.RowGroup // These are still to be opened.
	chunk  *chunkValues      // It is nil between row groups.
	batch  []Value
	rows   int64
}

// A Value is a column's value, which is empty for a null, and its levels. These
// say where in a nested column it stands: a row begins at repetition level 0.
type Value = parquet.Value

func (f *File) column(leaf *node, memory *pageMemory) (*Column, error) {
	if _, known := plainBits[leaf.Type.V]; !known || !leaf.Type.Valid {
		return nil, fmt.Errorf("its column %.40q has the type %v, which is not implemented; write it as strings, or remove it", leaf.Name, leaf.Type.V)
	}
	var branch []*node
	for n := leaf; n != f.root; n = n.parent {
		branch = append(branch, n)
	}
	slices.Reverse(branch)
	decoder, err := newDecoder(branch)
	if err != nil {
		return nil, damaged(err)
	}
	return &Column{file: f, node: leaf, decoder: decoder, groups: f.groups, source: pageSource{levels: leaf.levels, kind: leaf.Type.V, memory: memory}}, nil
}

// newDecoder opens a file that has no rows, and no column but the one at the end
// of branch, uncompressed. Its one chunk then decodes pages from any source.
func newDecoder(branch []*node) (*parquet.FileColumnChunk, error) {
	one, kind := thrift.New[int32](1), branch[len(branch)-1].Type.V
	schema := []format.SchemaElement{{Name: "root", NumChildren: one}}
	for _, e := range branch {
		schema = append(schema, format.SchemaElement{Name: "child", NumChildren: one, RepetitionType: e.RepetitionType})
	}
	leaf := &schema[len(branch)]
	*leaf = format.SchemaElement{Name: "leaf", Type: thrift.New(kind), RepetitionType: leaf.RepetitionType}
	const endless = 1 << 62
	chunk := format.ColumnChunk{MetaData: format.ColumnMetaData{Type: kind, TotalCompressedSize: endless}}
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

// Each calls use with every value, whose bytes are only valid during the call.
func (c *Column) Each(use func(Value) error) error {
	defer c.source.memory.close()
	defer c.closeChunk()
	for {
		v, err := c.peek()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = use(v)
		}
		if err != nil {
			return err
		}
		c.skip()
	}
}

// peek returns the next value, or io.EOF. Its bytes are valid until it has been skipped.
func (c *Column) peek() (v Value, err error) {
	for len(c.batch) == 0 && c.source.err == nil {
		if c.chunk == nil {
			if err := c.openChunk(); err != nil {
				return v, err
			}
		}
		c.batch, err = c.chunk.next()
		switch {
		case c.source.err != nil:
		case errors.Is(err, io.EOF):
			c.closeChunk()
		case err != nil:
			c.source.err = damaged(err)
		}
	}
	if c.source.err != nil {
		return v, c.source.err
	}
	return c.batch[0], nil
}

func (c *Column) skip() {
	if c.batch[0].RepetitionLevel() == 0 {
		c.rows++
	}
	c.batch = c.batch[1:]
}

func (c *Column) openChunk() error {
	switch {
	case len(c.groups) == 0 && c.rows != c.file.Rows:
		return damaged(fmt.Sprintf("it has %d of %d rows", c.rows, c.file.Rows))
	case len(c.groups) == 0:
		return io.EOF
	case c.node.leaf >= len(c.groups[0].Columns):
		return damaged("a row group lacks a column")
	}
	c.source.open(c.file.stored, c.groups[0].Columns[c.node.leaf].MetaData)
	c.chunk, c.groups = &chunkValues{pages: c.decoder.PagesFrom(&c.source)}, c.groups[1:]
	return nil
}

func (c *Column) closeChunk() {
	if c.chunk != nil {
		c.chunk.close()
		c.chunk = nil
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
