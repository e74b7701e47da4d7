// Package server is a coordinator's face to the network: its ports, identity, workers'
// links, requests to join, gossip, discovery and HTTP. It knows nothing of rounds.
//
// A server holds its ports from before a run is opened until after that has ended. In
// between it serves one role at a time: lead.go while the coordinator trains, and
// follow.go while another does.
package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/pairing"
	"github.com/swarm/swarm/internal/watch/dashboard"
)

// Config describes a server. Its addresses have been checked.
type Config struct {
	Listen       string
	HTTP         string // "" serves no dashboard.
	Gossip       string
	Discovery    string
	Insecure     bool
	MaxWorkers   int
	PrivateLinks []net.Conn // Each leads to a worker that needs no token.
	Log          zerolog.Logger
}

// Keys say who the coordinator is, and whom it has let in.
type Keys struct {
	Identity  *link.Identity
	Approvals *pairing.Approvals
}

// A Server holds a coordinator's ports.
type Server struct {
	config        Config
	workers, http *net.TCPListener
}

// Listen takes the ports. Whoever dials them waits until a role is served.
func Listen(c Config) (*Server, error) {
	open := func(flag, address string) (*net.TCPListener, error) {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, fmt.Errorf("cannot use %s (%w); stop what has that port, or choose another with --%s", address, err, flag)
		}
		return listener.(*net.TCPListener), nil
	}
	s := &Server{config: c}
	var err error
	s.workers, err = open("listen", c.Listen)
	if err == nil && c.HTTP != "" {
		s.http, err = open("http", c.HTTP)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Addresses returns those at which workers may reach the server, the likeliest first.
func (s *Server) Addresses() (addresses []string) {
	for _, address := range link.Reachable(s.workers) {
		addresses = append(addresses, address.String())
	}
	return addresses
}

// Discover returns the address whose networks discovery covers. It is not valid if discovery is off.
func (s *Server) Discover() netip.Addr {
	if s.config.Discovery == discovery.Off {
		return netip.Addr{}
	}
	return bound(s.workers).Addr()
}

// Links returns the dashboard's links, if it is served.
func (s *Server) Links(token link.Token) (links []string) {
	if s.http == nil {
		return nil
	}
	key := dashboard.ViewKey(token.String())
	if at := bound(s.http); at.Addr().IsUnspecified() { // A container's own address is of no use to its host.
		links = append(links, fmt.Sprintf("http://localhost:%d/?key=%s", at.Port(), key))
	}
	return append(links, fmt.Sprintf("http://%v/?key=%s", link.Reachable(s.http)[0], key))
}

func bound(listener net.Listener) netip.AddrPort {
	at := listener.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

// Close frees the ports. No role may be served by then.
func (s *Server) Close() {
	for _, listener := range []*net.TCPListener{s.workers, s.http} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// A role is the goroutines that serve the ports for one part that the coordinator plays.
type role struct {
	*Server
	keys     Keys
	ctx      context.Context
	cancel   context.CancelFunc
	services sync.WaitGroup
}

func (s *Server) newRole(keys Keys) *role {
	r := &role{Server: s, keys: keys}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// serve opens the ports. doorkeeper is nil for a role that takes no requests to join.
func (r *role) serve(links *link.Server, source dashboard.Source, doorkeeper dashboard.Doorkeeper) {
	links.Identity, links.Approved, links.Insecure = r.keys.Identity, r.keys.Approvals.Has, r.config.Insecure
	r.start("the workers' port", func() error { return links.Serve(r.ctx, lend(r.workers)) })
	if r.http != nil {
		token := r.keys.Identity.Token().String()
		handler := dashboard.Handler(source, dashboard.Options{
			Token: token, ViewKey: dashboard.ViewKey(token), Loopback: bound(r.http).Addr().IsLoopback(), Doorkeeper: doorkeeper,
		})
		r.start("the dashboard", func() error { return dashboard.Serve(r.ctx, lend(r.http), handler) })
	}
}

func (r *role) start(name string, serve func() error) {
	r.services.Go(func() {
		if err := serve(); err != nil {
			r.config.Log.Error().Err(err).Msgf("%s has stopped", name)
		}
	})
}

// stop ends every link, and waits for the role's goroutines.
func (r *role) stop() {
	r.cancel()
	r.services.Wait()
}

// A loan is a listener whose Close only stops it accepting, so that its port stays taken.
type loan struct {
	*net.TCPListener
	closed atomic.Bool
}

func lend(listener *net.TCPListener) *loan {
	_ = listener.SetDeadline(time.Time{}) // It fails only when Accept will.
	return &loan{TCPListener: listener}
}

func (l *loan) Accept() (net.Conn, error) {
	conn, err := l.TCPListener.Accept()
	if err != nil && l.closed.Load() {
		err = net.ErrClosed
	}
	return conn, err
}

func (l *loan) Close() error {
	if l.closed.Swap(true) { // By now the listener may have been lent again.
		return nil
	}
	return l.SetDeadline(time.Now())
}
