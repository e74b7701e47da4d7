// Package server is a coordinator's face to the network: its ports, identity,
// workers' links, gossip and HTTP. It knows nothing of rounds. It holds its ports
// from before a run is opened until after that has ended.
package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/peer"
	v1 "github.com/swarm/swarm/internal/peer/v1"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/dashboard"
)

// Config describes a server. Its addresses have been checked.
type Config struct {
	Listen       string
	HTTP         string // "" serves no dashboard.
	Gossip       string
	Insecure     bool
	MaxWorkers   int
	PrivateLinks []net.Conn // Each leads to a worker that needs no token.
	Log          zerolog.Logger
}

// A Run is what a server serves.
type Run interface {
	dashboard.Source
	Host() *peer.Host
	Traffic() *link.Traffic
}

// A Server holds a coordinator's ports.
type Server struct {
	config        Config
	workers, http net.Listener

	// These are set by Serve.
	host     *peer.Host
	gossip   *gossip.Node
	cancel   context.CancelFunc
	services sync.WaitGroup

	roster   roster
	version1 v1.Group
}

// Listen takes the ports. Workers that dial them wait until Serve is called.
func Listen(c Config) (*Server, error) {
	open := func(flag, address string) (net.Listener, error) {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, fmt.Errorf("cannot use %s (%w); stop what has that port, or choose another with --%s", address, err, flag)
		}
		return listener, nil
	}
	s := &Server{config: c, cancel: func() {}, roster: roster{limit: c.MaxWorkers}}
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

// Serve opens run to workers and watchers, until Close. seeds are gossip addresses
// of a fleet that may be looking for this coordinator.
func (s *Server) Serve(run Run, identity *link.Identity, seeds []string) {
	ctx, cancel := context.WithCancel(context.Background())
	s.host, s.cancel = run.Host(), cancel
	s.startGossip(ctx, run, identity.Token(), seeds)

	links := &link.Server{Identity: identity, Insecure: s.config.Insecure, Traffic: run.Traffic(), Handle: s.handle, Refused: s.refused}
	s.start("the workers' port", func() error { return links.Serve(ctx, s.workers) })
	for _, conn := range s.config.PrivateLinks {
		s.services.Go(func() { links.ServePrivate(ctx, conn) })
	}
	if s.http != nil {
		token := identity.Token().String()
		handler := dashboard.Handler(run, dashboard.Options{Token: token, ViewKey: dashboard.ViewKey(token), Loopback: bound(s.http).Addr().IsLoopback()})
		s.start("the dashboard", func() error { return dashboard.Serve(ctx, s.http, handler) })
	}
}

func (s *Server) start(name string, serve func() error) {
	s.services.Go(func() {
		if err := serve(); err != nil {
			s.config.Log.Error().Err(err).Msgf("%s has stopped", name)
		}
	})
}

// Addresses returns those at which workers may reach the server, the likeliest first.
func (s *Server) Addresses() (addresses []string) {
	for _, address := range link.Reachable(s.workers) {
		addresses = append(addresses, address.String())
	}
	return addresses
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

func bound(listener net.Listener) netip.AddrPort { return listener.Addr().(*net.TCPAddr).AddrPort() }

// Close ends every link, frees the ports, and waits for the server's goroutines. It may
// be called again.
func (s *Server) Close() {
	s.cancel()
	s.services.Wait()
	s.gossip.Close()
	s.gossip = nil
	for _, listener := range []net.Listener{s.workers, s.http} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}
