package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

// headerAlignment puts the first tensor on a cache line of a mapped file.
const headerAlignment = 64

// A Source is a tensor to be written.
type Source struct {
	Info
	Fill func(io.Writer) error // writes all the elements, in as many pieces as it likes
}

// FromBytes returns a source whose elements are already in memory.
func FromBytes(info Info, data []byte) Source {
	return Source{info, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

// Write replaces the file at path, all at once. Tensors are stored in the
// order given, but wider types first, which aligns each of them.
func Write(path string, tensors []Source) error {
	tensors = slices.Clone(tensors)
	slices.SortStableFunc(tensors, func(a, b Source) int { return cmp.Compare(b.DType.Size(), a.DType.Size()) })
	header, err := encodeHeader(tensors)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, 0o644, func(w io.Writer) error {
		if _, err := w.Write(header); err != nil {
			return err
		}
		for _, t := range tensors {
			counter := countingWriter{w: w}
			if err := t.Fill(&counter); err != nil {
				return err
			}
			if counter.n != t.size() {
				return fmt.Errorf("tensor %q has %d bytes, but %s %v takes %d", t.Name, counter.n, t.DType, t.Shape, t.size())
			}
		}
		return nil
	})
}

func (s Source) size() int64 { return s.Len() * int64(s.DType.Size()) }

func encodeHeader(tensors []Source) ([]byte, error) {
	// transformers 4 refuses a file that does not name its framework.
	entries := map[string]any{metadataKey: map[string]string{"format": "pt"}}
	var offset int64
	for _, t := range tensors {
		if _, taken := entries[t.Name]; taken || t.DType.Size() == 0 {
			return nil, fmt.Errorf("tensor %q (%s) has a repeated name or an unknown type", t.Name, t.DType)
		}
		shape := append([]int{}, t.Shape...) // a scalar's is [], never null
		entries[t.Name] = headerEntry{t.DType, shape, []int64{offset, offset + t.size()}}
		offset += t.size()
	}
	text, err := json.Marshal(entries)
	if err != nil {
		return nil, err
	}
	text = append(text, bytes.Repeat([]byte{' '}, -(lengthSize+len(text))&(headerAlignment-1))...)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}
