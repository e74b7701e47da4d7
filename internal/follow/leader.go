package follow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

const (
	// A leader whose follower is away looks for it this often, and on the network every few times.
	watchEvery    = 2 * time.Second
	discoverEvery = 5

	// These bound a leader's wait for its follower to take the last copy, when the run has
	// ended and when it is only interrupted.
	endWait       = time.Minute
	interruptWait = 20 * time.Second
)

var errReplaced = errors.New("it has dialled again")

// A Source is the run that a leader trains.
type Source interface {
	Standing() handshake.Standing
	Copy(context.Context, Want) (*Copy, error)
}

// A Leader is a coordinator's part in a pair while it trains.
type Leader struct {
	pair      *Pair
	source    Source
	supersede func(error)

	// These are set before the first link. Say takes a line for the run's log, and
	// Changed is called when Standing names other addresses.
	Say     func(text string)
	Changed func()

	mu       sync.Mutex
	feed     *feed // It is nil unless a follower is connected.
	follower *status.Follower
	last     *lastWord // It is nil until End.
}

// Lead returns the leader of a run. It calls supersede, with an [ErrSuperseded], when it
// meets a coordinator that outranks it.
func (p *Pair) Lead(source Source, supersede func(error)) *Leader {
	p.setEnded(source.Standing().Run, false)
	return &Leader{pair: p, source: source, supersede: supersede}
}

// Standing returns the leader's.
func (l *Leader) Standing() handshake.Standing { return l.pair.complete(l.source.Standing()) }

// Follower returns the state of the run's follower, or nil if it has had none.
func (l *Leader) Follower() *status.Follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.follower
}

// Look asks once whether the other coordinator, if the run has one, outranks this one.
func (l *Leader) Look(ctx context.Context, discover bool) {
	if own := l.Standing(); len(own.Partner) > 0 {
		for _, answer := range l.pair.search(ctx, own, discover) {
			l.meet(answer.Standing, answer.Address)
		}
	}
}

// Watch looks for the other coordinator whenever that does not follow, until ctx ends.
func (l *Leader) Watch(ctx context.Context) {
	for n := 1; sleep(ctx, watchEvery); n++ {
		if f := l.Follower(); f == nil || !f.Connected {
			l.Look(ctx, n%discoverEvery == 0)
		}
	}
}

// meet stands down if the coordinator at some addresses outranks this one, and reports whether it does.
func (l *Leader) meet(other handshake.Standing, addresses ...string) bool {
	own := l.Standing()
	if own.Copy && slices.Contains(other.Ended, own.Run) {
		l.supersede(fmt.Errorf("%w: the one at %s has ended it", ErrSuperseded, addresses[0]))
		return true
	}
	if other.Run != own.Run || other.Process == own.Process || !other.Outranks(own) {
		return false
	}
	l.pair.remember(own.Run, addresses...)
	l.supersede(fmt.Errorf("%w: the one at %s is at step %d in epoch %d, and this one at step %d in epoch %d",
		ErrSuperseded, addresses[0], other.Step, other.Epoch, own.Step, own.Epoch))
	return true
}

// Serve takes a link from another coordinator of this identity, once the two have exchanged
// their standings. If that one asks to follow, Serve calls admitted and feeds it until the link ends.
func (l *Leader) Serve(conn *link.Conn, in *wire.Reader, other handshake.Standing, admitted func()) error {
	if len(other.Addresses) == 0 {
		return errors.New("a coordinator did not say where it listens")
	}
	_, port, _ := net.SplitHostPort(other.Addresses[0]) // It has been checked.
	addresses := append([]string{net.JoinHostPort(conn.RemoteAddr().IP.String(), port)}, other.Addresses...)
	if l.meet(other, addresses...) {
		return nil
	}
	if _, _, err := in.Next(); err != nil {
		return nil // It only wanted the standing.
	}
	request, err := decode(in)
	if err != nil {
		return err
	}

	f := newFeed(l, conn, in, request)
	f.process, f.address = other.Process, addresses[0]
	if err := l.enter(f); err != nil {
		_ = wire.NewWriter(conn).Send(message{Refusal: err.Error()}.frame())
		return err
	}
	admitted()
	l.pair.remember(l.Standing().Run, addresses...)
	l.Changed()
	l.Say(fmt.Sprintf("a second coordinator follows from %s", f.address))
	l.leave(f, f.serve())
	return nil
}

// enter makes f the follower's link, unless another follower is alive.
func (l *Leader) enter(f *feed) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.feed; old != nil {
		if old.process != f.process && old.address != f.address && !old.silent() {
			return fmt.Errorf("the run has a second coordinator already, at %s, and takes only one", old.address)
		}
		old.close(errReplaced)
	}
	l.feed, l.follower = f, &status.Follower{Address: f.address, Connected: true, Step: -1}
	if l.last != nil {
		f.finish(l.last.ending)
	}
	return nil
}

// kept notes that the follower holds a step.
func (l *Leader) kept(f *feed, step int64) {
	l.mu.Lock()
	first := l.feed == f && l.follower.Step < 0
	if l.feed == f {
		l.follower = &status.Follower{Address: f.address, Connected: true, Step: step}
	}
	l.mu.Unlock()
	if first {
		l.Say(fmt.Sprintf("the second coordinator holds step %d, and takes over if this one is lost", step))
	}
}

func (l *Leader) leave(f *feed, cause error) {
	l.mu.Lock()
	current, last := l.feed == f, l.last
	if current {
		l.feed, l.follower = nil, &status.Follower{Address: f.address, Step: l.follower.Step}
	}
	l.mu.Unlock()
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the link closed")
	}
	switch {
	case !current:
	case last != nil:
		last.told()
	default:
		l.Say(fmt.Sprintf("lost the second coordinator at %s: %v; until it is back, this machine has the only current copy", f.address, cause))
	}
}

// A lastWord is the end of a leader's run, on its way to the follower.
type lastWord struct {
	ending *Ending
	told   context.CancelFunc
}

// End sends the follower the run's last step, and how the run has ended. With a nil ending the
// run is only interrupted, and the follower will take it over. The context ends when that is done.
func (l *Leader) End(ending *Ending) (context.Context, context.CancelFunc) {
	wait := endWait
	if ending == nil {
		wait = interruptWait
	} else if run := l.source.Standing().Run; l.pair.paired(run) {
		l.pair.setEnded(run, true)
	}
	ctx, told := context.WithTimeout(context.Background(), wait)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = &lastWord{ending, told}
	if l.feed == nil || l.feed.silent() {
		told()
	}
	if l.feed != nil {
		l.feed.finish(ending)
	}
	return ctx, told
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
