package parquet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

var errShort = errors.New("a part of it ends early")

// pages reads the pages of a column chunk: maybe a dictionary, and then data.
type pages struct {
	r          *bufio.Reader
	codec      format.CompressionCodec
	optional   bool
	dictionary [][]byte
	zstd       *zstd.Decoder
}

func (p *pages) close() {
	if p.zstd != nil {
		p.zstd.Close()
	}
}

// next returns the values of the next page, which has none unless it is of data.
func (p *pages) next() ([][]byte, error) {
	var h format.PageHeader
	if err := decodeThrift(p.r, &h); err != nil {
		return nil, damaged(err)
	}
	count := int(h.DataPageHeader.V.NumValues | h.DataPageHeaderV2.V.NumValues | h.DictionaryPageHeader.V.NumValues) // only one is set
	if uint32(h.CompressedPageSize) > maxPageBytes || uint32(h.UncompressedPageSize) > maxPageBytes || uint(count) > maxPageValues {
		return nil, fmt.Errorf("it has a page of more than %d MiB or %d values; write it again with smaller pages", maxPageBytes>>20, maxPageValues)
	}
	data, err := readBytes(p.r, int(h.CompressedPageSize))
	if err != nil {
		return nil, damaged(err)
	} else if h.CRC != 0 && uint32(h.CRC) != crc32.ChecksumIEEE(data) {
		return nil, damaged("a page fails its checksum")
	}

	// Levels say which rows are null. Version 2 keeps them out of the compression.
	var levels []byte
	v2, encoding := h.DataPageHeaderV2.V, h.DataPageHeader.V.Encoding
	if h.Type == format.DataPageV2 {
		if uint32(v2.DefinitionLevelsByteLength) > uint32(len(data)) {
			return nil, damaged(errShort)
		}
		levels, data, encoding = data[:v2.DefinitionLevelsByteLength], data[v2.DefinitionLevelsByteLength:], v2.Encoding
	}
	if len(data) > 0 && (!v2.IsCompressed.Valid || v2.IsCompressed.V) {
		if data, err = p.decompress(data, max(0, int(h.UncompressedPageSize)-len(levels))); err != nil {
			return nil, err
		}
	}
	switch h.Type {
	case format.DictionaryPage:
		p.dictionary, err = p.decode(format.Plain, data, count)
		return nil, err
	case format.DataPage:
		if p.optional {
			if levels, data, err = cutPrefixed(data); err != nil {
				return nil, damaged(err)
			}
		}
	case format.DataPageV2:
	default:
		return nil, nil
	}
	if !p.optional {
		return p.decode(encoding, data, count)
	}
	return p.decodeWithNulls(encoding, levels, data, count)
}

func (p *pages) decompress(data []byte, size int) (plain []byte, err error) {
	switch p.codec {
	case format.Uncompressed:
		return data, nil
	case format.Snappy:
		var n int
		if n, err = s2.DecodedLen(data); err == nil && n == size {
			plain, err = s2.Decode(nil, data)
		}
	case format.Zstd:
		if p.zstd == nil {
			p.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		}
		if err == nil {
			plain, err = p.zstd.DecodeAll(data, make([]byte, 0, size))
		}
	case format.Gzip:
		var r *gzip.Reader
		if r, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			plain, err = readBytes(r, size)
		}
	default:
		return nil, unsupported("compression", p.codec)
	}
	if err != nil || len(plain) != size {
		return nil, damaged("a page does not decompress")
	}
	return plain, nil
}

// cutPrefixed splits off a uint32 length and that many bytes.
func cutPrefixed(data []byte) (value, rest []byte, err error) {
	if len(data) < 4 || binary.LittleEndian.Uint32(data) > uint32(len(data)-4) {
		return nil, nil, errShort
	}
	end := 4 + binary.LittleEndian.Uint32(data)
	return data[4:end], data[end:], nil
}
