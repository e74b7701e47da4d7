package spool

import (
	"bytes"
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
