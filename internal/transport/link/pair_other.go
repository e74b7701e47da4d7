//go:build !unix

package link

import (
	"errors"
	"net"
	"os"
)

// Pair fails, since a child process cannot inherit a socket on this system.
func Pair() (net.Conn, *os.File, error) { return nil, nil, errors.ErrUnsupported }
