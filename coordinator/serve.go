package coordinator

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/dashboard"
)

type listeners struct{ workers, http net.Listener }

func listen(ctx context.Context, s settings) (l listeners, err error) {
	open := func(flag, address string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return nil, fmt.Errorf("cannot use %s (%w); stop what has that port, or choose another with --%s", address, err, flag)
		}
		return listener, nil
	}
	if l.workers, err = open("listen", s.Listen); err == nil && s.HTTP != "" {
		l.http, err = open("http", s.HTTP)
	}
	return l, err
}

func (l listeners) close() {
	for _, listener := range []net.Listener{l.workers, l.http} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// serve opens the run to workers and watchers. stop closes it again, and returns
// when every goroutine has ended.
func (r *run) serve(ctx context.Context, l listeners) (stop func(), err error) {
	path := r.Identity
	if path == "" {
		path = r.dir.Path(rundir.Identity)
	}
	identity, err := link.LoadIdentity(path)
	if err != nil {
		return nil, err
	}
	token := identity.Token()
	if err := atomicfile.WriteBytes(r.dir.Path(rundir.JoinToken), 0o600, []byte(token.String()+"\n")); err != nil {
		return nil, err
	}

	if r.WriteToken != "" {
		if err := atomicfile.WriteBytes(r.WriteToken, 0o600, []byte(token.String()+"\n")); err != nil {
			return nil, fmt.Errorf("cannot write --write-token: %w", err)
		}
	}

	invitation := Invitation{Token: token.String(), Out: r.dir.Root}
	addresses := link.Reachable(l.workers)
	for _, address := range addresses {
		invitation.Addresses = append(invitation.Addresses, address.String())
	}
	r.startGossip(l.workers, addresses[0].Addr(), token)
	r.publish()

	// The services outlast ctx, which only begins the run's end.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var services sync.WaitGroup
	start := func(name string, serve func() error) {
		services.Go(func() {
			if err := serve(); err != nil {
				r.Log.Error().Err(err).Msgf("%s has stopped", name)
			}
		})
	}
	server := &link.Server{Identity: identity, Insecure: r.Insecure, Traffic: &r.traffic, Handle: r.handle, Refused: r.stranger}
	start("the workers' port", func() error { return server.Serve(ctx, l.workers) })
	if l.http != nil {
		key := dashboard.ViewKey(invitation.Token)
		bound := l.http.Addr().(*net.TCPAddr).AddrPort()
		handler := dashboard.Handler(r, dashboard.Options{Token: invitation.Token, ViewKey: key, Loopback: bound.Addr().IsLoopback()})
		start("the dashboard", func() error { return dashboard.Serve(ctx, l.http, handler) })
		invitation.Links = dashboardLinks(l.http, bound, key)
	}
	if r.Listening != nil {
		r.Listening(invitation)
	}
	return func() {
		close(r.done)
		cancel()
		services.Wait()
		r.gossip.Close()
	}, nil
}

func dashboardLinks(listener net.Listener, bound netip.AddrPort, key string) (links []string) {
	if bound.Addr().IsUnspecified() { // a container's own address is of no use to its host
		links = append(links, fmt.Sprintf("http://localhost:%d/?key=%s", bound.Port(), key))
	}
	return append(links, fmt.Sprintf("http://%v/?key=%s", link.Reachable(listener)[0], key))
}
