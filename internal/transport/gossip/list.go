package gossip

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/swarm/swarm/internal/transport/link"
)

// List joins the gossip for a moment and returns its members. address is any
// member's gossip, or the port on which a coordinator takes workers. An empty
// token is for a run that is insecure.
func List(ctx context.Context, address, token string) ([]Member, error) {
	address, err := link.Address(address)
	if err != nil {
		return nil, err
	}
	key, err := link.OptionalToken(token)
	if err != nil {
		return nil, err
	}
	route, err := new(net.Dialer).DialContext(ctx, "udp", address) // sends nothing
	if err != nil {
		return nil, fmt.Errorf("no way to %s: %w", address, err)
	}
	local := route.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	_ = route.Close()

	switch port, err := link.GossipPort(ctx, address, token); {
	case errors.Is(err, link.ErrWrongToken):
		return nil, err
	case err == nil && port == 0:
		return nil, fmt.Errorf("the coordinator at %s has gossip off; swarm status lists its workers", address)
	case err == nil:
		host, _, _ := net.SplitHostPort(address)
		address = net.JoinHostPort(host, strconv.Itoa(port))
	}

	// An insecure run gossips in the clear, though it has a token too.
	keys := [][]byte{nil}
	if key != nil {
		keys = [][]byte{key.GossipKey(), nil}
	}
	for _, key := range keys {
		node, err := Start(Config{ID: rand.Text(), Bind: netip.AddrPortFrom(local, 0), Key: key})
		if err != nil {
			return nil, err
		}
		err = node.join(address)
		members := node.Members()
		node.Close()
		if err == nil {
			return members, nil
		}
	}
	return nil, fmt.Errorf("no member answered at %s; check the token, and give a coordinator's address or the gossip address that a worker printed", address)
}
