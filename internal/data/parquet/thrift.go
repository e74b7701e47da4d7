package parquet

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// decodeThrift reads a footer or a page's header.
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
