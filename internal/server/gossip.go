package server

import (
	"context"
	"crypto/rand"
	"os"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
)

const publishLoadEvery = time.Second

// startGossip joins any fleet that an earlier coordinator left behind, so that its
// workers learn the new address. Training does not depend on it.
func (s *Server) startGossip(ctx context.Context, run Run, token link.Token, seeds []string) {
	if s.config.Gossip == gossip.Off {
		return
	}
	host, _ := os.Hostname()
	config := gossip.Config{
		ID: rand.Text(), Self: gossip.Info{Name: host, Role: gossip.Coordinator, Port: bound(s.workers).Port()},
		Advertise: link.Reachable(s.workers)[0].Addr(), Died: s.gossipedDead, Log: s.config.Log,
	}
	config.Bind, _ = gossip.Bind(s.config.Gossip, bound(s.workers).Addr()) // The setting has been checked.
	if !s.config.Insecure {                                                // Workers without the token have no key.
		config.Key = token.GossipKey()
	}
	node, err := gossip.Start(config)
	if err != nil {
		s.config.Log.Warn().Msgf("going on without gossip: %v", err)
		return
	}
	s.gossip = node
	node.Seek(seeds...)
	s.services.Go(func() {
		for ticks := time.Tick(publishLoadEvery); ctx.Err() == nil; {
			now := run.Status()
			node.SetLoad(gossip.Load{Step: now.Step, SamplesPerSecond: int(now.SamplesPerSecond)})
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
}

func (s *Server) gossipPort() int { return int(s.gossip.Address().Port()) }

// gossipedDead passes on the others' word that a worker is lost. It must not hold up
// gossip, so a busy run is left to notice the link's own silence.
func (s *Server) gossipedDead(session string) {
	if w := s.roster.withSession(session); w != nil {
		select {
		case s.host.Inbox <- peer.Message{From: w, At: s.host.Now(), Event: peer.GossipedDead{}}:
		default:
		}
	}
}
