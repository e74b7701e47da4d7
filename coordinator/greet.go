package coordinator

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

// handle serves one link, on its own goroutine.
func (r *run) handle(conn *link.Conn, admitted func()) {
	in := wire.NewReader(conn)
	p, err := r.greet(conn, in)
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		_ = wire.NewWriter(conn).Send(refusal)
	}
	if err != nil {
		r.stranger(conn.RemoteAddr(), err)
	}
	if p == nil {
		return
	}
	admitted()

	var writer sync.WaitGroup
	defer writer.Wait()
	if p.legacy != nil {
		conn.SetTimeout(max(legacyTimeout, r.HeartbeatTimeout))
		writer.Go(func() { p.out.drain(schedule.Never) })
		err = r.receiveLegacy(p, in)
	} else {
		conn.SetTimeout(r.HeartbeatTimeout)
		writer.Go(func() { p.out.drain(r.HeartbeatTimeout / handshake.BeatsPerTimeout) })
		err = (&receiver{run: r, peer: p, in: in}).receive()
	}
	err = p.out.close(err)
	r.post(func() { r.leave(p, err) })
}

// greet reads a link's first frame. It returns the peer if that was a worker
// which the run accepts.
func (r *run) greet(conn *link.Conn, in *wire.Reader) (*peer, error) {
	t, _, err := in.Next()
	if err != nil {
		return nil, err
	}
	if t == wire.TypeProbe {
		return nil, link.AnswerProbes(in, wire.NewWriter(conn), int(r.gossip.Address().Port()))
	}
	var register wire.Register
	p := &peer{conn: conn, out: newOutbox(conn)}
	if err = in.Decode(&register, handshake.MaxHello); err == nil && register.Version == wire.Version2 {
		err = json.Unmarshal(register.Tail, &p.hello)
	}
	if err != nil {
		return nil, &wire.Error{Code: wire.CodeRefused, Message: err.Error()}
	}
	if !r.call(func() { err = r.join(p, register) }) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// stranger counts a link that ended before it became a worker's.
func (r *run) stranger(from net.Addr, err error) {
	if !errors.Is(err, io.EOF) { // a port check, or a worker that gave up
		r.post(func() { r.refused(countRefusedLink, "refused %v: %s", from, printable(err)) })
	}
}
