package spool

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
)

func TestBuffersReadBackWhereverTheyLie(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{})
	dir := t.TempDir()
	for _, dir := range []string{dir, filepath.Join(dir, "no disk")} {
		pool := NewPool(dir, 3*blockSize)
		pool.RaiseReserve(12 * blockSize)
		for range 3 { // later turns reuse the blocks
			buffers, want := []*Buffer{pool.New(), pool.New()}, make([][]byte, 2)
			for i := range 12 {
				part := make([]byte, rng.Uint64()%blockSize)
				_, _ = rng.Read(part)
				_, _ = buffers[i%2].Write(part)
				want[i%2] = append(want[i%2], part...)
			}
			if held := len(buffers[0].blocks) + len(buffers[1].blocks); held != 3 {
				t.Errorf("%d blocks are held on a budget of 3", held)
			}
			for i, b := range buffers {
				b.Retain()
				b.Release()
				if got, err := io.ReadAll(iotest.HalfReader(io.NewSectionReader(b, 0, 1<<30))); err != nil || !bytes.Equal(got, want[i]) {
					t.Errorf("%d bytes come back of %d, %v", len(got), len(want[i]), err)
				}
				b.Release()
			}
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("files are left: %v", left)
	}
}

func TestFailedDiskIsReportedAndMemoryStaysCapped(t *testing.T) {
	pool := NewPool(filepath.Join(t.TempDir(), "no disk"), blockSize)
	pool.RaiseReserve(3 * blockSize)
	first, second := pool.New(), pool.NewStream()
	if _, err := first.Write(make([]byte, 3*blockSize)); err != nil || pool.DiskError() == nil || pool.DiskError() != nil {
		t.Fatalf("a write within the reserve gives %v, or the disk's error is not told once", err)
	}
	_, _ = second.Write(make([]byte, blockSize))
	_, _ = second.Write(make([]byte, 1))
	if closed, read := second.Close(), second.EachWrite(nil); !errors.Is(closed, ErrFull) || !errors.Is(read, ErrFull) {
		t.Errorf("past the reserve, the writer hears %v and a reader %v", closed, read)
	}
	if _, err := first.Write(make([]byte, blockSize)); err != nil {
		t.Errorf("the buffer that failed has kept its memory: %v", err)
	}
}

func TestStreamIsReadWhileItIsWritten(t *testing.T) {
	s, lengths := NewPool(t.TempDir(), blockSize).NewStream(), make(chan int)
	defer s.Release()
	go func() {
		defer close(lengths)
		_ = s.EachWrite(func(_ int64, length int) error { lengths <- length; return nil })
	}()
	for _, n := range []int{5, 2 * blockSize} {
		_, _ = s.Write(make([]byte, n))
		if got := <-lengths; got != n {
			t.Errorf("a write of %d bytes is read as %d", n, got)
		}
	}
	if err := s.Close(); err != nil || <-lengths != 0 {
		t.Errorf("the stream ends with %v, or with one write too many", err)
	}
}
