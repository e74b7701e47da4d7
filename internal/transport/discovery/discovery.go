// Package discovery finds coordinators on the local network by DNS-SD, and resolves
// .local names, with no help from the system. It uses IPv4 multicast DNS.
//
// Anyone on the network can announce anything, so what is found is only a hint of
// where to dial. The link's keys decide who is there.
package discovery

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/pion/logging"
	"github.com/pion/mdns/v2"
	"golang.org/x/net/ipv4"
)

// The values of --discovery. An empty one means On.
const (
	On  = "on"
	Off = "off"
)

const (
	service = "_swarm._tcp"

	// keyField, in an announcement's text, is the fingerprint of the coordinator's public key.
	keyField = "key"
)

var errNoInterface = errors.New("no network interface is up that can carry multicast")

// Check returns an error unless setting is a value of --discovery.
func Check(setting string) error {
	if setting != "" && setting != On && setting != Off {
		return fmt.Errorf("--discovery is %q; it must be on or off", setting)
	}
	return nil
}

// A network is an interface that can carry multicast, with its IPv4 addresses.
type network struct {
	net.Interface
	ips []netip.Addr
}

// networks returns those that a listener at ip covers, which is all of them if ip is unspecified.
func networks(ip netip.Addr) (covered []network) {
	interfaces, _ := net.Interfaces() // An error leaves none, which callers report.
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 || i.Flags&(net.FlagMulticast|net.FlagLoopback) == 0 {
			continue
		}
		n := network{Interface: i}
		addresses, _ := i.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && prefix.Addr().Is4() && (ip.IsUnspecified() || ip == prefix.Addr() || ip.IsLoopback() && prefix.Contains(ip)) {
				n.ips = append(n.ips, prefix.Addr())
			}
		}
		if len(n.ips) > 0 {
			covered = append(covered, n)
		}
	}
	return covered
}

// open starts multicast DNS on some networks. It goes on using the addresses that they have now.
func open(on []network, options ...mdns.ServerOption) (*mdns.Conn, error) {
	if len(on) == 0 {
		return nil, errNoInterface
	}
	interfaces := make([]net.Interface, len(on))
	for i, n := range on {
		interfaces[i] = n.Interface
	}
	// Listening on the group's address shares the port with the system's own responder.
	socket, err := net.ListenPacket("udp4", mdns.DefaultAddressIPv4)
	if err != nil {
		return nil, err
	}
	silent := &logging.DefaultLoggerFactory{Writer: io.Discard, DefaultLogLevel: logging.LogLevelDisabled}
	options = append(options, mdns.WithInterfaces(interfaces...), mdns.WithIncludeLoopback(true), mdns.WithCacheRefresh(false),
		mdns.WithQueryInterval(askEvery), mdns.WithLoggerFactory(silent))
	conn, err := mdns.NewServer(ipv4.NewPacketConn(socket), nil, options...)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return conn, nil
}
