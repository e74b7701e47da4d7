// Package gossip is the fleet's directory, kept with hashicorp/memberlist.
//
// It is only a hint: every member must reach every other for it to work, which
// NAT prevents. The TCP link and the round's deadline decide who trains.
package gossip

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"
)

const (
	rejoinEvery = 5 * time.Second // memberlist never heals a long partition itself
	syncEvery   = time.Minute     // each member swaps its whole list with another; less often past 32 members
	maxSeeds    = 64
	leaveWait   = 300 * time.Millisecond
)

// Config describes this process's member.
type Config struct {
	// ID must be new for each process: memberlist ignores a name that comes
	// back at another address.
	ID   string
	Self Info

	Bind      netip.AddrPort // port 0 picks a free one
	Advertise netip.Addr     // if Bind's address is unspecified
	Key       []byte         // nil leaves gossip unencrypted

	// Died, if not nil, hears of each member that left or stopped answering. It
	// must not block.
	Died func(id string)
	Log  zerolog.Logger
}

// A Node is this process's place in the gossip. A nil Node has no members.
type Node struct {
	list    *memberlist.Memberlist
	book    *book
	address netip.AddrPort

	mu    sync.Mutex
	seeds []string
	poke  chan struct{}

	stop context.CancelFunc
	done chan struct{}
}

// Start begins gossiping, alone until [Node.Seek].
func Start(c Config) (*Node, error) { return start(c, nil) }

// start uses TCP and UDP if transport is nil.
func start(c Config, transport memberlist.Transport) (*Node, error) {
	n := &Node{book: newBook(c.Self, c.Died), poke: make(chan struct{}, 1), done: make(chan struct{})}
	config := memberlist.DefaultLANConfig()
	config.Name, config.SecretKey = c.ID, c.Key
	config.BindAddr, config.BindPort = c.Bind.Addr().String(), int(c.Bind.Port())
	config.AdvertiseAddr, config.AdvertisePort = config.BindAddr, config.BindPort
	if c.Bind.Addr().IsUnspecified() {
		config.AdvertiseAddr = c.Advertise.String()
	}
	config.Transport, config.TCPTimeout = transport, 3*time.Second
	// At memberlist's own pace, a large fleet that is busy suspects sound members,
	// and spreading that makes it busier. A hint can afford to be slow.
	// An onlooker keeps that pace, or it would be gone before its goodbye.
	if c.Self.Role != "" {
		config.GossipInterval, config.PushPullInterval = time.Second, syncEvery
	}
	config.EnableCompression = false // it allocates tens of kilobytes for each packet
	config.Delegate, config.Events = n.book, n.book
	config.Logger = log.New(debugWriter{c.Log}, "", 0)

	var err error
	n.list, err = memberlist.Create(config)
	if err != nil {
		return nil, fmt.Errorf("gossip on %v: %w", c.Bind, err)
	}
	n.address = n.book.member(c.ID).Address
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	go n.maintain(ctx)
	return n, nil
}

// debugWriter takes memberlist's log. Even its errors are about a hint, and
// ordinary behind NAT, so none is worth a person's attention.
type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Bytes("gossip", line).Send()
	return len(line), nil
}

// Address returns where others can join this member.
func (n *Node) Address() netip.AddrPort {
	if n == nil {
		return netip.AddrPort{}
	}
	return n.address
}

func (n *Node) join(seed string) error {
	_, err := n.list.Join([]string{seed})
	return err
}

// Seek joins through any of seeds in the background, and again whenever this
// member is alone or has lost the coordinator.
func (n *Node) Seek(seeds ...string) {
	if n == nil {
		return
	}
	n.mu.Lock()
	n.seeds = slices.Clone(seeds[:min(len(seeds), maxSeeds)])
	n.mu.Unlock()
	select {
	case n.poke <- struct{}{}:
	default:
	}
}

func (n *Node) maintain(ctx context.Context) {
	defer close(n.done)
	ticker := time.NewTicker(rejoinEvery)
	defer ticker.Stop()
	var rejoinAt time.Time // behind NAT, a join succeeds and is then lost, again and again
	for {
		poked := false
		select {
		case <-ctx.Done():
			return
		case <-n.poke:
			poked = true
		case <-ticker.C:
		}
		if n.book.changed() {
			_ = n.list.UpdateNode(leaveWait) // a time-out only means that it is still spreading
		}
		lost := n.list.NumMembers() <= 1 || len(n.Coordinators()) == 0
		if (poked || lost && time.Now().After(rejoinAt)) && n.joinSeed(ctx) {
			rejoinAt = time.Now().Add(n.book.ration())
		}
	}
}

func (n *Node) joinSeed(ctx context.Context) bool {
	n.mu.Lock()
	seeds := n.seeds
	n.mu.Unlock()
	return slices.ContainsFunc(seeds, func(seed string) bool { return ctx.Err() == nil && n.join(seed) == nil })
}

// Members returns the live coordinators and workers, coordinators first.
func (n *Node) Members() []Member {
	if n == nil {
		return nil
	}
	return n.book.members(Coordinator, Worker)
}

// Coordinators returns the addresses at which live coordinators take workers.
func (n *Node) Coordinators() (addresses []string) {
	if n == nil {
		return nil
	}
	for _, m := range n.book.members(Coordinator) {
		addresses = append(addresses, netip.AddrPortFrom(m.Address.Addr(), m.Port).String())
	}
	return addresses
}

// SetLoad changes what this member publishes of its work.
func (n *Node) SetLoad(load Load) {
	if n != nil {
		n.book.setLoad(load)
	}
}

// Close says goodbye and stops.
func (n *Node) Close() {
	if n == nil {
		return
	}
	n.stop()
	<-n.done
	_ = n.list.Leave(leaveWait)
	_ = n.list.Shutdown()
}
