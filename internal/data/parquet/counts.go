package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
)

// A page's header says how many values it holds, but parquet-go decodes as many as
// the page's body describes, which can be billions in a few bytes, and makes up
// those that are missing. The functions here trim a body to the header's count,
// or refuse it.

var (
	errShort = errors.New("a part of it ends early")
	errLong  = errors.New("a page has more values than it says")
)

// maxPadding is how many numbers a writer may add to fill the last run of a page.
const maxPadding = 1 << 12

// levels are the highest repetition and definition levels of a column. Where one
// is zero, its pages leave that kind out.
type levels struct{ repetition, definition uint8 }

// enter goes one element down the schema.
func (l *levels) enter(t format.FieldRepetitionType) {
	if t == format.Repeated {
		l.repetition++
	}
	if t == format.Repeated || t == format.Optional {
		l.definition++
	}
}

// A dataPage is the uncompressed parts of a page of count values, nulls among them.
type dataPage struct {
	count                          int
	encoding                       format.Encoding
	repetition, definition, values []byte
}

// cutLevels takes the levels of a version 1 page from before its values.
func (p *dataPage) cutLevels(highest levels) (err error) {
	if highest.repetition > 0 {
		p.repetition, p.values, err = cutPrefixed(p.values)
	}
	if highest.definition > 0 && err == nil {
		p.definition, p.values, err = cutPrefixed(p.values)
	}
	return err
}

func (p *dataPage) trim(highest levels, kind format.Type, hasDictionary bool) (err error) {
	p.repetition, _, err = trimLevels(p.repetition, highest.repetition, p.count)
	if err != nil {
		return damaged(err)
	}
	var present int
	p.definition, present, err = trimLevels(p.definition, highest.definition, p.count)
	if err != nil {
		return damaged(err)
	}
	switch {
	case present == 0:
		p.encoding, p.values = format.Plain, nil
	case p.encoding == format.Plain:
		p.values, err = trimPlain(p.values, kind, present)
	case p.encoding == format.PlainDictionary || p.encoding == format.RLEDictionary: //nolint:staticcheck // older writers use the old name
		p.values, err = trimIndices(p.values, present)
		if !hasDictionary {
			err = errors.New("a dictionary is missing")
		}
	case p.encoding == format.RLE && kind == format.Boolean:
		p.encoding = format.Plain
		p.values, err = unpackBooleans(p.values, present)
	case p.encoding == format.DeltaLengthByteArray && kind == format.ByteArray,
		p.encoding == format.DeltaBinaryPacked && (kind == format.Int32 || kind == format.Int64):
		err = checkDeltas(p.values, present)
	default:
		return unsupported("encoding", p.encoding)
	}
	if err != nil {
		return damaged(err)
	}
	return nil
}

// trimLevels also returns how many of the count levels are the highest.
func trimLevels(data []byte, highest uint8, count int) (trimmed []byte, atHighest int, err error) {
	if highest == 0 {
		return nil, count, nil
	}
	width := bits.Len8(highest)
	trimmed, err = trimRuns(data, width, count)
	if err != nil {
		return nil, 0, err
	}
	decoded, err := (&rle.Encoding{BitWidth: width}).DecodeLevels(nil, trimmed)
	if err != nil {
		return nil, 0, err
	}
	if slices.Max(decoded[:count]) > highest {
		return nil, 0, errors.New("a value lies deeper than its column")
	}
	return trimmed, bytes.Count(decoded[:count], []byte{highest}), nil
}

// trimIndices takes a width in bits, and then runs of indices into the dictionary.
func trimIndices(data []byte, count int) ([]byte, error) {
	if len(data) == 0 || data[0] > 32 {
		return nil, errShort
	}
	runs, err := trimRuns(data[1:], int(data[0]), count)
	return slices.Concat(data[:1], runs), err
}

// trimRuns keeps the runs that hold count numbers of width bits. Each run begins
// with a varint n: if it is odd, n/2 groups of eight packed numbers follow, and
// otherwise one number that stands n/2 times.
func trimRuns(data []byte, width, count int) ([]byte, error) {
	end := 0
	for count > 0 {
		header, size := binary.Uvarint(data[min(end, len(data)):])
		if size <= 0 || header < 2 {
			return nil, errShort
		}
		n := int(min(header/2, 2*maxPageValues))
		runBytes, neededBytes := (width+7)/8, (width+7)/8
		if header%2 == 1 {
			runBytes = n * width
			n *= 8
			neededBytes = (min(n, count)*width + 7) / 8
		}
		switch {
		case n > count+maxPadding:
			return nil, errLong
		case end+size+neededBytes > len(data):
			return nil, errShort
		}
		end, count = end+size+runBytes, count-n
	}
	if end > len(data) { // Some writers leave out the last run's padding.
		return slices.Concat(data, make([]byte, end-len(data))), nil
	}
	return data[:end], nil
}

// unpackBooleans turns runs of booleans, which follow their length, into plain bits.
func unpackBooleans(data []byte, count int) ([]byte, error) {
	runs, _, err := cutPrefixed(data)
	if err == nil {
		runs, err = trimRuns(runs, 1, count)
	}
	if err != nil {
		return nil, err
	}
	values, err := (&rle.Encoding{BitWidth: 1}).DecodeLevels(nil, runs)
	if err != nil {
		return nil, err
	}
	plain := make([]byte, (count+7)/8)
	for i, value := range values[:count] {
		plain[i/8] |= value & 1 << (i % 8)
	}
	return plain, nil
}

// plainBits gives the width of each type that can be read. Strings have none.
var plainBits = map[format.Type]int{format.ByteArray: 0, format.Boolean: 1, format.Int32: 32, format.Float: 32, format.Int64: 64, format.Double: 64}

// trimPlain keeps count values. Each string follows its length.
func trimPlain(data []byte, kind format.Type, count int) ([]byte, error) {
	if kind != format.ByteArray {
		size := (count*plainBits[kind] + 7) / 8
		if size > len(data) {
			return nil, errShort
		}
		return data[:size], nil
	}
	rest := data
	for range count {
		_, after, err := cutPrefixed(rest)
		if err != nil {
			return nil, err
		}
		rest = after
	}
	return data[:len(data)-len(rest)], nil
}

// checkDeltas reads a header of three varints: a block's size, its number of parts, and the count.
func checkDeltas(data []byte, count int) error {
	header := bytes.NewReader(data)
	for i := range 3 {
		if n, err := binary.ReadUvarint(header); err != nil || n > maxPageValues || i == 2 && n != uint64(count) {
			return errShort
		}
	}
	return nil
}

// cutPrefixed splits off a uint32 length and that many bytes.
func cutPrefixed(data []byte) (value, rest []byte, err error) {
	if len(data) < 4 || binary.LittleEndian.Uint32(data) > uint32(len(data)-4) {
		return nil, nil, errShort
	}
	end := 4 + binary.LittleEndian.Uint32(data)
	return data[4:end], data[end:], nil
}

// prefixed is the opposite of cutPrefixed, but gives nothing for nothing.
func prefixed(value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(value))), value...)
}
