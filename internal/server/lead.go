package server

import (
	"context"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/follow"
	"github.com/swarm/swarm/internal/peer"
	v1 "github.com/swarm/swarm/internal/peer/v1"
	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/pairing"
	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

// saveNamesEvery spares the disk while a large fleet joins.
const saveNamesEvery = 250 * time.Millisecond

// A Run is what a server serves.
type Run interface {
	dashboard.Source
	Host() *peer.Host
	Traffic() *link.Traffic
}

// Memory is what the run's folder has of its workers.
type Memory struct {
	Seeds []string // gossip addresses of a fleet that may be looking for this coordinator
	Names Names
}

// leading is the role of a coordinator that trains.
type leading struct {
	*role
	run    Run
	host   *peer.Host
	leader *follow.Leader
	desk   *pairing.Desk
	gossip *gossip.Node

	roster   *roster
	version1 v1.Group

	// shown is the run's status, last, with what the server adds to it.
	mu          sync.Mutex
	last, shown *status.Run
}

// Lead opens run to workers, watchers and a follower, until stop is called.
func (s *Server) Lead(run Run, keys Keys, leader *follow.Leader, memory Memory) (stop func()) {
	l := &leading{role: s.newRole(keys), run: run, host: run.Host(), leader: leader, roster: newRoster(s.config.MaxWorkers, memory.Names)}
	l.desk = pairing.NewDesk(keys.Identity.Credentials().Coordinator, keys.Approvals, l.asked)
	leader.Say, leader.Changed = l.say, l.tellWorkers
	l.startGossip(memory.Seeds)

	links := &link.Server{Traffic: run.Traffic(), Handle: l.handle, Ask: l.serveAsker, Refused: l.refused}
	l.serve(links, l, l)
	for _, conn := range s.config.PrivateLinks {
		l.services.Go(func() { links.ServePrivate(l.ctx, conn) })
	}
	l.services.Go(func() { leader.Watch(l.ctx) })
	l.services.Go(l.saveNames)
	if s.Discover().IsValid() {
		l.services.Go(l.announce)
	}
	return func() {
		l.stop()
		l.gossip.Close()
	}
}

func (l *leading) say(text string) { l.host.Post(nil, peer.News{Text: text}) }

func (l *leading) announce() {
	at := bound(l.workers)
	discovery.Announce(l.ctx, at, l.keys.Identity.Credentials().Coordinator.Fingerprint(), func(err error) {
		if !at.Addr().IsLoopback() {
			l.config.Log.Warn().Msgf("cannot announce this coordinator (%v), so workers need its address as --coordinator", err)
		}
	})
}

// saveNames hands the run the roster's names whenever they have changed.
func (l *leading) saveNames() {
	for {
		select {
		case <-l.roster.changed:
			l.host.Post(nil, peer.Named{JSON: l.roster.names().encode()})
		case <-l.ctx.Done():
			return
		}
		select {
		case <-time.After(saveNamesEvery):
		case <-l.ctx.Done():
		}
	}
}

// tellWorkers lets every worker know where the run's second coordinator is.
func (l *leading) tellWorkers() {
	standing := l.leader.Standing()
	for _, e := range l.roster.connected() {
		e.tell(standing)
	}
}

// Control implements [dashboard.Source].
func (l *leading) Control(ctx context.Context, c status.Command) error { return l.run.Control(ctx, c) }

// Status implements [dashboard.Source].
func (l *leading) Status() *status.Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := l.run.Status(); now != l.last {
		shown := *now
		shown.Asking, shown.Follower = l.desk.Waiting(), l.leader.Follower()
		l.last, l.shown = now, &shown
	}
	return l.shown
}
