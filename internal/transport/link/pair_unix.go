//go:build unix

package link

import (
	"net"
	"os"
	"syscall"
)

// pairBuffer is the bytes that may wait in each direction. With less, two processes on one
// core lose time in taking turns.
const pairBuffer = 256 << 10

// Pair returns a connection, and its other end as a file for a child process to inherit. The
// two have no name and no address, so no third process can connect to them or listen in.
func Pair() (net.Conn, *os.File, error) {
	syscall.ForkLock.RLock() // No other child may inherit an end.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	for _, end := range ends {
		_ = syscall.SetsockoptInt(end, syscall.SOL_SOCKET, syscall.SO_SNDBUF, pairBuffer)
	}
	near, far := os.NewFile(uintptr(ends[0]), "link"), os.NewFile(uintptr(ends[1]), "link")
	defer near.Close()
	conn, err := net.FileConn(near)
	if err != nil {
		_ = far.Close()
		return nil, nil, err
	}
	return conn, far, nil
}
