package link

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/swarm/swarm/wire"
)

const (
	// HandshakeTimeout bounds everything from accept to registration.
	HandshakeTimeout = 10 * time.Second

	// At most maxHandshakes are under way. When all places are taken, the oldest
	// gives way once it has had handshakeGrace, so idle strangers cannot keep a
	// worker out.
	maxHandshakes  = 512
	handshakeGrace = time.Second

	tlsFirstByte = 0x16
)

// ErrNoToken means that a peer spoke plainly to a coordinator that wants a token.
var ErrNoToken = errors.New("this coordinator needs its join token: give the worker --token or --token-file, or start the coordinator with --insecure")

// A Server accepts links.
type Server struct {
	Identity *Identity
	Insecure bool // accept plain links too
	Traffic  *Traffic

	// Handle runs on its own goroutine for each link, which is closed when it
	// returns. Until it calls admitted, the handshake's deadline and cap apply.
	Handle func(conn *Conn, admitted func())

	// Approved, if not nil, reports whether the owner has let in a worker with that key.
	Approved func(Pin) bool

	// Ask, if not nil, is Handle for the links of strangers who ask to join.
	Ask func(conn *Conn, admitted func())

	// Refused hears of peers that were turned away before Handle.
	Refused func(from net.Addr, err error)

	mu      sync.Mutex
	pending list.List // of *Conn, oldest first
}

// Serve accepts until ctx ends. It then closes the listener and every link, and
// waits for their handlers.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	config, err := s.tlsConfig()
	if err != nil {
		return err
	}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		tcp, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil { // out of descriptors, most likely
			s.Refused(listener.Addr(), err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		conn := newConn(tcp, s.Traffic)
		admitted := s.reserve(conn)
		handlers.Go(func() {
			defer conn.Close()
			defer admitted()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if err := s.handshake(conn, config); err != nil {
				s.Refused(tcp.RemoteAddr(), err)
			} else if conn.asks() {
				s.Ask(conn, admitted)
			} else {
				s.Handle(conn, admitted)
			}
		})
	}
}

// tlsConfig accepts the token's holders, approved workers and other coordinators of the
// same identity. It accepts anyone else only to ask.
func (s *Server) tlsConfig() (*tls.Config, error) {
	own, holder := PinOf(s.Identity.key()), PinOf(s.Identity.Token().workerKey())
	config, err := accepting(s.Identity.key(), func(peer Pin, asks bool) bool {
		return asks || peer == holder || peer == own || s.Approved != nil && s.Approved(peer)
	})
	if err == nil && s.Ask != nil {
		config.NextProtos = []string{askProtocol}
	}
	return config, err
}

// reserve gives conn a place among the handshakes and returns what gives it back.
func (s *Server) reserve(conn *Conn) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.pending.Len() >= maxHandshakes {
		if oldest := s.pending.Front(); time.Since(oldest.Value.(*Conn).socket.opened) >= handshakeGrace {
			_ = s.pending.Remove(oldest).(*Conn).Close()
			break
		}
		s.mu.Unlock()
		time.Sleep(handshakeGrace / 100)
		s.mu.Lock()
	}
	place := s.pending.PushBack(conn)
	deadline := time.AfterFunc(HandshakeTimeout, func() { _ = conn.Close() })
	return func() {
		deadline.Stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending.Remove(place)
	}
}

func (s *Server) handshake(conn *Conn, config *tls.Config) error {
	first, err := conn.socket.in.Peek(1)
	switch {
	case err != nil:
		return err
	case first[0] == tlsFirstByte:
		conn.secure(tls.Server(conn.socket, config))
		if err := conn.tls.Handshake(); refusedKey(err) {
			return ErrWrongToken
		} else if err != nil {
			return err
		}
	case !s.Insecure:
		if _, _, err := wire.NewReader(conn).Next(); err != nil {
			return err
		}
		_ = wire.NewWriter(conn).Send(&wire.Error{Code: wire.CodeRefused, Message: ErrNoToken.Error()})
		return ErrNoToken
	}
	return nil
}
