package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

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
	*machine
	device  device
	name    string
	id      string
	threads int

	model   *model // nil until a job has come, and after its engine has died
	crashes int    // of its engine, since a lease was last done
	record  record
	gossip  *gossip.Node

	lastFailure string
}

func (m *member) run(ctx context.Context) error {
	defer func() {
		m.dropModel()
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
			m.Log.Info().Msg(status.Printable(m.record.farewell()))
			return nil
		case errors.As(err, new(fatal)) || isTokenError(err):
			return err
		case joined > 0:
			m.Log.Warn().Msgf("lost the coordinator: %v; dialling again", err)
			if lost = time.Now(); joined > longestPause { // a link that fails at once must not spin
				pauses.Reset()
			}
		case m.GiveUpAfter > 0 && time.Since(lost) >= m.GiveUpAfter:
			return fmt.Errorf("gave up after %v: %w", m.GiveUpAfter, err)
		case time.Since(said) >= sayWaitingEvery:
			said = time.Now()
			m.Log.Warn().Msgf("waiting: %v", err)
		}
		if !sleep(ctx, pauses.NextBackOff()) {
			return nil
		}
	}
}

// attempt dials the coordinator and works until the link ends. It returns how
// long it was part of the run, and why it no longer is.
func (m *member) attempt(ctx context.Context) (joined time.Duration, err error) {
	token, err := m.token()
	if err != nil {
		return 0, err
	}
	// A coordinator that has come back elsewhere is known from gossip.
	conn, err := link.Dial(ctx, m.Coordinator, token)
	for _, address := range m.gossip.Coordinators() {
		if conn == nil {
			conn, _ = link.Dial(ctx, address, token)
		}
	}
	if conn != nil {
		defer conn.Close()
		joined, err = newSession(m, conn, token).run(ctx)
	}
	if errors.Is(err, link.ErrWrongToken) {
		err = tokenError{link.WrongToken(m.Coordinator)}
	}
	return joined, err
}

// token returns nil for a plain link. The file is read for each dial, since a
// coordinator may write it at any time.
func (m *member) token() (*link.Token, error) {
	text := m.Token
	if text == "" && m.TokenFile != "" {
		data, err := os.ReadFile(m.TokenFile)
		if text = strings.TrimSpace(string(data)); errors.Is(err, fs.ErrNotExist) || err == nil && text == "" {
			return nil, fmt.Errorf("there is no join token in %s yet; the coordinator writes one in its --out as join-token", m.TokenFile)
		} else if err != nil {
			return nil, tokenError{fmt.Errorf("reading --token-file: %w", err)}
		}
	}
	token, err := link.OptionalToken(text)
	if err != nil {
		return nil, tokenError{fmt.Errorf("%s: %w", m.TokenFile, err)}
	}
	return token, nil
}

// joinGossip joins through the coordinator, from the address that reached it.
func (m *member) joinGossip(conn *link.Conn, port int, key []byte) {
	if m.Gossip == gossip.Off || port <= 0 || port > 0xFFFF {
		return
	}
	if m.gossip == nil {
		local := conn.LocalAddr().AddrPort().Addr().Unmap().WithZone("")
		config := gossip.Config{
			ID: m.id, Self: gossip.Info{Name: m.name, Role: gossip.Worker, Profile: m.plan.Profile.String()},
			Advertise: local, Key: key, Log: m.Log,
		}
		config.Bind, _ = gossip.Bind(m.Gossip, local) // the setting has been checked
		var err error
		if m.gossip, err = gossip.Start(config); err != nil {
			m.Log.Warn().Msgf("going on without gossip: %v", err)
			return
		}
		m.Log.Info().Msgf("gossiping at %v", m.gossip.Address())
	}
	m.gossip.Seek(netip.AddrPortFrom(conn.RemoteAddr().AddrPort().Addr().Unmap(), uint16(port)).String())
}

func (m *member) dropModel() {
	if m.model != nil {
		m.model.close()
		m.model = nil
	}
}
