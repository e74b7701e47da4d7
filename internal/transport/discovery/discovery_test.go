package discovery

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/pion/mdns/v2"
)

func answer(ip string, port uint16, key string) mdns.ServiceEvent {
	return mdns.ServiceEvent{Addr: netip.MustParseAddr(ip), Instance: mdns.ServiceInstance{Port: port, Text: []mdns.TXTEntry{mdns.NewTXTString(keyField, key)}}}
}

func TestOnlyUsefulAnswersAreKept(t *testing.T) {
	a := answers{wanted: "ours"}
	for _, event := range []mdns.ServiceEvent{
		answer("127.0.0.1", 7100, "ours"), answer("10.0.0.1", 7100, "ours"), answer("10.0.0.1", 7100, "ours"), answer("127.0.0.1", 7200, "ours"),
		answer("10.0.0.2", 7100, "theirs"), answer("10.0.0.3", 0, "ours"), answer("fe80::1", 7100, "ours"), {},
	} {
		a.add(event)
	}
	if got := fmt.Sprint(a.list()); got != "[{10.0.0.1:7100 ours} {127.0.0.1:7200 ours}]" {
		t.Error(got)
	}
}

func TestAFloodOfAnswersIsCut(t *testing.T) {
	var oneKey, manyKeys answers
	for port := range uint16(1000) {
		oneKey.add(answer("10.0.0.1", port, "key"))
		manyKeys.add(answer("10.0.0.1", port, fmt.Sprint(port)))
	}
	if len(oneKey.list()) != maxPerKey || len(manyKeys.list()) != maxFound {
		t.Errorf("%d of one key's are kept, and %d in all", len(oneKey.list()), len(manyKeys.list()))
	}
}

func TestListenerOnLoopbackCoversNoOtherNetwork(t *testing.T) {
	covered := networks(netip.MustParseAddr("127.0.0.1"))
	if len(covered) != 1 || !covered[0].ips[0].IsLoopback() {
		t.Errorf("it covers %+v", covered)
	}
}

func TestWhichNamesAreLocal(t *testing.T) {
	for name, want := range map[string]bool{"pi1.local": true, "PI1.LOCAL": true, "pi1": false, ".local": false, "swarm.default.svc.cluster.local": false, "pi1.localhost": false} {
		if isLocal(name) != want {
			t.Errorf("isLocal(%q) is not %t", name, want)
		}
	}
}
