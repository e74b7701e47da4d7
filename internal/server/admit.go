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
func (l *leading) handle(conn *link.Conn, admitted func()) {
	in := wire.NewReader(conn)
	t, _, err := in.Next()
	switch {
	case err != nil:
	case t == wire.TypeProbe:
		err = link.AnswerProbes(in, wire.NewWriter(conn), l.gossipPort())
	case t == wire.TypeStanding:
		err = l.serveInquirer(conn, in, admitted)
	default:
		err = l.serveWorker(conn, in, admitted)
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		_ = wire.NewWriter(conn).Send(refusal)
	}
	if err != nil {
		l.refused(conn.RemoteAddr(), err)
	}
}

// serveInquirer gives the coordinator's standing. Only another of the same identity is
// believed about its own, or may go on to follow.
func (l *leading) serveInquirer(conn *link.Conn, in *wire.Reader, admitted func()) error {
	other, err := handshake.DecodeStanding(in)
	if err != nil {
		return err
	}
	_ = wire.NewWriter(conn).Send(l.leader.Standing().Frame()) // The inquirer may have had its answer elsewhere.
	if conn.Peer() != l.keys.Identity.Credentials().Coordinator {
		return nil
	}
	return l.leader.Serve(conn, in, other, admitted)
}

// A protocol is a link in one version of the wire format.
type protocol interface {
	peer.Link
	Serve() error
}

// serveWorker takes a worker from its registration to its leaving. It returns an
// error only if the worker never joined.
func (l *leading) serveWorker(conn *link.Conn, in *wire.Reader, admitted func()) error {
	var m wire.Register
	if err := in.Decode(&m, handshake.MaxHello); err != nil {
		return peer.Refusal(wire.CodeRefused, "%v", err)
	}
	adapter, err := peer.NewAdapter(l.host, conn, in, m)
	if err != nil {
		return err
	}
	token := l.keys.Identity.Token()
	e := &entry{Worker: adapter.Worker, key: conn.Peer(), tell: func(handshake.Standing) {}}
	approved := e.key != link.Pin{} && e.key != link.PinOf(token.Credentials().Key)
	var p protocol
	if m.Version == wire.Version1 {
		p, err = l.version1.New(adapter, m)
	} else {
		gossip := v2.Gossip{Port: l.gossipPort()}
		if approved {
			gossip.Key = token.GossipKey()
		}
		var version2 *v2.Link
		version2, err = v2.New(adapter, m, l.roster.count()+1, gossip)
		p, e.tell = version2, version2.Tell
	}
	if err != nil {
		return err
	}
	if err := l.roster.add(e); err != nil {
		_ = wire.NewWriter(conn).Send(err)
		p.Close(err)
		return errors.New(err.Message)
	}
	// The run hears that a worker has left before another can take its name.
	defer l.roster.remove(e)
	if approved && !l.keys.Approvals.Has(e.key) { // It was removed during its handshake.
		p.Close(errRemoved)
		return errRemoved
	}
	l.host.PostAndWait(e.Worker, peer.Joined{})
	if standing := l.leader.Standing(); len(standing.Partner) > 0 {
		e.tell(standing)
	}
	admitted()
	l.host.Post(e.Worker, peer.Left{Cause: p.Serve()})
	return nil
}

// refused counts a link that ended before it became a worker'l.
func (l *leading) refused(from net.Addr, err error) {
	if !errors.Is(err, io.EOF) { // That is a port check, or a worker that gave up.
		l.host.Post(nil, peer.Incident{Counter: status.CountRefusedLink, Text: fmt.Sprintf("refused %v: %s", from, status.PrintableLines(err.Error()))})
	}
}
