// Package parquet reads one column of strings from a Parquet file, a page at a time.
//
// It uses parquet-go's metadata types and not its reader, which would add
// 4 MB to every worker and allocates whatever sizes a file asks for.
package parquet

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Limits on a file. Writers aim at pages of 1 MiB.
const (
	maxPageBytes  = 256 << 20
	maxPageValues = 1 << 24
	maxItems      = 1 << 17 // row groups and columns together
)

// A Column is a file's top-level column of strings.
type Column struct {
	Rows int64

	file     io.ReaderAt
	chunks   []format.ColumnMetaData // one for each row group
	optional bool
}

func damaged(cause any) error {
	return fmt.Errorf("it is not a whole Parquet file (%v); download it again", cause)
}

func unsupported(what string, name fmt.Stringer) error {
	return fmt.Errorf("the Parquet %s %v is not implemented; write the file again with pyarrow's defaults", what, name)
}

// Open finds a column by its name, in any letter case.
func Open(file io.ReaderAt, size int64, name string) (*Column, error) {
	var tail [8]byte // the footer's length, and the magic
	if _, err := file.ReadAt(tail[:], size-8); err != nil || string(tail[4:]) != "PAR1" {
		return nil, damaged("its end is missing")
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	var meta format.FileMetaData
	if err := decodeThrift(bufio.NewReader(io.NewSectionReader(file, max(0, size-8-length), length)), &meta); err != nil {
		return nil, damaged(err)
	}
	c := &Column{Rows: meta.NumRows, file: file}
	element, names := findStrings(meta.Schema, name)
	if element == nil {
		return nil, fmt.Errorf("it has no column of strings named %q, only %.40q; rename one, or write the rows as JSON Lines", name, names[:min(len(names), 12)])
	}
	c.optional = element.RepetitionType.V == format.Optional
	for _, group := range meta.RowGroups {
		i := slices.IndexFunc(group.Columns, func(chunk format.ColumnChunk) bool {
			return slices.Equal(chunk.MetaData.PathInSchema, []string{element.Name})
		})
		if i < 0 {
			return nil, damaged("a row group lacks the column")
		}
		c.chunks = append(c.chunks, group.Columns[i].MetaData)
	}
	return c, nil
}

// findStrings looks through a schema, which is a tree in depth-first order. If
// the column is not there, it returns the names of those that are.
func findStrings(schema []format.SchemaElement, name string) (found *format.SchemaElement, names []string) {
	nested := 0 // elements still to come that belong to the last column
	for i := 1; i < len(schema); i++ {
		e := &schema[i]
		if nested > 0 {
			nested--
		} else if strings.EqualFold(e.Name, name) && e.Type.V == format.ByteArray && e.RepetitionType.V != format.Repeated {
			return e, nil
		} else {
			names = append(names, e.Name)
		}
		nested += int(e.NumChildren.V)
	}
	return nil, names
}

// Each calls use with every row's value, which is empty for a null and only
// valid during the call.
func (c *Column) Each(use func(value []byte) error) error {
	var rows int64
	p := pages{optional: c.optional}
	defer p.close()
	for _, chunk := range c.chunks {
		start := chunk.DataPageOffset
		if chunk.DictionaryPageOffset > 0 {
			start = min(start, chunk.DictionaryPageOffset)
		}
		p.r = bufio.NewReader(io.NewSectionReader(c.file, start, chunk.TotalCompressedSize))
		p.codec, p.dictionary = chunk.Codec, nil
		for left := chunk.NumValues; left > 0; {
			values, err := p.next()
			if err != nil {
				return err
			}
			for _, value := range values {
				if err := use(value); err != nil {
					return err
				}
			}
			left, rows = left-int64(len(values)), rows+int64(len(values))
		}
	}
	if rows != c.Rows {
		return damaged(fmt.Sprintf("it has %d of %d rows", rows, c.Rows))
	}
	return nil
}

func decodeThrift(r io.Reader, v any) error {
	return thrift.NewDecoder(&bounded{thriftReader: new(thrift.CompactProtocol).NewReader(r)}).Decode(v)
}

// bounded refuses metadata that would take much memory or stack to decode.
type bounded struct {
	thriftReader
	open int64 // structs that were promised and have not ended
}

// thriftReader has a name other than that of its Reader method, so it can be embedded.
type thriftReader = thrift.Reader

var errMetadata = errors.New("its metadata is too large")

func (b *bounded) ReadField() (thrift.Field, error) {
	field, err := b.thriftReader.ReadField()
	switch field.Type {
	case thrift.STRUCT:
		b.open++
	case thrift.STOP:
		b.open--
	}
	if b.open > maxItems || field.Type == thrift.MAP || field.Type == thrift.SET {
		return field, errMetadata
	}
	return field, err
}

func (b *bounded) ReadList() (thrift.List, error) {
	list, err := b.thriftReader.ReadList()
	if list.Type == thrift.STRUCT {
		b.open += int64(list.Size)
	}
	if b.open > maxItems || list.Size < 0 || list.Size > maxItems || list.Type == thrift.LIST || list.Type == thrift.MAP || list.Type == thrift.SET {
		return list, errMetadata
	}
	return list, err
}

func (b *bounded) ReadBytes() ([]byte, error) {
	n, err := b.ReadLength()
	if err != nil {
		return nil, err
	}
	return readBytes(b.Reader(), n)
}

func (b *bounded) ReadString() (string, error) {
	text, err := b.ReadBytes()
	return string(text), err
}

// readBytes takes memory as the bytes arrive, not on the file's word.
func readBytes(r io.Reader, n int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(min(n, maxPageBytes))))
	if err == nil && len(data) != n {
		err = errShort
	}
	return data, err
}
