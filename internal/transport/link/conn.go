package link

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// stalledWrite is how long a peer that still talks may refuse to read. A worker
// does that while its engine holds the weights.
const stalledWrite = 15 * time.Minute

// Traffic counts the bytes of any number of connections, TLS included.
type Traffic struct{ Read, Written atomic.Int64 }

// A Conn is a link, plain or encrypted. One goroutine may read while another
// writes. Bytes that arrive count as life, however long a transfer takes.
type Conn struct {
	socket *socket
	tls    *tls.Conn // nil on a plain link
	in     io.Reader
}

func newConn(c net.Conn, traffic *Traffic) *Conn {
	limitUnsent(c)
	s := &socket{Conn: c, traffic: traffic, opened: time.Now()}
	s.in = bufio.NewReader(readerFunc(s.read)) // for small frames; large reads pass it by
	s.timeout.Store(int64(HandshakeTimeout))
	return &Conn{socket: s, in: s}
}

func (c *Conn) secure(t *tls.Conn) { c.tls, c.in = t, t }

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	// The coordinator judges a worker's key after the worker's handshake has
	// ended, so a refusal shows up here, as a TLS alert.
	if err != nil && c.tls != nil && refusedKey(err) {
		err = ErrKeyRefused
	}
	return n, err
}

func refusedKey(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && op.Err.Error() == "tls: bad certificate"
}

// sealed holds buffers in which the TLS records of one Write are gathered.
var sealed = sync.Pool{New: func() any { return new([]byte) }}

// Write sends p with one system call per 128 KiB, not one per TLS record.
func (c *Conn) Write(p []byte) (int, error) {
	if c.tls == nil {
		return c.socket.Write(p)
	}
	records := sealed.Get().(*[]byte)
	defer sealed.Put(records)
	for done := 0; done < len(p); {
		*records = (*records)[:0]
		c.socket.gatherIn(records)
		n, err := c.tls.Write(p[done:min(len(p), done+128<<10)])
		c.socket.gatherIn(nil)
		if err == nil {
			_, err = c.socket.Write(*records)
		}
		if err != nil {
			return done, err
		}
		done += n
	}
	return len(p), nil
}

// Close ends the link at once, without waiting on the peer.
func (c *Conn) Close() error { return c.socket.Close() }

// SetTimeout sets how long the peer may be silent before reads and writes fail.
func (c *Conn) SetTimeout(d time.Duration) { c.socket.timeout.Store(int64(d)) }

// Quiet returns the time since a byte last arrived.
func (c *Conn) Quiet() time.Duration { return c.socket.quiet() }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() *net.TCPAddr { return tcpAddress(c.socket.LocalAddr()) }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() *net.TCPAddr { return tcpAddress(c.socket.RemoteAddr()) }

// A socket is the connection under a Conn.
type socket struct {
	net.Conn
	in      *bufio.Reader
	traffic *Traffic
	opened  time.Time
	heard   atomic.Int64 // since opened, in nanoseconds
	timeout atomic.Int64

	// While gather is set, writes go there. The lock is for TLS alerts, which
	// the reading goroutine writes.
	gather    *[]byte
	gathering sync.Mutex
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) read(p []byte) (int, error) {
	timeout := time.Duration(s.timeout.Load())
	_ = s.SetReadDeadline(time.Now().Add(timeout)) // fails only when the read will
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.heard.Store(int64(time.Since(s.opened)))
		s.traffic.Read.Add(int64(n))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("nothing arrived for %v: %w", timeout, os.ErrDeadlineExceeded)
	}
	return n, bare(err)
}

// bare strips an error of the socket's addresses, which whoever logs it knows.
func bare(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

func (s *socket) quiet() time.Duration { return time.Since(s.opened) - time.Duration(s.heard.Load()) }

func (s *socket) gatherIn(records *[]byte) {
	s.gathering.Lock()
	s.gather = records
	s.gathering.Unlock()
}

func (s *socket) Write(p []byte) (int, error) {
	s.gathering.Lock()
	records := s.gather
	if records != nil {
		*records = append(*records, p...)
	}
	s.gathering.Unlock()
	if records != nil {
		return len(p), nil
	}

	timeout := time.Duration(s.timeout.Load())
	for done, moved := 0, time.Now(); ; {
		_ = s.SetWriteDeadline(time.Now().Add(timeout))
		n, err := s.Conn.Write(p[done:])
		done += n
		s.traffic.Written.Add(int64(n))
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return done, bare(err)
		}
		if n > 0 {
			moved = time.Now()
		} else if s.quiet() >= timeout || time.Since(moved) >= stalledWrite {
			return done, fmt.Errorf("the peer has stopped reading: %w", os.ErrDeadlineExceeded)
		}
	}
}
