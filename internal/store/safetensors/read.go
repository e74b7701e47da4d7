package safetensors

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"github.com/edsrzf/mmap-go"

	"github.com/swarm/swarm/internal/compute/raw"
)

// pieceLen is how many elements are read or converted at a time.
const pieceLen = 16 << 10

// A Set is the tensors of one file, or of a checkpoint's shards.
type Set struct {
	tensors []*Tensor
	byName  map[string]*Tensor
	shards  []*shard
}

type shard struct {
	file   *os.File
	mapped mmap.MMap // nil until a tensor's Bytes are asked for
}

// A Tensor is an array in an open file. ReadAt and Floats go through the file,
// leave nothing resident and are safe for concurrent use.
type Tensor struct {
	Info
	*io.SectionReader // the elements as stored
	shard             *shard
}

// Open reads the headers of the files at paths.
func Open(paths ...string) (*Set, error) {
	s := &Set{byName: make(map[string]*Tensor)}
	for _, path := range paths {
		if err := s.add(path); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Set) add(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	shard := &shard{file: f}
	s.shards = append(s.shards, shard)
	stat, err := f.Stat()
	if err != nil {
		return err
	}
	list, err := readHeader(f, stat.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, st := range list {
		if other := s.byName[st.Name]; other != nil {
			return fmt.Errorf("tensor %.200q is in both %s and %s", st.Name, other.shard.file.Name(), path)
		}
		t := &Tensor{st.Info, io.NewSectionReader(f, st.start, st.end-st.start), shard}
		s.tensors = append(s.tensors, t)
		s.byName[t.Name] = t
	}
	return nil
}

// Tensors returns every tensor, in the order stored.
func (s *Set) Tensors() []*Tensor { return s.tensors }

// Tensor returns the tensor of that name, or nil.
func (s *Set) Tensor(name string) *Tensor { return s.byName[name] }

// Close ends the life of the set's tensors and of their Bytes.
func (s *Set) Close() error {
	var err error
	for _, shard := range s.shards {
		if shard.mapped != nil {
			err = errors.Join(err, shard.mapped.Unmap())
		}
		err = errors.Join(err, shard.file.Close())
	}
	s.shards = nil
	return err
}

// Bytes returns the elements as stored, read-only and aligned for their type.
// They are mapped, unless the file misaligns them. Calls must not overlap.
func (t *Tensor) Bytes() ([]byte, error) {
	if t.shard.mapped == nil {
		mapped, err := mmap.Map(t.shard.file, mmap.RDONLY, 0)
		if err != nil {
			return nil, fmt.Errorf("mapping %s: %w", t.shard.file.Name(), err)
		}
		t.shard.mapped = mapped
	}
	_, start, size := t.Outer()
	if start+size > int64(len(t.shard.mapped)) {
		return nil, fmt.Errorf("%s: %w", t.shard.file.Name(), errTruncated)
	}
	data := t.shard.mapped[start : start+size : start+size]
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(max(t.DType.Size(), 1)) == 0 {
		return data, nil
	}
	aligned := raw.Bytes(make([]uint64, (size+7)/8))[:size]
	_, err := t.ReadAt(aligned, 0)
	return aligned, err
}

// Floats fills dst with the elements from number first on.
func (t *Tensor) Floats(dst []float32, first int64) error {
	if !IsFloat(t.DType) {
		return fmt.Errorf("tensor %.200q holds %.20s, which swarm cannot compute with", t.Name, t.DType)
	}
	size := t.DType.Size()
	buf := make([]byte, min(len(dst), pieceLen)*size)
	for len(dst) > 0 {
		n := min(len(dst), pieceLen)
		if _, err := t.ReadAt(buf[:n*size], first*int64(size)); err != nil {
			return fmt.Errorf("reading tensor %.200q of %s: %w", t.Name, t.shard.file.Name(), err)
		}
		widen(dst[:n], buf, t.DType)
		dst, first = dst[n:], first+int64(n)
	}
	return nil
}
