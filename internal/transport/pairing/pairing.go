// Package pairing lets a worker that has no token join, once the owner has compared a
// short code. ask.go is the worker's end, and desk.go the coordinator's.
//
// The two ends first prove their keys to each other by TLS, though neither knows whose the
// other's is. They then exchange:
//
//	W  its name, and the hash of its nonce
//	C  its nonce
//	W  its nonce
//
// The code is a hash of both keys, both nonces and the TLS session. Each end is bound to its
// nonce before it sees the other's, so someone who stands between them cannot search for keys
// or nonces that make two links show one code. Each try has one chance in 10^8.
//
// Signs of life go back and forth until the owner approves. Then:
//
//	C  approved, with the hidden digits if the worker wants them
//	W  accepted, or not
//	C  recorded
package pairing

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

const (
	codeDigits   = 8
	hiddenDigits = 6
	nonceSize    = 32
	maxMessage   = 1 << 10

	// The coordinator sends a sign of life every beat, and either end hangs up after patience.
	beat     = 2 * time.Second
	patience = 30 * time.Second
)

// A message is any of the exchange's. Each sets only its own fields.
type message struct {
	Name       string `json:"name,omitempty"`
	Commitment []byte `json:"commitment,omitempty"`
	Hides      bool   `json:"hides,omitempty"` // The worker's code has digits that only it shows.
	Nonce      []byte `json:"nonce,omitempty"`

	Approved bool   `json:"approved,omitempty"`
	Hidden   string `json:"hidden,omitempty"`
	Accepted bool   `json:"accepted,omitempty"`
	Recorded bool   `json:"recorded,omitempty"`

	Refusal string `json:"refusal,omitempty"` // It ends the link.
}

// An exchange is one end of a link for asking. A message with no field set is a sign of life.
type exchange struct {
	in  *wire.Reader
	out *wire.Writer
}

func newExchange(conn *link.Conn) exchange {
	return exchange{wire.NewReader(conn), wire.NewWriter(conn)}
}

func (x exchange) send(m message) error { return x.out.Send(handshake.Document(wire.TypeAsk, m)) }

func (x exchange) receive() (m message, err error) {
	if _, _, err := x.in.Next(); err != nil {
		return m, err
	}
	if err := handshake.Decode(x.in, wire.TypeAsk, maxMessage, &m); err != nil {
		return m, err
	}
	if m.Refusal != "" {
		return m, errors.New(status.Label(m.Refusal))
	}
	return m, nil
}

// call sends m and returns the answer.
func (x exchange) call(m message) (message, error) {
	_ = x.send(m) // A broken link fails the read too, and with a better cause.
	return x.receive()
}

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // never fails
	return nonce
}

func commit(nonce []byte) []byte {
	sum := sha256.Sum256(slices.Concat([]byte("swarm commitment"), nonce))
	return sum[:]
}

// linkCode returns the digits that both ends of a link show.
func linkCode(conn *link.Conn, worker, coordinator link.Pin, workerNonce, coordinatorNonce []byte) (string, error) {
	if len(workerNonce) != nonceSize || len(coordinatorNonce) != nonceSize {
		return "", fmt.Errorf("a nonce must have %d bytes", nonceSize)
	}
	binding, err := conn.Binding()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(slices.Concat([]byte("swarm code"), worker[:], coordinator[:], binding, workerNonce, coordinatorNonce))
	return digits(sum[:], codeDigits), nil
}

// digits returns n decimal digits of some random bytes.
func digits(random []byte, n int) string {
	all := fmt.Sprintf("%020d", binary.BigEndian.Uint64(random))
	return all[len(all)-n:]
}

// format writes a code for people, with its hidden digits if there are any.
func format(code, hidden string) string {
	return strings.TrimSuffix(code[:codeDigits/2]+"-"+code[codeDigits/2:]+"-"+hidden, "-")
}

// parseCode reads a code as a person types it, with or without dashes and spaces.
func parseCode(typed string) (code, hidden string, err error) {
	all := strings.NewReplacer("-", "", " ", "").Replace(strings.TrimSpace(typed))
	if strings.Trim(all, "0123456789") != "" || len(all) != codeDigits && len(all) != codeDigits+hiddenDigits {
		return "", "", fmt.Errorf("%.40q is not a code; one looks like 1234-5678, or like 1234-5678-901234", typed)
	}
	return all[:codeDigits], all[codeDigits:], nil
}
