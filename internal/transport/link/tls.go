package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
)

// askProtocol is the TLS application protocol of a link on which a stranger asks to join.
const askProtocol = "swarm-ask/1"

// fingerprintSize is in base32 digits, so a fingerprint has 120 bits.
const fingerprintSize = 24

// ErrWrongToken means that the two ends hold different join tokens.
var ErrWrongToken = errors.New("wrong join token")

// ErrKeyRefused is the ErrWrongToken of a coordinator that is the one expected, but does
// not accept this end's key.
var ErrKeyRefused = fmt.Errorf("%w", ErrWrongToken)

// A Pin is the SHA-256 of a public key. It is no secret.
type Pin [sha256.Size]byte

// PinOf returns the pin of a key's public half.
func PinOf(key ed25519.PrivateKey) Pin { return sha256.Sum256(key.Public().(ed25519.PublicKey)) }

// Fingerprint returns the short form of a pin that people and announcements use.
func (p Pin) Fingerprint() string {
	sum := sha256.Sum256(append([]byte("swarm fingerprint"), p[:]...))
	return tokenEncoding.EncodeToString(sum[:])[:fingerprintSize]
}

// IsFingerprint reports whether s has the form of one.
func IsFingerprint(s string) bool {
	data, err := tokenEncoding.DecodeString(s)
	return err == nil && len(s) == fingerprintSize && tokenEncoding.EncodeToString(data) == s
}

// MarshalText implements [encoding.TextMarshaler].
func (p Pin) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, p[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Pin) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(p)) {
		return fmt.Errorf("a key has %d digits, not %d", hex.EncodedLen(len(p)), len(text))
	}
	_, err := hex.Decode(p[:], text)
	return err
}

// Credentials are what the dialling end of a link needs: its own key, and the pin of
// the coordinator's.
type Credentials struct {
	Key         ed25519.PrivateKey
	Coordinator Pin
}

// pinned returns TLS settings that present own and accept only the key that hashes to peer.
func pinned(own ed25519.PrivateKey, peer Pin) (*tls.Config, error) {
	return accepting(own, func(p Pin, _ bool) bool { return p == peer })
}

// accepting returns TLS settings that present own, and let accept judge the peer's key and
// whether the link is for asking to join. No name, chain or date is checked, so clocks do not matter.
func accepting(own ed25519.PrivateKey, accept func(peer Pin, asks bool) bool) (*tls.Config, error) {
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, own.Public(), own)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: own}},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // VerifyConnection is the whole check
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if peer, ok := peerPin(state); ok && accept(peer, state.NegotiatedProtocol == askProtocol) {
				return nil
			}
			return ErrWrongToken
		},
	}, nil
}

func peerPin(state tls.ConnectionState) (Pin, bool) {
	if len(state.PeerCertificates) == 0 {
		return Pin{}, false
	}
	key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return sha256.Sum256(key), ok
}

// Peer returns the pin of the key that the other end has proved, or zero on a link without TLS.
func (c *Conn) Peer() (peer Pin) {
	if c.tls != nil {
		peer, _ = peerPin(c.tls.ConnectionState())
	}
	return peer
}

// Binding returns bytes that the two ends of a link with TLS share, and no other link has.
func (c *Conn) Binding() ([]byte, error) {
	state := c.tls.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-swarm-ask", nil, sha256.Size)
}

func (c *Conn) asks() bool {
	return c.tls != nil && c.tls.ConnectionState().NegotiatedProtocol == askProtocol
}
