package pairing

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/transport/link"
)

const (
	keyringName    = "worker.json"
	keyringVersion = 1

	maxRemembered   = 16
	maxKeyringBytes = 1 << 20
)

// A Keyring is what a worker keeps across restarts: its own key, and the coordinators
// that have approved it. The workers that use one folder share it.
type Keyring struct {
	path string

	Version      int           `json:"version"`
	Seed         []byte        `json:"ed25519_seed"`
	Coordinators []Coordinator `json:"coordinators"` // the latest first
}

// A Coordinator is one that has approved the worker.
type Coordinator struct {
	Key     link.Pin `json:"key"`
	Address string   `json:"address"` // where it last answered
}

// OpenKeyring reads the keyring in a folder, making it first if there is none.
func OpenKeyring(dir string) (*Keyring, error) {
	k := &Keyring{path: filepath.Join(dir, keyringName)}
	if err := k.read(); !errors.Is(err, fs.ErrNotExist) {
		return k, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return k, k.update(func() {})
}

// Path returns where the keyring is kept.
func (k *Keyring) Path() string { return k.path }

// Key returns the worker's own.
func (k *Keyring) Key() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(k.Seed) }

// Knows reports whether the coordinator with that key has approved the worker.
func (k *Keyring) Knows(key link.Pin) bool {
	return slices.ContainsFunc(k.Coordinators, func(c Coordinator) bool { return c.Key == key })
}

// Remember makes c the latest of the coordinators.
func (k *Keyring) Remember(c Coordinator) error {
	if len(k.Coordinators) > 0 && k.Coordinators[0] == c {
		return nil
	}
	return k.update(func() {
		others := slices.DeleteFunc(k.Coordinators, func(other Coordinator) bool { return other.Key == c.Key })
		k.Coordinators = append([]Coordinator{c}, others[:min(len(others), maxRemembered-1)]...)
	})
}

func (k *Keyring) read() error {
	file, err := os.Open(k.path)
	if err != nil {
		return err
	}
	defer file.Close()
	stored := Keyring{path: k.path}
	err = json.NewDecoder(io.LimitReader(file, maxKeyringBytes)).Decode(&stored)
	if err != nil || stored.Version != keyringVersion || len(stored.Seed) != ed25519.SeedSize || len(stored.Coordinators) > maxRemembered {
		return fmt.Errorf("%s is not a worker's key that this swarm can read; remove it to have a new one made, which needs a new approval", k.path)
	}
	*k = stored
	return nil
}

// update changes the keyring as it now is on disk, where another worker may have changed it.
func (k *Keyring) update(change func()) error {
	lock := flock.New(k.path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	switch err := k.read(); {
	case !errors.Is(err, fs.ErrNotExist) && err != nil:
		return err
	case k.Seed == nil:
		k.Version, k.Seed = keyringVersion, make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(k.Seed) // never fails
	}
	change()
	data, _ := json.MarshalIndent(k, "", "  ") // It is plain data.
	return atomicfile.WriteBytes(k.path, 0o600, append(data, '\n'))
}
