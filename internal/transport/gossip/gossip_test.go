package gossip

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"
)

var members = flag.Int("members", 12, "the size of the fleet whose traffic is counted")

// A lan is a network in memory that counts what it carries.
type lan struct {
	ports          []*port // by number, from 0
	bytes, packets atomic.Int64
}

// A port is one member's transport.
type port struct {
	*lan
	address  netip.AddrPort
	packetCh chan *memberlist.Packet
	streamCh chan net.Conn
	closed   chan struct{}
}

func newLAN(members int) *lan {
	l := new(lan)
	for i := range members {
		address := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(1000+i))
		l.ports = append(l.ports, &port{l, address, make(chan *memberlist.Packet, 64), make(chan net.Conn), make(chan struct{})})
	}
	return l
}

func (l *lan) find(address string) *port {
	return l.ports[netip.MustParseAddrPort(address).Port()-1000]
}

func (p *port) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return p.address.Addr().AsSlice(), int(p.address.Port()), nil
}

func (p *port) PacketCh() <-chan *memberlist.Packet { return p.packetCh }
func (p *port) StreamCh() <-chan net.Conn           { return p.streamCh }
func (p *port) Shutdown() error                     { close(p.closed); return nil }

func (p *port) WriteTo(data []byte, address string) (time.Time, error) {
	const headers = 28 // IP and UDP
	p.bytes.Add(int64(headers + len(data)))
	p.packets.Add(1)
	select {
	case p.find(address).packetCh <- &memberlist.Packet{Buf: data, From: net.UDPAddrFromAddrPort(p.address), Timestamp: time.Now()}:
	default:
	}
	return time.Now(), nil
}

func (p *port) DialTimeout(address string, _ time.Duration) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.find(address).streamCh <- countedConn{far, p.lan}:
		return countedConn{near, p.lan}, nil
	case <-p.find(address).closed:
		return nil, errors.New("refused")
	}
}

type countedConn struct {
	net.Conn
	*lan
}

func (c countedConn) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// A whole fleet may share one WiFi network with its training. Time is simulated.
func TestFleetFindsItselfAndStaysQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, heap := *members, liveHeap()
		network, nodes := newLAN(n), make([]*Node, n)
		for i, p := range network.ports {
			self := Info{Name: fmt.Sprint("machine-", i), Role: Worker, Profile: "rpi4-4g"}
			if i == 0 {
				self.Role = Coordinator
			}
			node, err := start(Config{ID: fmt.Sprintf("%026d", i), Self: self, Bind: p.address, Key: make([]byte, 32)}, p)
			if err != nil {
				t.Fatal(err)
			}
			if nodes[i] = node; i > 0 {
				node.Seek(nodes[0].Address().String())
			}
			time.Sleep(50 * time.Millisecond)
		}
		train := func(d time.Duration) {
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
				for _, node := range nodes {
					node.SetLoad(Load{Step: time.Now().Unix()})
				}
			}
		}
		train(time.Minute + time.Duration(n)*time.Second) // until the joins have spread
		const span = 5 * time.Minute
		network.bytes.Store(0)
		network.packets.Store(0)
		train(span)

		rate := float64(network.bytes.Load()) / span.Seconds()
		t.Logf("%d members send %.0f kB and %.0f packets a second in all, and hold %d kB each",
			n, rate/1e3, float64(network.packets.Load())/span.Seconds(), (liveHeap()-heap)/int64(n)/1e3)
		if limit := 15e3 + 1e3*float64(n); rate > limit {
			t.Errorf("that is over %.0f kB", limit/1e3)
		}
		got, fresh := nodes[0].Members(), 0
		if len(got) != n || len(nodes[n-1].Coordinators()) != 1 {
			t.Errorf("the coordinator lists %d of %d members, and the last worker knows coordinators %v", len(got), n, nodes[n-1].Coordinators())
		}
		ration := nodes[0].book.ration()
		for _, m := range got {
			if time.Since(time.Unix(m.Step, 0)) < ration+3*rejoinEvery {
				fresh++
			}
		}
		if ration < span && fresh < n/2 { // a broadcast may miss a member
			t.Errorf("only %d of %d loads are fresh", fresh, n)
		}
		var all sync.WaitGroup
		for _, node := range nodes {
			all.Go(node.Close)
		}
		all.Wait()
		time.Sleep(time.Minute) // memberlist's probes run out
	})
}
