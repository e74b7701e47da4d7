// Package locate asks the places where a coordinator may be which run they hold, and
// whether they train it.
package locate

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

// Patience is how long an address usually has to answer. It is well below a handshake's
// limit, since a machine that is gone says nothing, and holds up the search for that long.
const Patience = 4 * time.Second

// A Search says where to look, and for whom.
type Search struct {
	Credentials *link.Credentials // They are nil for plain links, which rules out discovery.
	Addresses   []string
	Patience    time.Duration

	// Discover, if it is valid, also searches the networks that a listener there would cover.
	Discover netip.Addr

	// Own is what a coordinator says of itself when it asks. A worker leaves it zero.
	Own handshake.Standing

	// Enough, if not nil, ends the search at the first answer that satisfies it.
	Enough func(handshake.Standing) bool
}

// An Answer is what came from one address.
type Answer struct {
	Address string
	handshake.Standing
	Err error
}

// Run asks all the addresses at once, and returns the answers in the order in which they came.
// The error is discovery's.
func (s Search) Run(ctx context.Context) (answers []Answer, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
		asked  = make(map[string]bool)
	)
	ask := func(address string) {
		if asked[address] {
			return
		}
		asked[address] = true
		asking.Go(func() {
			a := Answer{Address: address}
			a.Standing, a.Err = s.ask(ctx, address)
			mu.Lock()
			defer mu.Unlock()
			answers = append(answers, a)
			if a.Err == nil && s.Enough != nil && s.Enough(a.Standing) {
				cancel()
			}
		})
	}
	for _, address := range s.Addresses {
		ask(address)
	}
	if s.Discover.IsValid() && s.Credentials != nil {
		var found []discovery.Found
		found, err = discovery.Browse(ctx, s.Discover, s.Credentials.Coordinator.Fingerprint())
		for _, f := range found {
			ask(f.Address.String())
		}
	}
	asking.Wait()
	return answers, err
}

func (s Search) ask(ctx context.Context, address string) (handshake.Standing, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	conn, err := link.Dial(ctx, address, s.Credentials)
	if err != nil {
		return handshake.Standing{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return Exchange(conn, wire.NewReader(conn), s.Own)
}

// Exchange opens a link with own standing, and returns the coordinator's. One that is too old
// to have any counts as training an unnamed run.
func Exchange(conn *link.Conn, in *wire.Reader, own handshake.Standing) (handshake.Standing, error) {
	_ = wire.NewWriter(conn).Send(own.Frame()) // A broken link fails the read too, and with a better cause.
	switch t, _, err := in.Next(); {
	case err != nil:
		return handshake.Standing{}, err
	case t == wire.TypeError:
		return handshake.Standing{Leading: true}, nil
	}
	return handshake.DecodeStanding(in)
}
