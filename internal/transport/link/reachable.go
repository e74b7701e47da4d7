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
	name  string
	flags net.Flags
	ip    netip.Prefix
}

func interfaceAddresses() (all []interfaceAddress) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && i.Flags&net.FlagUp != 0 {
				all = append(all, interfaceAddress{i.Name, i.Flags, prefix})
			}
		}
	}
	return all
}

// These begin the names, in lower case, of the interfaces that VPNs make, and of the
// bridges that a machine keeps for its containers and virtual machines.
var (
	vpnNames    = []string{"tun", "tap", "utun", "wg", "wireguard", "tailscale", "zt", "zerotier", "nebula", "ppp", "ipsec", "vpn", "openvpn", "nordlynx", "proton"}
	bridgeNames = []string{"docker", "br-", "virbr", "lxcbr", "lxdbr", "incusbr", "cni", "flannel", "cali", "podman", "vmnet", "vmware", "vboxnet", "virtualbox", "vethernet", "bridge1"}
)

// overlayRange is the shared address space from which Tailscale and its kind give addresses.
var overlayRange = netip.MustParsePrefix("100.64.0.0/10")

// cost is lower for an address that the machines next door are likelier to reach.
func (a interfaceAddress) cost() (cost int) {
	named := func(prefixes []string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(a.name), prefix) })
	}
	switch ip := a.ip.Addr(); {
	case named(bridgeNames) || a.flags&net.FlagRunning == 0:
		cost = 4
	case named(vpnNames) || a.flags&net.FlagPointToPoint != 0 || overlayRange.Contains(ip) || ip.Is4() && a.ip.IsSingleIP():
		cost = 2
	}
	if a.ip.Addr().Is6() {
		cost++
	}
	return cost
}

// rank puts a machine's own links before its VPNs, those before its bridges, and in each
// IPv4 before IPv6.
func rank(all []interfaceAddress) (ips []netip.Addr) {
	slices.SortStableFunc(all, func(a, b interfaceAddress) int { return cmp.Compare(a.cost(), b.cost()) })
	for _, a := range all {
		if a.ip.Addr().IsGlobalUnicast() {
			ips = append(ips, a.ip.Addr())
		}
	}
	if len(ips) == 0 {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return ips
}
