package pairing

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
)

// Limits on strangers, each of which a classroom that is switched on at once stays under.
const (
	maxWaiting    = 256
	maxPerAddress = 64

	// New requests may come in a burst of maxPerAddress, and then at this rate.
	requestsPerSecond = 10
)

var errWrongDigits = errors.New("the worker says that the code's last six digits are wrong; read them from its output again")

// A Desk holds the requests to join that wait for the owner. It is safe for concurrent use.
type Desk struct {
	own       link.Pin
	approvals *Approvals
	arrived   func(status.Request)
	limiter   *rate.Limiter

	mu      sync.Mutex
	waiting []*request // oldest first
}

type request struct {
	status.Request
	code      string
	from      netip.Addr
	decisions chan decision
	gone      chan struct{}
}

// A decision is the owner's approval, on its way to the request's link.
type decision struct {
	hidden string
	result chan error
}

// NewDesk returns the desk of the coordinator whose key has that pin. It tells arrived of each new request.
func NewDesk(own link.Pin, approvals *Approvals, arrived func(status.Request)) *Desk {
	return &Desk{own: own, approvals: approvals, arrived: arrived, limiter: rate.NewLimiter(requestsPerSecond, maxPerAddress)}
}

// Serve takes a request from a link, and holds it until it is approved or the link ends. It
// calls listed once the request waits for the owner, and returns an error only if it never did.
func (d *Desk) Serve(conn *link.Conn, listed func()) error {
	x := newExchange(conn)
	r, err := d.receive(conn, x)
	if err == nil {
		err = d.enter(r)
	}
	if err != nil {
		_ = x.send(message{Refusal: status.Label(err.Error())})
		return err
	}
	defer d.remove(r)
	listed()
	conn.SetTimeout(patience)
	d.arrived(r.Request)

	// One message is read for each that is sent, so the stranger does not set the pace.
	for ticks := time.Tick(beat); ; {
		if _, err := x.call(message{}); err != nil {
			return nil
		}
		select {
		case <-ticks:
		case owner := <-r.decisions:
			err := d.settle(x, r, conn.Peer(), owner.hidden)
			owner.result <- err
			if !errors.Is(err, errWrongDigits) {
				return nil
			}
		}
	}
}

// receive reads a request, and agrees on its code.
func (d *Desk) receive(conn *link.Conn, x exchange) (*request, error) {
	first, err := x.receive()
	if err != nil {
		return nil, err
	}
	if !d.limiter.Allow() {
		return nil, fmt.Errorf("more than %d machines a second ask to join", requestsPerSecond)
	}
	nonce := newNonce()
	second, err := x.call(message{Nonce: nonce})
	if err != nil {
		return nil, err
	}
	if subtle.ConstantTimeCompare(commit(second.Nonce), first.Commitment) != 1 {
		return nil, errors.New("the nonce is not the one that was promised")
	}
	code, err := linkCode(conn, conn.Peer(), d.own, second.Nonce, nonce)
	if err != nil {
		return nil, err
	}
	from := conn.RemoteAddr().AddrPort().Addr().Unmap()
	return &request{
		Request: status.Request{
			Code: format(code, ""), Name: fmt.Sprintf("%.64s", status.Printable(cmp.Or(first.Name, "worker"))), Address: from.String(), MoreDigits: first.Hides,
		},
		code: code, from: from, decisions: make(chan decision), gone: make(chan struct{}),
	}, nil
}

func (d *Desk) enter(r *request) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	neighbours := 0
	for _, other := range d.waiting {
		if other.code == r.code {
			return errors.New("another machine has the same code")
		}
		if other.from == r.from {
			neighbours++
		}
	}
	if len(d.waiting) >= maxWaiting || neighbours >= maxPerAddress {
		return fmt.Errorf("too many machines wait for approval; the limit is %d, and %d from one address", maxWaiting, maxPerAddress)
	}
	d.waiting = append(d.waiting, r)
	return nil
}

func (d *Desk) remove(r *request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting = slices.DeleteFunc(d.waiting, func(other *request) bool { return other == r })
	close(r.gone)
}

// settle tells the worker that it is approved, and records that if the worker accepts.
func (d *Desk) settle(x exchange, r *request, key link.Pin, hidden string) error {
	reply, err := x.call(message{Approved: true, Hidden: hidden})
	if err != nil {
		return fmt.Errorf("%s has stopped asking: %w", r.Name, err)
	}
	if !reply.Accepted {
		return errWrongDigits
	}
	if err := d.approvals.add(key, r.Name); err != nil {
		return err
	}
	return x.send(message{Recorded: true})
}

// Waiting returns the requests, oldest first.
func (d *Desk) Waiting() (requests []status.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range d.waiting {
		requests = append(requests, r.Request)
	}
	return requests
}

// Approve lets in the worker that shows a code, and returns once that is on disk.
func (d *Desk) Approve(ctx context.Context, typed string) (status.Request, error) {
	code, hidden, err := parseCode(typed)
	if err != nil {
		return status.Request{}, err
	}
	notAsking := fmt.Errorf("no machine is asking to join with the code %s; a worker shows a new code each time that it asks", format(code, ""))
	r := d.find(code)
	switch {
	case r == nil:
		return status.Request{}, notAsking
	case r.MoreDigits && hidden == "":
		return r.Request, fmt.Errorf("%s sees or remembers another coordinator, so it wants its whole code: %s and the six digits that only its own output shows", r.Name, r.Code)
	case !r.MoreDigits && hidden != "":
		return r.Request, fmt.Errorf("%s's code is %s and no more; compare it again", r.Name, r.Code)
	}
	owner := decision{hidden, make(chan error, 1)}
	select {
	case r.decisions <- owner:
		return r.Request, <-owner.result
	case <-r.gone:
		return r.Request, notAsking
	case <-ctx.Done():
		return r.Request, ctx.Err()
	}
}

func (d *Desk) find(code string) *request {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.IndexFunc(d.waiting, func(r *request) bool { return r.code == code }); i >= 0 {
		return d.waiting[i]
	}
	return nil
}
