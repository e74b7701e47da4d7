package link

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Reachable returns the addresses at which other machines may find a listener,
// the likeliest first, and always at least one. They come from the interfaces:
// a machine's own name often resolves to loopback.
func Reachable(listener net.Listener) []netip.AddrPort {
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	ips := []netip.Addr{bound.Addr().Unmap()}
	if bound.Addr().IsUnspecified() {
		ips = rank(interfaceAddresses())
	}
	addresses := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addresses[i] = netip.AddrPortFrom(ip, bound.Port())
	}
	return addresses
}

type interfaceAddress struct {
	name string
	ip   netip.Addr
}

func interfaceAddresses() (all []interfaceAddress) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && i.Flags&net.FlagUp != 0 {
				all = append(all, interfaceAddress{i.Name, prefix.Addr()})
			}
		}
	}
	return all
}

// rank puts IPv4 before IPv6, and a machine's own links before the bridges that
// it keeps for containers and virtual machines.
func rank(all []interfaceAddress) (ips []netip.Addr) {
	cost := func(a interfaceAddress) (cost int) {
		for _, bridge := range []string{"docker", "br-", "virbr", "cni", "podman", "vEthernet"} {
			if strings.HasPrefix(a.name, bridge) {
				cost = 2
			}
		}
		if a.ip.Is6() {
			cost++
		}
		return cost
	}
	slices.SortStableFunc(all, func(a, b interfaceAddress) int { return cmp.Compare(cost(a), cost(b)) })
	for _, a := range all {
		if a.ip.IsGlobalUnicast() {
			ips = append(ips, a.ip)
		}
	}
	if len(ips) == 0 {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return ips
}
