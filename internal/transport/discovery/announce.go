package discovery

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/pion/mdns/v2"
)

const (
	// checkAddressesEvery is how soon a new address of this machine is announced.
	checkAddressesEvery = 2 * time.Second

	// recordSeconds is how long others may remember an answer.
	recordSeconds = 10
)

// Announce answers for the coordinator that listens at an address and has the key with that
// fingerprint, until ctx ends. It follows the machine's addresses as they change. Each time
// that it cannot announce on a new set of them, it calls failed.
func Announce(ctx context.Context, at netip.AddrPort, fingerprint string, failed func(error)) {
	for ctx.Err() == nil {
		covered := networks(at.Addr())
		conn, err := respond(ctx, covered, at, fingerprint)
		if err != nil {
			failed(err)
		}
		for ticks := time.Tick(checkAddressesEvery); ctx.Err() == nil && reflect.DeepEqual(covered, networks(at.Addr())); {
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
		if conn != nil {
			_ = conn.Close()
		}
	}
}

func respond(ctx context.Context, on []network, at netip.AddrPort, fingerprint string) (*mdns.Conn, error) {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	// Machines written from one image share a host name, so the announcement has a name of its own.
	id := strings.ToLower(rand.Text()[:8])
	names := []string{"swarm-" + id + localSuffix}

	// Where no other responder speaks for this machine, this one does.
	if !at.Addr().IsLoopback() {
		if _, err := resolve(ctx, on, host+localSuffix, askEvery); err != nil {
			names = append(names, host+localSuffix)
		}
	}
	options := []mdns.ServerOption{
		mdns.WithLocalNames(names...), mdns.WithResponseTTL(recordSeconds),
		mdns.WithService(mdns.ServiceInstance{
			Instance: fmt.Sprintf("%.40s %s", host, id), Service: service, Domain: "local", Port: at.Port(),
			Text: []mdns.TXTEntry{mdns.NewTXTString(keyField, fingerprint)},
		}),
	}
	if !at.Addr().IsUnspecified() {
		options = append(options, mdns.WithLocalAddress(at.Addr().AsSlice()))
	}
	return open(on, options...)
}
