package server

import (
	"net"

	"github.com/swarm/swarm/internal/follow"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

// Follow serves a coordinator that does not train, until stop is called. Whoever dials is
// told its standing, which names the coordinator that does.
func (s *Server) Follow(follower *follow.Follower, keys Keys) (stop func()) {
	r := s.newRole(keys)
	r.serve(&link.Server{
		Traffic: new(link.Traffic), Refused: func(net.Addr, error) {},
		Handle: func(conn *link.Conn, _ func()) {
			in := wire.NewReader(conn)
			if _, _, err := in.Next(); err == nil && wire.NewWriter(conn).Send(follower.Standing().Frame()) == nil {
				_, _, _ = in.Next() // Closing on unread bytes could lose the answer.
			}
		},
	}, follower, nil)
	return r.stop
}
