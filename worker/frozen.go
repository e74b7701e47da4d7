package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/edsrzf/mmap-go"
	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"github.com/swarm/swarm/wire"
)

var errDamaged = errors.New("the cached frozen weights are damaged, and will be fetched again")

// A frozenStore holds a built-in model's frozen weights: in a file of the cache, or in
// memory where the cache cannot be used. The file is named by its SHA-256 and only ever
// grows, so a transfer resumes from its length, and it is checked before each use.
//
// A transfer is open, any number of Writes, verify and release.
type frozenStore struct {
	cacheDir string // empty for the user's own
	log      zerolog.Logger

	offer       wire.Offer
	have        int64        // bytes so far
	allowMemory func() error // says why the weights may not be held in memory
	path        string       // empty if they are in memory
	memory      mmap.MMap    // the mapping of the file or of its quantized form, or else their only copy
	unremovable error        // why a damaged file is still in the cache

	// These are open only during a transfer.
	file *os.File
	lock *flock.Flock
}

// open begins or resumes a transfer, and returns how many bytes are here already.
func (f *frozenStore) open(ctx context.Context, offer wire.Offer, allowMemory func() error) (int64, error) {
	f.allowMemory = allowMemory
	if f.path == "" && f.memory != nil && f.offer.ID == offer.ID && f.offer.Size == offer.Size {
		return f.have, allowMemory()
	}
	f.close()
	f.offer = offer
	err := f.openFile(ctx)
	switch {
	case ctx.Err() != nil:
		f.release()
		return 0, ctx.Err()
	case err != nil:
		err = f.moveToMemory(err)
	case f.have < offer.Size:
		f.log.Info().Msgf("fetching %s of frozen weights into %s", humanize.Bytes(uint64(offer.Size-f.have)), filepath.Dir(f.path))
	}
	return f.have, err
}

// openFile waits for any other worker on this machine that is fetching the file.
func (f *frozenStore) openFile(ctx context.Context) error {
	if f.unremovable != nil {
		return f.unremovable
	}
	dir := f.cacheDir
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return err
		}
		dir = filepath.Join(user, "swarm")
	}
	f.path = filepath.Join(dir, "frozen-v1", fmt.Sprintf("%x.bin", f.offer.ID))
	flags := os.O_RDONLY // A whole file needs no lock, so a read-only cache serves too.
	if info, err := os.Stat(f.path); err != nil || info.Size() < f.offer.Size {
		if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
			return err
		}
		flags, f.lock = os.O_RDWR|os.O_CREATE, flock.New(f.path+".lock")
		if _, err := f.lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(f.path, flags, 0o644)
	if err != nil {
		return err
	}
	f.file = file
	length, err := file.Seek(0, io.SeekEnd)
	f.have = min(length, f.offer.Size)
	return err
}

// Write adds the next bytes, which must not go past the offer's size.
func (f *frozenStore) Write(p []byte) (int, error) {
	if f.file != nil && len(p) > 0 {
		if _, cause := f.file.Write(p); cause != nil {
			if err := f.moveToMemory(cause); err != nil {
				return 0, err
			}
		}
	}
	if f.file == nil {
		copy(f.memory[f.have:], p)
	}
	f.have += int64(len(p))
	return len(p), nil
}

// moveToMemory carries on without the cache, which has failed for the given cause.
func (f *frozenStore) moveToMemory(cause error) error {
	var memory mmap.MMap
	err := f.allowMemory()
	if err == nil && f.offer.Size > math.MaxInt {
		err = errors.New("they are more than a 32-bit process can hold")
	}
	if err == nil { // Go's own heap would let as much garbage again build up beside them.
		memory, err = mmap.MapRegion(nil, int(f.offer.Size), mmap.RDWR, mmap.ANON, 0)
	}
	if f.file != nil {
		if err == nil {
			_, err = f.file.ReadAt(memory[:f.have], 0)
		}
		_ = f.removeFile() // A part of the file would only keep the disk full.
	}
	f.release()
	f.path, f.memory = "", memory
	if err != nil {
		f.close()
		return complaint{fmt.Errorf("cannot keep the frozen weights on disk (%w); give --cache-dir a folder with room for %s. Nor do they fit in memory: %w",
			cause, humanize.Bytes(uint64(f.offer.Size)), err), wire.CodeRefused}
	}
	f.log.Warn().Msgf("keeping %s of frozen weights in memory, since the cache cannot be used (%v); with a --cache-dir they would be fetched only once",
		humanize.Bytes(uint64(f.offer.Size)), cause)
	return nil
}

// verify checks the whole against its hash. If that fails, the next transfer starts from nothing.
func (f *frozenStore) verify() error {
	hash := sha256.New()
	var err error
	if f.file != nil {
		_, err = io.Copy(hash, io.NewSectionReader(f.file, 0, f.offer.Size+1))
	} else {
		hash.Write(f.memory)
	}
	if err == nil && [sha256.Size]byte(hash.Sum(nil)) == f.offer.ID {
		return nil
	}
	if f.file != nil {
		if err := f.removeFile(); err != nil && !errors.Is(err, os.ErrNotExist) {
			f.unremovable = fmt.Errorf("its copy is damaged: %w", err)
		}
	}
	f.close()
	return errDamaged
}

// removeFile closes the file first, because Windows removes none that is open.
func (f *frozenStore) removeFile() error {
	_ = f.file.Close()
	f.file = nil
	return os.Remove(f.path)
}

// release lets go of the file and its lock. What has come so far is kept.
func (f *frozenStore) release() {
	if f.file != nil {
		_ = f.file.Close()
	}
	if f.lock != nil {
		_ = f.lock.Close()
	}
	f.file, f.lock = nil, nil
}

// bytes returns the verified weights, which last until the next open or close.
func (f *frozenStore) bytes() ([]byte, error) {
	if f.memory != nil {
		return f.memory, nil
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	mapped, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", f.path, err)
	}
	f.memory = mapped
	return mapped, nil
}

// close frees the memory, and leaves any file in the cache.
func (f *frozenStore) close() {
	f.release()
	if f.memory != nil {
		_ = f.memory.Unmap()
	}
	f.path, f.memory, f.have = "", nil, 0
}
