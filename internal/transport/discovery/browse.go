package discovery

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pion/mdns/v2"
)

const (
	// A search lasts browseTime and asks every askEvery, since WiFi loses multicast packets.
	browseTime = 1200 * time.Millisecond
	askEvery   = 500 * time.Millisecond

	// One search returns at most maxFound addresses, and maxPerKey of one coordinator's.
	maxFound  = 64
	maxPerKey = 8
)

// A Found is an address at which somebody says that a coordinator listens.
type Found struct {
	Address     netip.AddrPort
	Fingerprint string // of the key that it is said to have; any text that a stranger chose
}

// Browse asks the networks that a listener at ip covers for their coordinators, for about a
// second. If fingerprint is not empty, it returns only those that claim it.
func Browse(ctx context.Context, ip netip.Addr, fingerprint string) ([]Found, error) {
	conn, err := open(networks(ip))
	if err != nil {
		return nil, fmt.Errorf("cannot search the network: %w", err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, browseTime)
	defer cancel()

	answers := answers{wanted: fingerprint}
	conn.OnServiceDiscovered(answers.add)
	if err := conn.Browse(ctx, service); err != nil {
		return nil, fmt.Errorf("cannot search the network: %w", err)
	}
	<-ctx.Done()
	return answers.list(), nil
}

// answers gathers the results of one search.
type answers struct {
	wanted string

	mu    sync.Mutex
	found []Found
}

func (a *answers) add(event mdns.ServiceEvent) {
	i := slices.IndexFunc(event.Instance.Text, func(e mdns.TXTEntry) bool { return e.Key == keyField })
	if i < 0 || !event.Addr.Unmap().Is4() || event.Instance.Port == 0 {
		return
	}
	f := Found{netip.AddrPortFrom(event.Addr.Unmap(), event.Instance.Port), string(event.Instance.Text[i].Value)}
	if a.wanted != "" && f.Fingerprint != a.wanted {
		return
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	sameKey := 0
	for _, earlier := range a.found {
		if earlier.Fingerprint == f.Fingerprint {
			sameKey++
		}
	}
	if len(a.found) < maxFound && sameKey < maxPerKey && !slices.Contains(a.found, f) {
		a.found = append(a.found, f)
	}
}

// list leaves out the loopback address of a coordinator that has another. A worker tells
// other machines the address from which it dialled, and they could not reach that one.
func (a *answers) list() []Found {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.found), func(f Found) bool {
		return f.Address.Addr().IsLoopback() && slices.ContainsFunc(a.found, func(other Found) bool {
			return other.Fingerprint == f.Fingerprint && other.Address.Port() == f.Address.Port() && !other.Address.Addr().IsLoopback()
		})
	})
}
