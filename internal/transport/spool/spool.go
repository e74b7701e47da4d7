// Package spool holds bytes in memory up to a budget, and on disk past it.
package spool

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

const blockSize = 32 << 10

type block = [blockSize]byte

// ErrFull means that bytes found no room on disk or in a pool's reserve.
var ErrFull = errors.New("there is no room to hold it, on disk or in memory")

// A Pool is a memory budget shared by Buffers. Its blocks are reused, so a
// steady load allocates none.
type Pool struct {
	dir string

	mu     sync.Mutex
	free   []*block
	unmade int // blocks that the budget still allows

	// The reserve is memory that stands in for a disk that has failed.
	reserve, reserved int64
	diskErr           error
}

// NewPool returns a pool of budget bytes that overflows into files in dir. Its
// reserve is as large again.
func NewPool(dir string, budget int) *Pool {
	return &Pool{dir: dir, unmade: budget / blockSize, reserve: int64(budget)}
}

// RaiseReserve lets at least that many bytes stay in memory when the disk refuses them.
func (p *Pool) RaiseReserve(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reserve = max(p.reserve, bytes)
}

// DiskError returns how the disk last failed, if it has since the last call.
func (p *Pool) DiskError() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.diskErr
	p.diskErr = nil
	return err
}

// takeBlock returns nil once the budget is spent.
func (p *Pool) takeBlock() *block {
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

// takeReserve reports whether n more bytes fit the reserve.
func (p *Pool) takeReserve(n int, diskErr error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.diskErr = diskErr
	if p.reserved+int64(n) > p.reserve {
		return false
	}
	p.reserved += int64(n)
	return true
}

// New returns an empty Buffer with one reference.
func (p *Pool) New() *Buffer {
	b := &Buffer{pool: p}
	b.refs.Store(1)
	return b
}

// A Buffer is bytes that are appended to and read back, by any goroutines. They
// lie in blocks, then in a file, and then, if the disk fails, in the pool's reserve.
type Buffer struct {
	pool *Pool
	refs atomic.Int32

	mu        sync.RWMutex
	blocks    []*block
	inBlocks  int64
	file      *os.File
	inFile    int64
	diskErr   error
	inReserve []byte
	err       error // Once it is set, the bytes are gone.
}

// Len returns the bytes written.
func (b *Buffer) Len() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.inBlocks + b.inFile + int64(len(b.inReserve))
}

// Write appends p. If there is no room, the buffer gives up all that it holds so
// that others can go on, and every later call fails with [ErrFull].
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	rest := b.writeFile(b.writeBlocks(p))
	if len(rest) > 0 && !b.pool.takeReserve(len(rest), b.diskErr) {
		b.err = fmt.Errorf("%w (%w)", ErrFull, b.diskErr)
		b.discard()
		return 0, b.err
	}
	b.inReserve = append(b.inReserve, rest...)
	return len(p), nil
}

// writeBlocks returns what did not fit, and opens the file for it.
func (b *Buffer) writeBlocks(p []byte) []byte {
	for len(p) > 0 && b.file == nil && b.diskErr == nil {
		at := b.inBlocks % blockSize
		if at == 0 {
			next := b.pool.takeBlock()
			if next == nil {
				b.file, b.diskErr = os.CreateTemp(b.pool.dir, "spool-")
				break
			}
			b.blocks = append(b.blocks, next)
		}
		n := copy(b.blocks[len(b.blocks)-1][at:], p)
		b.inBlocks, p = b.inBlocks+int64(n), p[n:]
	}
	return p
}

// writeFile returns what did not fit.
func (b *Buffer) writeFile(p []byte) []byte {
	if len(p) == 0 || b.diskErr != nil {
		return p
	}
	n, err := b.file.Write(p)
	b.inFile, b.diskErr = b.inFile+int64(n), err
	return p[n:]
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(p []byte, offset int64) (int, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.err != nil {
		return 0, b.err
	}
	done := 0
	for done < len(p) {
		rest, at := p[done:], offset+int64(done)
		switch tail := at - b.inBlocks - b.inFile; {
		case at < b.inBlocks:
			done += copy(rest[:min(int64(len(rest)), b.inBlocks-at)], b.blocks[at/blockSize][at%blockSize:])
		case tail < 0:
			n, err := b.file.ReadAt(rest[:min(int64(len(rest)), -tail)], at-b.inBlocks)
			done += n
			if err != nil {
				return done, err
			}
		case tail < int64(len(b.inReserve)):
			done += copy(rest, b.inReserve[tail:])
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
	b.discard()
}

func (b *Buffer) discard() {
	b.pool.mu.Lock()
	b.pool.free = append(b.pool.free, b.blocks...)
	b.pool.reserved -= int64(len(b.inReserve))
	b.pool.mu.Unlock()
	if b.file != nil {
		_ = b.file.Close()
		_ = os.Remove(b.file.Name())
	}
	b.blocks, b.inBlocks, b.file, b.inFile, b.inReserve = nil, 0, nil, 0, nil
}
