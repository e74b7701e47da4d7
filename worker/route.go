package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/locate"
)

const noAnswerAdvice = "if it is running, it is on another network or this one blocks multicast, so give its address as --coordinator"

// A route is the way to a run's coordinator, which may change its address, or be replaced by
// the run's second coordinator. It is safe for concurrent use.
type route struct {
	named     string // by a flag, or ""
	discovery bool

	mu      sync.Mutex
	last    string   // where a coordinator last answered
	partner []string // where the run's other coordinator is, as that one has said
	run     string   // the latest that has been joined
	epoch   int64    // the highest that has been joined in that run
	dialled bool
	unheard bool // Nobody answered the last search, perhaps for want of time.
}

func newRoute(c Config, hint string) *route {
	return &route{named: c.Coordinator, discovery: c.Discovery != discovery.Off, last: hint}
}

// arrived notes the run that the worker has joined, and the highest epoch that it has seen of it.
func (r *route) arrived(w handshake.Welcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.Run != r.run {
		r.epoch, r.partner = 0, nil
	}
	r.run, r.epoch = w.Run, max(r.epoch, w.Epoch)
}

// hear takes in what a coordinator has said of the other one.
func (r *route) hear(s handshake.Standing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.partner = s.Partner
}

// search returns where to look, and reports whether that is anywhere but at the named address.
// A named address is looked for on the network only once it has been dialled, and unless it is loopback.
func (r *route) search(credentials *link.Credentials, gossiped []string) (s locate.Search, elsewhere bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s = locate.Search{Credentials: credentials, Patience: locate.Patience}
	if r.unheard {
		s.Patience = link.HandshakeTimeout
	}
	if r.discovery && credentials != nil && (r.named == "" || r.dialled && !link.IsLoopback(r.named)) {
		s.Discover = netip.IPv4Unspecified()
	}
	s.Addresses = slices.DeleteFunc(slices.Concat([]string{r.last, r.named}, r.partner, gossiped), func(a string) bool { return a == "" })
	return s, s.Discover.IsValid() || len(r.partner) > 0 || r.last != "" && r.last != r.named
}

// dial returns a link to the coordinator. gossiped are addresses at which others have seen one.
func (r *route) dial(ctx context.Context, credentials *link.Credentials, gossiped []string) (*link.Conn, error) {
	search, elsewhere := r.search(credentials, gossiped)
	r.mu.Lock()
	r.dialled = true
	r.mu.Unlock()
	addresses := append([]string{r.named}, gossiped...)
	if elsewhere {
		address, err := r.find(ctx, search)
		if err != nil {
			return nil, err
		}
		addresses = []string{address}
	}
	var first error
	for _, address := range addresses {
		conn, err := link.Dial(ctx, address, credentials)
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// find returns the address of the coordinator to join, and makes it the last one.
func (r *route) find(ctx context.Context, search locate.Search) (string, error) {
	r.mu.Lock()
	run, epoch := r.run, r.epoch
	r.mu.Unlock()
	search.Enough = func(s handshake.Standing) bool { return s.Leading && (run == "" || s.Run == run && s.Epoch >= epoch) }
	answers, discoveryErr := search.Run(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	best, found := choose(answers, run)
	r.unheard = !found && !r.unheard && len(r.partner) == 0 && r.named != ""
	switch {
	case found && best.Leading:
		r.last = best.Address
		return best.Address, nil
	case found:
		r.partner = append(best.Partner[:min(len(best.Partner), handshake.MaxAddresses-1)], best.Address)
		return "", fmt.Errorf("the coordinator at %s only follows another, which does not answer; it takes over if that goes on", best.Address)
	}
	for _, telling := range []func(locate.Answer) bool{
		func(a locate.Answer) bool { return errors.Is(a.Err, link.ErrKeyRefused) },
		func(a locate.Answer) bool { return a.Address == r.named },
	} {
		if i := slices.IndexFunc(answers, telling); i >= 0 {
			return "", answers[i].Err
		}
	}
	if discoveryErr != nil {
		return "", fmt.Errorf("%w; give the coordinator's address as --coordinator", discoveryErr)
	}
	return "", fmt.Errorf("this worker's coordinator does not answer on this network; %s", noAnswerAdvice)
}

// choose returns the answer that suits a worker of a run best. A coordinator that holds
// that run comes first even if it only follows, since it takes over when the other is lost.
func choose(answers []locate.Answer, run string) (best locate.Answer, found bool) {
	rank := func(a locate.Answer) (rank int) {
		if run != "" && a.Run == run {
			rank += 2
		}
		if a.Leading {
			rank++
		}
		return rank
	}
	for _, a := range answers {
		if a.Err == nil && (!found || rank(a) > rank(best) || rank(a) == rank(best) && a.Run == best.Run && a.Outranks(best.Standing)) {
			best, found = a, true
		}
	}
	return best, found
}

// lookOut watches a link that has been joined. Once that has been quiet for a few beats, and
// the coordinator answers only elsewhere, it returns why the link should end. It returns nil when ctx ends.
func (r *route) lookOut(ctx context.Context, conn *link.Conn, credentials *link.Credentials, beat time.Duration) error {
	const missedBeats = 3
	here := conn.RemoteAddr().String()
	for sleep(ctx, beat/2) {
		search, elsewhere := r.search(credentials, nil)
		if !elsewhere || conn.Quiet() < missedBeats*beat {
			continue
		}
		search.Addresses, search.Patience = append(search.Addresses, here), locate.Patience
		answers, _ := search.Run(ctx) // Discovery is only one more place to look.
		if slices.ContainsFunc(answers, func(a locate.Answer) bool { return a.Address == here && a.Err == nil }) {
			continue // The link is quiet only because this worker is too busy to read it.
		}
		if best, found := choose(answers, r.joinedRun()); found && best.Leading && conn.Quiet() >= missedBeats*beat {
			return fmt.Errorf("it is silent at %s, and a coordinator answers at %s", here, best.Address)
		}
	}
	return nil
}

func (r *route) joinedRun() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.run
}
