package torch

import (
	"os"

	"golang.org/x/sys/unix"
)

// namelessFile returns a file in memory. Unlike one in /dev/shm, it is not held
// to the 64 MB that a container has there.
func namelessFile() (*os.File, error) {
	const name = "swarm-torch"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}
