package gossip

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
)

// Off is the setting that turns gossip off.
const Off = "off"

// Bind reads a user's setting, which is "", ":PORT" or "IP:PORT", and fills in
// what it leaves out: ip, and any free port.
func Bind(setting string, ip netip.Addr) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(cmp.Or(setting, ":0"))
	if err == nil {
		var bind netip.AddrPort
		bind, err = netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, ip.Unmap().WithZone("").String()), port))
		if err == nil {
			return bind, nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("--gossip %q is not an address; write :PORT, IP:PORT or %s", setting, Off)
}
