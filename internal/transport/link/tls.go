package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
)

// ErrWrongToken means that the two ends hold different join tokens.
var ErrWrongToken = errors.New("wrong join token")

// pinned returns TLS settings that present own and accept only the key that
// hashes to peer. No name, chain or date is checked, so clocks do not matter.
func pinned(own ed25519.PrivateKey, peer [sha256.Size]byte) (*tls.Config, error) {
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
			if len(state.PeerCertificates) > 0 {
				if key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); ok && sha256.Sum256(key) == peer {
					return nil
				}
			}
			return ErrWrongToken
		},
	}, nil
}
