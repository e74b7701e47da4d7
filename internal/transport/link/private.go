package link

import (
	"context"
	"net"
	"time"
)

// startupTimeout is how long a private link's worker may take to speak. The link is open
// before its process is, and that may first have to try its GPUs.
const startupTimeout = time.Hour

// Private returns a worker's end of a connection that nobody else can read or reach, such as
// one of [Pair]. It needs no token and no TLS.
func Private(c net.Conn) *Conn { return newConn(c, new(Traffic)) }

// ServePrivate handles the coordinator's end of such a connection, until it ends or ctx does.
func (s *Server) ServePrivate(ctx context.Context, c net.Conn) {
	conn := newConn(c, s.Traffic)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	conn.SetTimeout(startupTimeout)
	if _, err := conn.socket.in.Peek(1); err != nil {
		return // A worker that has not used the link may still dial.
	}
	conn.SetTimeout(HandshakeTimeout)
	s.Handle(conn, func() {})
}

// tcpAddress gives a connection that is not TCP the loopback address, with no port.
func tcpAddress(a net.Addr) *net.TCPAddr {
	if tcp, ok := a.(*net.TCPAddr); ok {
		return tcp
	}
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
}
