package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/pairing"
)

// An approved worker that has been without its coordinator for askAgainAfter asks others too.
const askAgainAfter = 30 * time.Second

var errAskAgain = errors.New("it looks for one that will approve it")

// An access is a worker's right to join one coordinator's runs: a token, or an approval.
type access struct {
	machine string // see handshake.Hello.Machine

	// These are set for a worker that has been approved.
	approved *link.Credentials
	address  string // where the coordinator has just answered
}

// gainAccess returns at once if the worker has a token or needs none. Otherwise it waits until
// a coordinator that has approved the worker answers, and asks any others meanwhile.
func gainAccess(ctx context.Context, c Config) (access, error) {
	keyring, err := openKeyring(c.StateDir)
	switch {
	case err != nil && (c.asks() || c.StateDir != ""):
		return access{}, tokenError{fmt.Errorf("cannot keep this worker's key (%w); give --state-dir a folder that can be written", err)}
	case err != nil:
		c.Log.Debug().Msgf("this worker has no key of its own, so a coordinator knows it again only by its name and address: %v", err)
		return access{}, nil
	}
	a := access{machine: link.PinOf(keyring.Key()).Fingerprint()}
	if !c.asks() {
		return a, nil
	}
	coordinator, err := newApplicant(c, keyring).await(ctx)
	if err != nil {
		return a, err
	}
	if err := keyring.Remember(coordinator); err != nil {
		c.Log.Warn().Msgf("cannot remember this coordinator in %s, so this worker will have to ask again: %v", keyring.Path(), err)
	}
	a.approved, a.address = &link.Credentials{Key: keyring.Key(), Coordinator: coordinator.Key}, coordinator.Address
	return a, nil
}

func openKeyring(dir string) (*pairing.Keyring, error) {
	if dir == "" {
		home, err := os.UserConfigDir()
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(home, "swarm")
	}
	return pairing.OpenKeyring(dir)
}

// credentials returns those for one link, and the key of gossip if a token gives it. Both are nil
// for a plain link.
func (a access) credentials(c Config) (credentials *link.Credentials, gossipKey []byte, err error) {
	if a.approved != nil {
		return a.approved, nil, nil
	}
	token, err := c.token()
	if token == nil || err != nil {
		return nil, nil, err
	}
	return token.Credentials(), token.GossipKey(), nil
}

// explain turns a refusal of the worker's keys, by the coordinator at address, into the end of
// its part in the run. Any other error it returns as it is.
func (a access) explain(err error, address string) error {
	switch {
	case a.approved != nil && errors.Is(err, link.ErrKeyRefused):
		return fatal{fmt.Errorf("the coordinator has no approval for this worker, so %w", errAskAgain)}
	case a.approved != nil && errors.Is(err, link.ErrWrongToken):
		return fmt.Errorf("the coordinator at %s is not the one that approved this worker", address)
	case errors.Is(err, link.ErrWrongToken) && (address != "" || errors.Is(err, link.ErrKeyRefused)):
		return tokenError{link.WrongToken(cmp.Or(address, "the address that it announced"))}
	}
	return err
}
