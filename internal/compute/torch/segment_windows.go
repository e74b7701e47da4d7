package torch

import (
	"crypto/rand"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A segment is memory shared with the child. Here it is a mapping of the page
// file, which the child opens by name and which goes with its last handle.
type segment struct {
	name    string
	mapping windows.Handle
	address uintptr
}

func newSegment() (*segment, error) {
	return &segment{name: `Local\swarm-torch-` + rand.Text()}, nil
}

// inherited returns the files to start the child with.
func (s *segment) inherited() []*os.File { return nil }

// allocate gives the segment its size, once, and maps it.
func (s *segment) allocate(size int) ([]byte, error) {
	name, err := windows.UTF16PtrFromString(s.name)
	if err != nil {
		return nil, err
	}
	high, low := uint32(uint64(size)>>32), uint32(size)
	s.mapping, err = windows.CreateFileMapping(windows.InvalidHandle, nil, windows.PAGE_READWRITE, high, low, name)
	if err != nil {
		return nil, err
	}
	s.address, err = windows.MapViewOfFile(s.mapping, windows.FILE_MAP_WRITE, 0, 0, uintptr(size))
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&s.address)), size), nil
}

func (s *segment) close() error {
	var err error
	if s.address != 0 {
		err = windows.UnmapViewOfFile(s.address)
	}
	if s.mapping != 0 {
		err = errors.Join(err, windows.CloseHandle(s.mapping))
	}
	return err
}
