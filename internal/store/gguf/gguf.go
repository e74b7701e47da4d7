// Package gguf writes version 3 of GGUF, the file that llama.cpp and Ollama load.
//
// A file is a header of keys and values, a description of each tensor, and then the
// tensors' data. Numbers are little-endian, and a string is its length and its bytes.
package gguf

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
)

const (
	magic     = "GGUF"
	version   = 3
	alignment = 32 // of each tensor's data, in bytes

	// pieceLen is about how many values are converted at a time.
	pieceLen = 64 << 10
)

// A Value is what a key may hold.
type Value interface {
	uint32 | float32 | bool | string | []int32 | []float32 | []string
}

// The numbers of the types of values.
const (
	uint32Value  = 4
	int32Value   = 5
	float32Value = 6
	boolValue    = 7
	stringValue  = 8
	arrayValue   = 9
)

// A File is built up in memory, all but its tensors' data.
type File struct {
	Tensors []Tensor

	keys     uint64
	metadata []byte
}

// A Tensor is a vector, or a matrix whose rows lie end to end.
type Tensor struct {
	Name  string
	Shape []int // the slowest dimension first, as in PyTorch
	Type  Type

	// Read fills values with whole rows, from row first on.
	Read func(values []float32, first int) error
}

// Set adds a key. Each may be set once.
func Set[V Value](f *File, key string, value V) {
	b := appendString(f.metadata, key)
	switch v := any(value).(type) {
	case uint32:
		b = appendUint32s(b, uint32Value, v)
	case float32:
		b = appendUint32s(b, float32Value, math.Float32bits(v))
	case bool:
		b, _ = binary.Append(appendUint32s(b, boolValue), binary.LittleEndian, v) // It has a fixed size.
	case string:
		b = appendString(appendUint32s(b, stringValue), v)
	case []int32:
		b, _ = binary.Append(appendArray(b, int32Value, len(v)), binary.LittleEndian, v)
	case []float32:
		b, _ = binary.Append(appendArray(b, float32Value, len(v)), binary.LittleEndian, v)
	case []string:
		b = appendArray(b, stringValue, len(v))
		for _, s := range v {
			b = appendString(b, s)
		}
	}
	f.metadata, f.keys = b, f.keys+1
}

func appendUint32s(b []byte, values ...uint32) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint32(b, v)
	}
	return b
}

func appendString(b []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
}

func appendArray(b []byte, kind uint32, n int) []byte {
	return binary.LittleEndian.AppendUint64(appendUint32s(b, arrayValue, kind), uint64(n))
}

// sides returns a tensor's rows and columns.
func (t Tensor) sides() (rows, cols int) {
	if len(t.Shape) == 1 {
		return 1, t.Shape[0]
	}
	return t.Shape[0], t.Shape[1]
}

func (t Tensor) bytes() int64 {
	rows, cols := t.sides()
	return int64(rows) * int64(t.Type.bytes(cols))
}

func padding(size int64) int64 { return -size & (alignment - 1) }

// DataBytes returns the size of the tensors' data, which is nearly all of the file.
func (f *File) DataBytes() (size int64) {
	for _, t := range f.Tensors {
		size += t.bytes() + padding(t.bytes())
	}
	return size
}

// Write writes the file. After each piece of data it tells progress how many of
// DataBytes are done, and stops if that returns an error.
func (f *File) Write(w io.Writer, progress func(done int64) error) error {
	header := appendUint32s([]byte(magic), version)
	header = binary.LittleEndian.AppendUint64(header, uint64(len(f.Tensors)))
	header = append(binary.LittleEndian.AppendUint64(header, f.keys), f.metadata...)
	var offset int64
	for _, t := range f.Tensors {
		header = appendUint32s(appendString(header, t.Name), uint32(len(t.Shape)))
		for _, side := range slices.Backward(t.Shape) {
			header = binary.LittleEndian.AppendUint64(header, uint64(side))
		}
		header = binary.LittleEndian.AppendUint64(appendUint32s(header, uint32(t.Type)), uint64(offset))
		offset += t.bytes() + padding(t.bytes())
	}
	if _, err := w.Write(append(header, make([]byte, padding(int64(len(header))))...)); err != nil {
		return err
	}
	var done int64
	for _, t := range f.Tensors {
		err := t.encode(func(piece []byte) error {
			if _, err := w.Write(piece); err != nil {
				return err
			}
			done += int64(len(piece))
			return progress(done)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// encode passes on the tensor's data and its padding, a few rows at a time.
func (t Tensor) encode(write func(piece []byte) error) error {
	rows, cols := t.sides()
	step := min(max(pieceLen/cols, 1), rows)
	values := make([]float32, step*cols)
	var piece []byte
	for first := 0; first < rows; first += step {
		part := values[:min(step, rows-first)*cols]
		if err := t.Read(part, first); err != nil {
			return err
		}
		if err := t.Type.check(part); err != nil {
			return fmt.Errorf("tensor %s %w", t.Name, err)
		}
		piece = t.Type.append(piece[:0], part)
		if err := write(piece); err != nil {
			return err
		}
	}
	return write(make([]byte, padding(t.bytes())))
}
