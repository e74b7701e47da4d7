// Package link connects workers to a coordinator: the join token, mutual TLS
// with pinned keys, and connections on which every wait has a deadline.
package link

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

const (
	tokenPrefix     = "swarm1_"
	secretSize      = 18 // with the pin, a whole number of base32 groups
	identityVersion = 1
)

var tokenEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// A Token lets its holder recognise one coordinator and be recognised by it.
type Token struct {
	pin    Pin // of the coordinator's public key
	secret [secretSize]byte
}

// ParseToken reads a token as the coordinator prints it.
func ParseToken(s string) (Token, error) {
	var t Token
	body, ok := strings.CutPrefix(strings.TrimSpace(s), tokenPrefix)
	length := tokenEncoding.EncodedLen(len(t.pin) + len(t.secret))
	if ok && len(body) == length {
		if data, err := tokenEncoding.DecodeString(body); err == nil && len(data) == len(t.pin)+len(t.secret) {
			copy(t.secret[:], data[copy(t.pin[:], data):])
			return t, nil
		}
	}
	return t, fmt.Errorf("that is not a join token: one begins %q and has %d characters; copy it whole from the coordinator's output or its join-token file",
		tokenPrefix, len(tokenPrefix)+length)
}

func (t Token) String() string {
	return tokenPrefix + tokenEncoding.EncodeToString(append(t.pin[:], t.secret[:]...))
}

// GossipKey returns the key that encrypts gossip.
func (t Token) GossipKey() []byte { return t.derive("gossip", 32) }

// Credentials returns those of the token's holder. A nil token has none, which asks for a plain link.
func (t *Token) Credentials() *Credentials {
	if t == nil {
		return nil
	}
	return &Credentials{t.workerKey(), t.pin}
}

func (t Token) workerKey() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(t.derive("worker", ed25519.SeedSize))
}

func (t Token) derive(purpose string, size int) []byte {
	key, err := hkdf.Key(sha256.New, t.secret[:], t.pin[:], "swarm "+purpose, size)
	if err != nil {
		panic(err) // only for sizes of kilobytes
	}
	return key
}

// An Identity is a coordinator's private key and the secret of its token.
type Identity struct {
	Version int    `json:"version"`
	Seed    []byte `json:"ed25519_seed"`
	Secret  []byte `json:"secret"`
}

// NewIdentity returns a fresh identity.
func NewIdentity() *Identity {
	id := &Identity{identityVersion, make([]byte, ed25519.SeedSize), make([]byte, secretSize)}
	_, _ = rand.Read(id.Seed) // never fails
	_, _ = rand.Read(id.Secret)
	return id
}

// LoadIdentity reads the identity at path, making it first if there is none.
func LoadIdentity(path string) (*Identity, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id := NewIdentity()
		data, _ = json.Marshal(id)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		return id, atomicfile.WriteBytes(path, 0o600, append(data, '\n'))
	}
	if err != nil {
		return nil, err
	}
	id := new(Identity)
	if json.Unmarshal(data, id) != nil || id.Version != identityVersion || len(id.Seed) != ed25519.SeedSize || len(id.Secret) != secretSize {
		return nil, fmt.Errorf("%s is not an identity that this swarm can read; name a new file to have one made, with a new token", path)
	}
	return id, nil
}

// Token returns the join token of this identity.
func (id *Identity) Token() Token {
	return Token{pin: PinOf(id.key()), secret: [secretSize]byte(id.Secret)}
}

// Credentials returns those with which a coordinator dials another of the same identity.
func (id *Identity) Credentials() *Credentials { return &Credentials{id.key(), PinOf(id.key())} }

func (id *Identity) key() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(id.Seed) }
