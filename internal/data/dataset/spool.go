package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/zeebo/xxh3"
)

// spoolMemory is the most that a spool holds before it goes to disk.
const spoolMemory = 2 << 20

// A spool collects bytes in memory, and in a file once there are many.
// The zero value is empty.
type spool struct {
	buffer []byte // follows what is in file
	file   *os.File
	size   int64
	hash   xxh3.Hasher
}

func (s *spool) Write(p []byte) (int, error) {
	if len(s.buffer)+len(p) > spoolMemory {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	s.buffer = append(s.buffer, p...)
	s.size += int64(len(p))
	return s.hash.Write(p)
}

func (s *spool) flush() (err error) {
	if s.file == nil {
		s.file, err = createUnfinished()
	}
	if err == nil {
		_, err = s.file.Write(s.buffer)
	}
	s.buffer = s.buffer[:0]
	return cacheWriteError(err)
}

// reader returns all that was written.
func (s *spool) reader() io.Reader {
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.size-int64(len(s.buffer))), bytes.NewReader(s.buffer))
}

// finish puts everything on disk, and returns the path, which is the caller's to remove.
func (s *spool) finish() (string, error) {
	if err := s.flush(); err != nil {
		return "", err
	}
	if err := errors.Join(s.file.Sync(), s.file.Close()); err != nil {
		return "", cacheWriteError(err)
	}
	path := s.file.Name()
	s.file = nil
	return path, nil
}

// discard empties the spool and removes its file.
func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = spool{}
}

// createUnfinished makes a file in the cache, or failing that a temporary one.
func createUnfinished() (*os.File, error) {
	const pattern = "swarm-*" + unfinishedSuffix
	if dir := cacheDir(); dir != "" && os.MkdirAll(dir, 0o700) == nil {
		sweep(dir)
		if f, err := os.CreateTemp(dir, pattern); err == nil {
			return f, nil
		}
	}
	return os.CreateTemp("", pattern)
}

func cacheWriteError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing the cache: %w; free some space there, or move your cache folder (XDG_CACHE_HOME on Linux)", err)
}
