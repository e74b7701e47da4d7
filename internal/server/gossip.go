package server

import (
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
func (l *leading) startGossip(seeds []string) {
	if l.config.Gossip == gossip.Off {
		return
	}
	host, _ := os.Hostname()
	config := gossip.Config{
		ID: rand.Text(), Self: gossip.Info{Name: host, Role: gossip.Coordinator, Port: bound(l.workers).Port()},
		Advertise: link.Reachable(l.workers)[0].Addr(), Died: l.gossipedDead, Log: l.config.Log,
	}
	config.Bind, _ = gossip.Bind(l.config.Gossip, bound(l.workers).Addr()) // The setting has been checked.
	if !l.config.Insecure {                                                // Workers without the token have no key.
		config.Key = l.keys.Identity.Token().GossipKey()
	}
	node, err := gossip.Start(config)
	if err != nil {
		l.config.Log.Warn().Msgf("going on without gossip: %v", err)
		return
	}
	l.gossip = node
	node.Seek(seeds...)
	l.services.Go(func() {
		for ticks := time.Tick(publishLoadEvery); l.ctx.Err() == nil; {
			now := l.run.Status()
			node.SetLoad(gossip.Load{Step: now.Step, SamplesPerSecond: int(now.SamplesPerSecond)})
			select {
			case <-ticks:
			case <-l.ctx.Done():
			}
		}
	})
}

func (l *leading) gossipPort() int { return int(l.gossip.Address().Port()) }

// gossipedDead passes on the others' word that a worker is lost. It must not hold up
// gossip, so a busy run is left to notice the link's own silence.
func (l *leading) gossipedDead(session string) {
	if w := l.roster.withSession(session); w != nil {
		select {
		case l.host.Inbox <- peer.Message{From: w, At: l.host.Now(), Event: peer.GossipedDead{}}:
		default:
		}
	}
}
