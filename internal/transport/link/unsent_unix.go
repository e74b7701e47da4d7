//go:build linux || darwin

package link

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnsent keeps the kernel from queueing megabytes that it cannot send yet,
// behind which a control frame would wait for many seconds on a slow link.
func limitUnsent(c net.Conn) {
	const bytes = 128 << 10
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) })
	}
}
