package worker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/edsrzf/mmap-go"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

// quantized returns the verified weights in 8 bits, which last until the next open or close.
// They lie in a second file of the cache. The first is read and never mapped, so it takes none
// of the worker's memory.
func (f *frozenStore) quantized(ctx context.Context, layout engine.Layout) ([]byte, error) {
	if f.memory != nil {
		return f.memory, nil
	}
	path, size := filepath.Join(filepath.Dir(filepath.Dir(f.path)), "frozen-q8-v1", filepath.Base(f.path)), nn.QuantizedLen(layout)
	if size > math.MaxInt {
		return nil, errors.New("even in 8 bits, the frozen weights are more than a 32-bit process can hold")
	}
	file, err := openOrCreate(path)
	if err == nil {
		defer file.Close()
		err = quantizeInto(&mender{ctx: ctx, file: file}, f.path, layout)
	}
	if err == nil {
		f.memory, err = mmap.MapRegion(file, int(size), mmap.RDONLY, 0, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep the frozen weights in 8 bits (%w); give --cache-dir a folder with room for %s more", err, humanize.Bytes(uint64(size)))
	}
	return f.memory, nil
}

// openOrCreate opens a file for writing if it can. A read-only cache serves if the file is whole.
func openOrCreate(path string) (*os.File, error) {
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		if file, readErr := os.Open(path); readErr == nil {
			return file, nil
		}
	}
	return file, err
}

func quantizeInto(dst io.Writer, path string, layout engine.Layout) error {
	const buffer = 256 << 10
	src, err := os.Open(path)
	if err != nil {
		return err
	}
	defer src.Close()
	w := bufio.NewWriterSize(dst, buffer)
	if err := nn.Quantize(w, bufio.NewReaderSize(src, buffer), layout); err != nil {
		return err
	}
	return w.Flush()
}

// A mender makes a file hold what is written to it, and writes only where it differs. So one
// pass creates, checks or repairs the file, a memory card is not worn, and workers that share
// the cache need no lock.
type mender struct {
	ctx    context.Context
	file   *os.File
	offset int64
	old    []byte
}

func (m *mender) Write(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	m.old = append(m.old[:0], p...)
	if n, _ := m.file.ReadAt(m.old, m.offset); !bytes.Equal(m.old[:n], p) {
		if _, err := m.file.WriteAt(p, m.offset); err != nil {
			return 0, err
		}
	}
	m.offset += int64(len(p))
	return len(p), nil
}
