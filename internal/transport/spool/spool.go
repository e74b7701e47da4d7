// Package spool holds bytes in memory up to a budget, and on disk past it.
package spool

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
)

const blockSize = 32 << 10

type block = [blockSize]byte

// A Pool is a memory budget shared by Buffers. Its blocks are reused, so a
// steady load allocates none.
type Pool struct {
	dir string

	mu     sync.Mutex
	free   []*block
	unmade int // blocks that the budget still allows
}

// NewPool returns a pool of budget bytes that overflows into files in dir.
func NewPool(dir string, budget int) *Pool { return &Pool{dir: dir, unmade: budget / blockSize} }

func (p *Pool) take() *block {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		b := p.free[last]
		p.free = p.free[:last]
		return b
	}
	if p.unmade == 0 {
		return nil
	}
	p.unmade--
	return new(block)
}

// New returns an empty Buffer with one reference.
func (p *Pool) New() *Buffer {
	b := &Buffer{pool: p}
	b.refs.Store(1)
	return b
}

// A Buffer is bytes that are appended to and read back, by any goroutines. They
// lie in blocks, then in a file, and then, if the disk is full, in plain memory:
// a full disk must not end a run.
type Buffer struct {
	pool *Pool
	refs atomic.Int32

	mu       sync.RWMutex
	blocks   []*block
	inBlocks int64
	file     *os.File
	inFile   int64
	overflow []byte
}

// Len returns the bytes written.
func (b *Buffer) Len() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.inBlocks + b.inFile + int64(len(b.overflow))
}

// Write appends p. It never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := p
	for len(rest) > 0 && b.file == nil && b.overflow == nil {
		at := b.inBlocks % blockSize
		if at == 0 {
			next := b.pool.take()
			if next == nil {
				b.file, _ = os.CreateTemp(b.pool.dir, "spool-")
				break
			}
			b.blocks = append(b.blocks, next)
		}
		n := copy(b.blocks[len(b.blocks)-1][at:], rest)
		b.inBlocks, rest = b.inBlocks+int64(n), rest[n:]
	}
	if len(rest) > 0 && b.file != nil && b.overflow == nil {
		n, _ := b.file.Write(rest)
		b.inFile, rest = b.inFile+int64(n), rest[n:]
	}
	b.overflow = append(b.overflow, rest...)
	return len(p), nil
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(p []byte, offset int64) (int, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	done := 0
	for done < len(p) {
		rest, at := p[done:], offset+int64(done)
		switch tail := at - b.inBlocks - b.inFile; {
		case at < b.inBlocks:
			done += copy(rest[:min(int64(len(rest)), b.inBlocks-at)], b.blocks[at/blockSize][at%blockSize:])
		case tail < 0:
			n, err := b.file.ReadAt(rest[:min(int64(len(rest)), -tail)], at-b.inBlocks)
			if done += n; err != nil {
				return done, err
			}
		case tail < int64(len(b.overflow)):
			done += copy(rest, b.overflow[tail:])
		default:
			return done, io.EOF
		}
	}
	return done, nil
}

// Retain adds a reference.
func (b *Buffer) Retain() { b.refs.Add(1) }

// Release drops a reference. The last one frees the bytes.
func (b *Buffer) Release() {
	if b.refs.Add(-1) > 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pool.mu.Lock()
	b.pool.free = append(b.pool.free, b.blocks...)
	b.pool.mu.Unlock()
	if b.file != nil {
		_ = b.file.Close()
		_ = os.Remove(b.file.Name())
	}
	b.blocks, b.inBlocks, b.file, b.inFile, b.overflow = nil, 0, nil, 0, nil
}
