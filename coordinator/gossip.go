package coordinator

import (
	"crypto/rand"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
)

const maxRememberedPeers = 16

// startGossip joins any fleet that an earlier coordinator of this folder left
// behind, so that its workers learn the new address.
func (r *run) startGossip(listener net.Listener, advertise netip.Addr, token link.Token) {
	if r.Gossip == gossip.Off {
		return
	}
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	host, _ := os.Hostname()
	config := gossip.Config{
		ID: rand.Text(), Self: gossip.Info{Name: host, Role: gossip.Coordinator, Port: bound.Port()},
		Advertise: advertise, Died: r.gossipedDeath, Log: r.Log,
	}
	config.Bind, _ = gossip.Bind(r.Gossip, bound.Addr()) // the setting has been checked
	if !r.Insecure {                                     // workers without the token have no key
		config.Key = token.GossipKey()
	}
	var err error
	if r.gossip, err = gossip.Start(config); err != nil {
		r.warnf("going on without gossip: %v", err)
		return
	}
	_ = r.dir.ReadJSON(rundir.Peers, &r.gossipPeers) // a first run has none
	r.gossip.Seek(slices.Concat(r.Join, r.gossipPeers)...)
}

// rememberGossip saves where some workers gossip, if that has changed.
func (r *run) rememberGossip() {
	var addresses []string
	for _, w := range r.roster.rows {
		if w.peer != nil && w.Gossip != "" && len(addresses) < maxRememberedPeers {
			addresses = append(addresses, w.Gossip)
		}
	}
	if len(addresses) > 0 && !slices.Equal(addresses, r.gossipPeers) {
		r.gossipPeers = addresses
		_ = r.dir.WriteJSON(rundir.Peers, addresses) // only a hint
	}
}

// gossipedDeath hastens the re-lease of a worker that others have lost too. Its
// link has the last word: gossip can fail where TCP works.
func (r *run) gossipedDeath(session string) {
	hasten := func() {
		for _, p := range r.peers {
			if p.hello.Session == session {
				p.mourned = r.now()
			}
		}
	}
	select {
	case r.events <- hasten:
	default: // the link's own silence will tell
	}
}
