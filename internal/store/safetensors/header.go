// Package safetensors reads and writes the safetensors format:
//
//	uint64   n, little-endian
//	n bytes  a JSON object: name -> {dtype, shape, data_offsets}
//	the rest each tensor's elements, row-major and little-endian
//
// Neither direction holds more than a small piece of a tensor in memory.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/swarm/swarm/engine"
)

// Limits on a file. The largest published models have headers of a megabyte.
const (
	maxHeader     = 16 << 20
	maxTensors    = 1 << 17
	maxDimensions = 8
)

const (
	lengthSize  = 8
	metadataKey = "__metadata__"
)

// errTruncated reports a file that ends before its header says it does.
var errTruncated = errors.New("the file is cut short; download or copy it again")

// Info describes a stored tensor.
type Info struct {
	Name  string
	DType engine.DType // may be one that package engine does not know
	Shape []int        // empty for a scalar
}

// Len returns the number of elements.
func (i Info) Len() int64 {
	n := int64(1)
	for _, d := range i.Shape {
		n *= int64(d)
	}
	return n
}

// headerEntry is a tensor as the header spells it. Offsets count from the header's end.
type headerEntry struct {
	DType   engine.DType `json:"dtype"`
	Shape   []int        `json:"shape"`
	Offsets []int64      `json:"data_offsets"`
}

// A stored tensor lies at [start, end) of its file.
type stored struct {
	Info
	start, end int64
}

// readHeader lists the tensors of a file of the given size, in file order.
func readHeader(r io.ReaderAt, size int64) ([]stored, error) {
	var prefix [lengthSize]byte
	if size < lengthSize {
		return nil, errTruncated
	}
	if _, err := r.ReadAt(prefix[:], 0); err != nil {
		return nil, err
	}
	n := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case bytes.Equal(prefix[:], []byte("version ")):
		return nil, errors.New("this is a Git LFS pointer and not the weights; run `git lfs pull` in the folder")
	case n > maxHeader:
		return nil, fmt.Errorf("this is not a safetensors file, or its header is over the limit of %d bytes", maxHeader)
	case int64(n) > size-lengthSize:
		return nil, errTruncated
	}
	base := lengthSize + int64(n)
	var entries map[string]json.RawMessage
	if err := json.NewDecoder(io.NewSectionReader(r, lengthSize, int64(n))).Decode(&entries); err != nil {
		return nil, fmt.Errorf("this is not a safetensors file: its header: %w", err)
	}
	delete(entries, metadataKey)
	if len(entries) > maxTensors {
		return nil, fmt.Errorf("the file has %d tensors; the limit is %d", len(entries), maxTensors)
	}

	tensors := make([]stored, 0, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		var e headerEntry
		err := json.Unmarshal(entries[name], &e)
		if err == nil {
			err = e.check(size - base)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", name, err)
		}
		tensors = append(tensors, stored{Info{name, e.DType, e.Shape}, base + e.Offsets[0], base + e.Offsets[1]})
	}
	slices.SortStableFunc(tensors, func(a, b stored) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end))
	})
	// With no overlaps, a file cannot stand for more data than it holds.
	for i := 1; i < len(tensors); i++ {
		if a, b := tensors[i-1], tensors[i]; b.start < a.end {
			return nil, fmt.Errorf("tensors %.200q and %.200q overlap", a.Name, b.Name)
		}
	}
	return tensors, nil
}

// check tests an entry against itself and the size of the data after the header.
func (e headerEntry) check(size int64) error {
	switch {
	case len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0]:
		return errors.New("its data_offsets are not a start and an end")
	case e.Offsets[1] > size:
		return errTruncated
	case len(e.Shape) > maxDimensions:
		return fmt.Errorf("%d dimensions; the limit is %d", len(e.Shape), maxDimensions)
	case slices.ContainsFunc(e.Shape, func(d int) bool { return d < 0 }):
		return fmt.Errorf("negative dimension in shape %v", e.Shape)
	case e.DType.Size() == 0:
		return nil // such a tensor can be listed and copied, but not read as numbers
	}
	want := float64(e.DType.Size()) // float64 cannot overflow
	for _, d := range e.Shape {
		want *= float64(d)
	}
	if have := e.Offsets[1] - e.Offsets[0]; want != float64(have) {
		return fmt.Errorf("%s %v takes %.0f bytes, not %d", e.DType, e.Shape, want, have)
	}
	return nil
}
