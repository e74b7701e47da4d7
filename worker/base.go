package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/edsrzf/mmap-go"
	"github.com/gofrs/flock"

	"github.com/swarm/swarm/wire"
)

// fetchBase brings a built-in model's frozen weights into the cache, and then
// builds the engine on them. The file is named by its SHA-256 and only ever
// grows, so a transfer resumes from its length, and it is checked before each use.
func (s *session) fetchBase(ctx context.Context, offer wire.Offer) (*fetching, error) {
	if offer.Size != s.frozen {
		return nil, fmt.Errorf("the frozen weights have %d bytes, not %d", offer.Size, s.frozen)
	}
	file, lock, err := s.openBase(ctx, offer.ID)
	if err != nil {
		return nil, cacheError(err)
	}
	release := func() { _ = errors.Join(file.Close(), lock.Close()) }
	have, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		release()
		return nil, cacheError(err)
	}
	if have < offer.Size {
		s.Log.Info().Msgf("fetching %s of frozen weights into %s", humanize.Bytes(uint64(offer.Size-have)), filepath.Dir(file.Name()))
	}
	return &fetching{left: max(offer.Size-have, 0), to: cacheWriter{file}, release: release, done: func(ctx context.Context) error {
		hash := sha256.New()
		if _, err := io.Copy(hash, io.NewSectionReader(file, 0, offer.Size+1)); err != nil {
			return cacheError(err)
		}
		if [sha256.Size]byte(hash.Sum(nil)) != offer.ID {
			return errors.Join(errors.New("the cached frozen weights are damaged, and will be fetched again"), os.Remove(file.Name()))
		}
		s.start(ctx, func(ctx context.Context) error { return s.build(ctx, file.Name()) })
		return nil
	}}, nil
}

// openBase waits for any other worker on this machine that is fetching the file.
func (s *session) openBase(ctx context.Context, id [32]byte) (*os.File, *flock.Flock, error) {
	dir := s.CacheDir
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return nil, nil, err
		}
		dir = filepath.Join(user, "swarm")
	}
	path := filepath.Join(dir, "frozen-v1", fmt.Sprintf("%x.bin", id))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, nil, err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, nil, errors.Join(err, lock.Close())
	}
	return file, lock, nil
}

func cacheError(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return complaint{fmt.Errorf("cannot keep the frozen weights on disk (%w); give --cache-dir a folder with room", err), wire.CodeRefused}
}

type cacheWriter struct{ file *os.File }

func (w cacheWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		err = cacheError(err)
	}
	return n, err
}

// mapFile maps a file for the model's life.
func (m *model) mapFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	mapped, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	m.owned = append(m.owned, mapped.Unmap)
	return mapped, nil
}
