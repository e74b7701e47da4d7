//go:build unix

package torch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A segment is memory shared with the child. Here it is a file without a name,
// which the child inherits, so nothing is left behind however they end.
type segment struct {
	name   string // always empty
	file   *os.File
	mapped []byte
}

func newSegment() (*segment, error) {
	file, err := namelessFile()
	return &segment{file: file}, err
}

// inherited returns the files to start the child with.
func (s *segment) inherited() []*os.File { return []*os.File{s.file} }

// allocate gives the segment its size, once, and maps it.
func (s *segment) allocate(size int) ([]byte, error) {
	err := s.file.Truncate(int64(size))
	if err == nil {
		s.mapped, err = unix.Mmap(int(s.file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	return s.mapped, err
}

func (s *segment) close() error {
	var err error
	if s.mapped != nil {
		err = unix.Munmap(s.mapped)
	}
	return errors.Join(err, s.file.Close())
}
