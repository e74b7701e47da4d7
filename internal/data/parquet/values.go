package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"
)

// decodeWithNulls returns count values, of which data holds those at level 1.
func (p *pages) decodeWithNulls(encoding format.Encoding, levels, data []byte, count int) ([][]byte, error) {
	present, err := decodeRuns(levels, 1, count)
	if err != nil {
		return nil, damaged(err)
	}
	n := 0
	for _, level := range present {
		n += int(level)
	}
	stored, err := p.decode(encoding, data, n)
	if err != nil {
		return nil, err
	}
	values := make([][]byte, count)
	for i, level := range present {
		if level == 1 {
			values[i], stored = stored[0], stored[1:]
		}
	}
	return values, nil
}

// decode returns exactly count values.
func (p *pages) decode(encoding format.Encoding, data []byte, count int) (values [][]byte, err error) {
	switch {
	case count == 0:
	case encoding == format.Plain:
		for len(values) < count && err == nil {
			var value []byte
			value, data, err = cutPrefixed(data)
			values = append(values, value)
		}
	case encoding == format.PlainDictionary || encoding == format.RLEDictionary: //nolint:staticcheck // older writers use the old name
		values, err = p.lookUp(data, count)
	case encoding == format.DeltaLengthByteArray:
		values, err = decodeDeltaLengths(data, count)
	default:
		return nil, unsupported("encoding", encoding)
	}
	if err != nil {
		return nil, damaged(err)
	}
	return values, nil
}

// lookUp reads a width in bits, and then indices into the dictionary.
func (p *pages) lookUp(data []byte, count int) (values [][]byte, err error) {
	if len(data) == 0 || data[0] > 32 {
		return nil, errShort
	}
	indices, err := decodeRuns(data[1:], int(data[0]), count)
	for _, i := range indices {
		if i >= uint32(len(p.dictionary)) {
			return nil, errors.New("a value is not in the dictionary")
		}
		values = append(values, p.dictionary[i])
	}
	return values, err
}

// decodeRuns returns count numbers of width bits. Each run begins with a varint
// n: if it is odd, n/2 groups of eight packed numbers follow, and otherwise one
// number that stands n/2 times.
func decodeRuns(data []byte, width, count int) (numbers []uint32, err error) {
	for len(numbers) < count {
		header, size := binary.Uvarint(data)
		if size <= 0 {
			return nil, errShort
		}
		data = data[size:]
		n, stride, runBytes := int(min(header/2, maxPageValues)), 0, (width+7)/8
		if header%2 == 1 {
			n, stride, runBytes = 8*n, width, n*width
		}
		if n = min(n, count-len(numbers)); (n-1)*stride+width > 8*min(len(data), maxPageValues*4) {
			return nil, errShort
		}
		for i := range n {
			var window [8]byte
			copy(window[:], data[i*stride/8:])
			numbers = append(numbers, uint32(binary.LittleEndian.Uint64(window[:])>>(i*stride%8)&(1<<width-1)))
		}
		data = data[min(runBytes, len(data)):]
	}
	return numbers, nil
}

func decodeDeltaLengths(data []byte, count int) (values [][]byte, err error) {
	// The header is a block's size, its number of parts, and the count.
	header := bytes.NewReader(data)
	for i := range 3 {
		if n, err := binary.ReadUvarint(header); err != nil || n > maxPageValues || i == 2 && n != uint64(count) {
			return nil, errShort
		}
	}
	defer func() {
		if recover() != nil { // the library trusts the widths in a block
			values, err = nil, errShort
		}
	}()
	joined, offsets, err := new(delta.LengthByteArrayEncoding).DecodeByteArray(nil, data, nil)
	for i := 0; i < count && err == nil; i++ {
		values = append(values, joined[offsets[i]:offsets[i+1]])
	}
	return values, err
}
