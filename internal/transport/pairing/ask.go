package pairing

import (
	"context"
	"crypto/ed25519"
	"crypto/subtle"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/swarm/swarm/internal/transport/link"
)

// maxGuesses is how many approvals with hidden digits an Asker looks at in its life.
const maxGuesses = 10

// An Asker asks coordinators to let a worker join. Several may be asked at once.
type Asker struct {
	Key  ed25519.PrivateKey
	Name string

	guesses atomic.Int32
}

// Terms are the caller's part in one request.
type Terms struct {
	// Judge is given the coordinator's key before anything is sent, and its error ends the request.
	//
	// With hide, the code gets digits that the coordinator is not told, and an approval counts
	// only if it has them. That shows that whoever approves can see the worker's own output.
	Judge func(coordinator link.Pin) (hide bool, err error)

	// Show is given the code for the owner to compare.
	Show func(code string)
}

// Ask waits until the coordinator at address has approved the worker, and returns its pin.
func (a *Asker) Ask(ctx context.Context, address string, terms Terms) (link.Pin, error) {
	conn, err := link.DialToAsk(ctx, address, a.Key)
	if err != nil {
		return link.Pin{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	conn.SetTimeout(patience)

	err = a.ask(conn, terms)
	if errors.Is(err, link.ErrKeyRefused) {
		err = errors.New("it takes no requests to join, since it only follows another coordinator or is an older swarm; ask the one that trains, or give --token")
	}
	if err != nil {
		return link.Pin{}, fmt.Errorf("asking the coordinator at %s: %w", address, err)
	}
	return conn.Peer(), nil
}

func (a *Asker) ask(conn *link.Conn, terms Terms) error {
	hide, err := terms.Judge(conn.Peer())
	if err != nil {
		return err
	}
	x, nonce := newExchange(conn), newNonce()
	reply, err := x.call(message{Name: fmt.Sprintf("%.64s", a.Name), Commitment: commit(nonce), Hides: hide})
	if err != nil {
		return err
	}
	code, err := linkCode(conn, link.PinOf(a.Key), conn.Peer(), nonce, reply.Nonce)
	if err != nil {
		return err
	}
	var hidden string
	if hide {
		hidden = digits(newNonce(), hiddenDigits)
	}

	// The coordinator's first answer says that it has listed the request.
	if reply, err = x.call(message{Nonce: nonce}); err != nil {
		return err
	}
	terms.Show(format(code, hidden))
	for accepted := false; !accepted; {
		if hide && reply.Approved && a.guesses.Add(1) > maxGuesses {
			err := errors.New("too many wrong codes have been tried; restart the worker to ask again")
			_ = x.send(message{Refusal: err.Error()})
			return err
		}
		accepted = reply.Approved && subtle.ConstantTimeCompare([]byte(reply.Hidden), []byte(hidden)) == 1
		if reply, err = x.call(message{Accepted: accepted}); err != nil {
			return err
		}
	}
	if !reply.Recorded {
		return errors.New("it did not record its approval")
	}
	return nil
}
