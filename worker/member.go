package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	// Pauses between dials grow from first to longest, each give or take half,
	// so that a fleet does not dial in step.
	firstPause   = 50 * time.Millisecond
	longestPause = 1500 * time.Millisecond

	sayWaitingEvery = 15 * time.Second
)

var errRunOver = errors.New("the run is over")

// A fatal error is one that dialling again will not mend.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// A tokenError ends even a worker that stays for later runs.
type tokenError struct{ error }

func (e tokenError) Unwrap() error { return e.error }

func isTokenError(err error) bool { return errors.As(err, new(tokenError)) }

// A member is one device's place in a run. It outlives its links.
type member struct {
	config  Config
	log     zerolog.Logger
	access  access
	route   *route
	machine *machine // shared with the other members, and not written
	device  device
	name    string // the one that it asks for
	id      string // see handshake.Hello.Session

	record   record
	residual residual
	gossip   *gossip.Node // nil until a coordinator has named its gossip port

	// While a session's task runs, these belong to it.
	frozen      frozenStore
	model       *model // nil until a job has come, and after its engine has died
	crashes     int    // counts the engines that have died since a lease was last done
	lastFailure string // the error of the latest lease that failed
}

func newMember(c Config, a access, m *machine, d device, name string) *member {
	return &member{
		config: c, log: c.Log, access: a, route: newRoute(c, a.address), machine: m, device: d, name: name, id: rand.Text(),
		residual: residual{log: c.Log}, frozen: frozenStore{cacheDir: c.CacheDir, log: c.Log},
	}
}

// run dials, works and dials again, until the run is over or cannot be served.
func (m *member) run(ctx context.Context) error {
	defer func() {
		m.dropModel()
		m.frozen.close()
		m.gossip.Close()
	}()
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: longestPause, Multiplier: 1.5, RandomizationFactor: 0.5}
	var said time.Time
	for lost := time.Now(); ; {
		joined, err := m.attempt(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errRunOver):
			m.log.Info().Msg(status.Printable(m.record.farewell()))
			return nil
		case errors.As(err, new(fatal)) || isTokenError(err):
			return err
		case joined > 0:
			m.log.Warn().Msgf("lost the coordinator: %v; dialling again", err)
			lost = time.Now()
			if joined > longestPause { // A link that fails at once must not spin.
				pauses.Reset()
			}
		case m.config.GiveUpAfter > 0 && time.Since(lost) >= m.config.GiveUpAfter:
			return fmt.Errorf("gave up after %v: %w", m.config.GiveUpAfter, err)
		case m.access.approved != nil && m.config.GiveUpAfter == 0 && time.Since(lost) >= askAgainAfter:
			return fmt.Errorf("this worker's coordinator has been away for %v, so while it waits %w", askAgainAfter, errAskAgain)
		case time.Since(said) >= sayWaitingEvery:
			said = time.Now()
			m.log.Warn().Msgf("waiting: %v", err)
		}
		if !sleep(ctx, pauses.NextBackOff()) {
			return nil
		}
	}
}

// attempt dials the coordinator and works until the link ends. It returns how
// long it was part of the run, and why it no longer is.
func (m *member) attempt(ctx context.Context) (joined time.Duration, err error) {
	credentials, gossipKey, err := m.access.credentials(m.config)
	if err != nil {
		return 0, err
	}
	conn, err := m.dial(ctx, credentials)
	if err == nil {
		defer conn.Close()
		joined, err = newSession(m, conn, credentials, gossipKey).run(ctx)
	}
	return joined, m.access.explain(err, m.config.Coordinator)
}

// dial returns the private link if that is still unused, and otherwise a new one.
func (m *member) dial(ctx context.Context, credentials *link.Credentials) (*link.Conn, error) {
	if private := m.config.PrivateLink; private != nil {
		m.config.PrivateLink = nil
		return link.Private(private), nil
	}
	return m.route.dial(ctx, credentials, m.gossip.Coordinators())
}

// joinGossip joins through the coordinator, from the address that reached it.
func (m *member) joinGossip(conn *link.Conn, port int, key []byte) {
	if m.config.Gossip == gossip.Off || port <= 0 || port > 0xFFFF {
		return
	}
	if m.gossip == nil {
		local := conn.LocalAddr().AddrPort().Addr().Unmap().WithZone("")
		config := gossip.Config{
			ID: m.id, Self: gossip.Info{Name: m.record.name, Role: gossip.Worker, Profile: m.machine.plan.Profile.String()},
			Advertise: local, Key: key, Log: m.log,
		}
		config.Bind, _ = gossip.Bind(m.config.Gossip, local) // The setting has been checked.
		node, err := gossip.Start(config)
		if err != nil {
			m.log.Warn().Msgf("going on without gossip: %v", err)
			return
		}
		m.gossip = node
		m.log.Info().Msgf("gossiping at %v", m.gossip.Address())
	}
	m.gossip.Seek(netip.AddrPortFrom(conn.RemoteAddr().AddrPort().Addr().Unmap(), uint16(port)).String())
}

func (m *member) dropModel() {
	if m.model != nil {
		m.model.close()
		m.model = nil
	}
}
