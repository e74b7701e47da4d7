package discovery

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"
)

const (
	localSuffix = ".local"

	// The system has systemTime to resolve a .local name, as from its hosts file. A router
	// that does not know the name may take far longer to say so.
	systemTime  = 500 * time.Millisecond
	resolveTime = 2 * time.Second
)

// Dial is [net.Dialer.DialContext], and also resolves NAME.local by multicast DNS. A static
// build has no C library to do that.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address) // The dialer reports a bad address.
	if name := strings.TrimSuffix(host, "."); isLocal(name) && !systemKnows(ctx, host) {
		ip, err := resolve(ctx, networks(netip.IPv4Unspecified()), name, resolveTime)
		if err != nil {
			return nil, err
		}
		address = net.JoinHostPort(ip.String(), port)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// isLocal reports whether a name is one that multicast DNS serves. Longer ones, such as
// Kubernetes's NAME.svc.cluster.local, belong to ordinary DNS.
func isLocal(name string) bool {
	label, ok := strings.CutSuffix(strings.ToLower(name), localSuffix)
	return ok && label != "" && !strings.Contains(label, ".")
}

func systemKnows(ctx context.Context, host string) bool {
	ctx, cancel := context.WithTimeout(ctx, systemTime)
	defer cancel()
	_, err := net.DefaultResolver.LookupHost(ctx, host)
	return err == nil
}

func resolve(ctx context.Context, on []network, name string, patience time.Duration) (netip.Addr, error) {
	conn, err := open(on)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("cannot look for %s: %w", name, err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, ip, err := conn.QueryAddr(ctx, name)
	if err != nil {
		return ip, fmt.Errorf("no machine answers to the name %s; it is off, or this network blocks multicast and its IP address is needed", name)
	}
	return ip.Unmap(), nil
}
