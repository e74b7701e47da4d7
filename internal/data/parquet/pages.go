package parquet

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"net"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A pageSource gives parquet-go the pages of a column chunk, each one checked and uncompressed.
type pageSource struct {
	levels levels
	kind   format.Type
	memory *pageMemory
	err    error // It is why the source ended early, in words for the user.

	chunk         format.ColumnMetaData // Its NumValues counts down.
	stored        *bufio.Reader
	hasDictionary bool
	ready         net.Buffers // What is left of the page being given.

	dictionaryBytes, pageBytes int // These are the source's part of what memory holds.
}

// pageMemory is shared by the columns that are read together.
type pageMemory struct {
	held int64
	zstd *zstd.Decoder
}

// resize changes one part of what is held.
func (m *pageMemory) resize(part *int, size int) error {
	m.held += int64(size - *part)
	*part = size
	if m.held > maxHeldBytes {
		return fmt.Errorf("its columns' pages hold more than %d MiB together; write it again with smaller pages", maxHeldBytes>>20)
	}
	return nil
}

func (p *pageSource) open(file io.ReaderAt, chunk format.ColumnMetaData) {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset > 0 {
		start = min(start, chunk.DictionaryPageOffset)
	}
	p.chunk, p.hasDictionary, p.ready = chunk, false, nil
	p.stored = bufio.NewReader(io.NewSectionReader(file, start, chunk.TotalCompressedSize))
}

func (m *pageMemory) close() {
	if m.zstd != nil {
		m.zstd.Close()
	}
}

// ReadAt reads on from where the last call ended. parquet-go asks for nothing else
// unless it is told to seek or lacks a dictionary, and neither can happen here.
func (p *pageSource) ReadAt(b []byte, _ int64) (int, error) {
	for p.err == nil {
		if n, _ := p.ready.Read(b); n > 0 {
			return n, nil
		}
		if p.chunk.NumValues <= 0 {
			return 0, io.EOF
		}
		p.ready, p.err = p.next()
	}
	return 0, p.err
}

// next returns the next page, or nothing if it is of a kind that holds no values.
func (p *pageSource) next() (net.Buffers, error) {
	var h format.PageHeader
	if err := decodeThrift(p.stored, &h); err != nil {
		return nil, damaged(err)
	}
	v1, v2 := h.DataPageHeader.V, h.DataPageHeaderV2.V
	count := v1.NumValues | v2.NumValues | h.DictionaryPageHeader.V.NumValues // Only one is set.
	if uint32(h.CompressedPageSize) > maxPageBytes || uint32(h.UncompressedPageSize) > maxPageBytes || uint32(count) > maxPageValues {
		return nil, fmt.Errorf("it has a page of more than %d MiB or %d values; write it again with smaller pages", maxPageBytes>>20, maxPageValues)
	}
	part := &p.pageBytes
	if h.Type == format.DictionaryPage {
		part = &p.dictionaryBytes
	}
	const bytesPerValue = 8 // A decoded value has two levels, and an index or an offset.
	if err := p.memory.resize(part, int(max(h.CompressedPageSize, h.UncompressedPageSize))+bytesPerValue*int(count)); err != nil {
		return nil, err
	}
	data, err := readBytes(p.stored, int(h.CompressedPageSize))
	if err != nil {
		return nil, damaged(err)
	}
	if h.CRC != 0 && uint32(h.CRC) != crc32.ChecksumIEEE(data) {
		return nil, damaged("a page fails its checksum")
	}

	// Version 2 keeps a page's levels out of the compression.
	page := dataPage{count: int(count), encoding: v1.Encoding}
	if h.Type == format.DataPageV2 {
		repetition, definition := int64(v2.RepetitionLevelsByteLength), int64(v2.DefinitionLevelsByteLength)
		if min(repetition, definition) < 0 || repetition+definition > int64(len(data)) {
			return nil, damaged(errShort)
		}
		page.encoding, page.repetition, page.definition = v2.Encoding, data[:repetition], data[repetition:repetition+definition]
		data = data[repetition+definition:]
	}
	if len(data) > 0 && (!v2.IsCompressed.Valid || v2.IsCompressed.V) {
		data, err = p.decompress(data, max(0, int(h.UncompressedPageSize)-len(page.repetition)-len(page.definition)))
		if err != nil {
			return nil, err
		}
	}
	page.values = data

	switch h.Type {
	case format.DictionaryPage:
		return p.dictionaryPage(data, count)
	case format.DataPage:
		if err := page.cutLevels(p.levels); err != nil {
			return nil, damaged(err)
		}
		return p.dataPage(page)
	case format.DataPageV2:
		return p.dataPage(page)
	default:
		return nil, nil
	}
}

func (p *pageSource) dictionaryPage(data []byte, count int32) (net.Buffers, error) {
	if p.hasDictionary {
		return nil, damaged("a column has two dictionaries")
	}
	p.hasDictionary = true
	data, err := trimPlain(data, p.kind, int(count))
	if err != nil {
		return nil, damaged(err)
	}
	header := format.DictionaryPageHeader{NumValues: count, Encoding: format.Plain}
	return frame(format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(header)}, data)
}

// dataPage gives a page of either version as one of version 1, which may begin in mid-row.
func (p *pageSource) dataPage(page dataPage) (net.Buffers, error) {
	if page.count == 0 {
		return nil, nil
	}
	if err := page.trim(p.levels, p.kind, p.hasDictionary); err != nil {
		return nil, err
	}
	p.chunk.NumValues -= int64(page.count)
	header := format.DataPageHeader{NumValues: int32(page.count), Encoding: page.encoding, RepetitionLevelEncoding: format.RLE, DefinitionLevelEncoding: format.RLE}
	return frame(format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(header)}, prefixed(page.repetition), prefixed(page.definition), page.values)
}

// frame puts a header before the parts of a page.
func frame(h format.PageHeader, parts ...[]byte) (net.Buffers, error) {
	for _, part := range parts {
		h.UncompressedPageSize += int32(len(part))
	}
	h.CompressedPageSize = h.UncompressedPageSize
	header, err := thrift.Marshal(new(thrift.CompactProtocol), &h)
	return append(net.Buffers{header}, parts...), err
}

func (p *pageSource) decompress(data []byte, size int) (plain []byte, err error) {
	switch p.chunk.Codec {
	case format.Uncompressed:
		return data, nil
	case format.Snappy:
		var n int
		n, err = s2.DecodedLen(data)
		if err == nil && n == size {
			plain, err = s2.Decode(nil, data)
		}
	case format.Zstd:
		if p.memory.zstd == nil {
			p.memory.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		}
		if err == nil {
			plain, err = p.memory.zstd.DecodeAll(data, make([]byte, 0, size))
		}
	case format.Gzip:
		var r *gzip.Reader
		r, err = gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			plain, err = readBytes(r, size)
		}
	default:
		return nil, unsupported("compression", p.chunk.Codec)
	}
	if err != nil || len(plain) != size {
		return nil, damaged("a page does not decompress")
	}
	return plain, nil
}
