package server

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/swarm/swarm/internal/peer"
	v2 "github.com/swarm/swarm/internal/peer/v2"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// handle serves one link, on its own goroutine.
func (s *Server) handle(conn *link.Conn, admitted func()) {
	in := wire.NewReader(conn)
	t, _, err := in.Next()
	switch {
	case err != nil:
	case t == wire.TypeProbe:
		err = link.AnswerProbes(in, wire.NewWriter(conn), s.gossipPort())
	default:
		err = s.serveWorker(conn, in, admitted)
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		_ = wire.NewWriter(conn).Send(refusal)
	}
	if err != nil {
		s.refused(conn.RemoteAddr(), err)
	}
}

// A protocol is a link in one version of the wire format.
type protocol interface {
	peer.Link
	Serve() error
}

// serveWorker takes a worker from its registration to its leaving. It returns an
// error only if the worker never joined.
func (s *Server) serveWorker(conn *link.Conn, in *wire.Reader, admitted func()) error {
	var m wire.Register
	if err := in.Decode(&m, handshake.MaxHello); err != nil {
		return peer.Refusal(wire.CodeRefused, "%v", err)
	}
	adapter, err := peer.NewAdapter(s.host, conn, in, m)
	if err != nil {
		return err
	}
	var l protocol
	if m.Version == wire.Version1 {
		l, err = s.version1.New(adapter, m)
	} else {
		l, err = v2.New(adapter, m, s.roster.size()+1, s.gossipPort())
	}
	if err != nil {
		return err
	}
	w := adapter.Worker
	if err := s.roster.add(w); err != nil {
		_ = wire.NewWriter(conn).Send(err)
		l.Close(err)
		return errors.New(err.Message)
	}
	// The run hears that a worker has left before another can take its name.
	defer s.roster.remove(w)
	s.host.PostAndWait(w, peer.Joined{})
	admitted()
	s.host.Post(w, peer.Left{Cause: l.Serve()})
	return nil
}

// refused counts a link that ended before it became a worker's.
func (s *Server) refused(from net.Addr, err error) {
	if !errors.Is(err, io.EOF) { // That is a port check, or a worker that gave up.
		s.host.Post(nil, peer.Incident{Counter: status.CountRefusedLink, Text: fmt.Sprintf("refused %v: %s", from, status.PrintableLines(err.Error()))})
	}
}
