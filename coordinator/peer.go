package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/wire"
)

// A peer is a worker for the life of one link. The fields down to supply are set
// before its goroutines start, or are safe for them. The rest are the owner's.
type peer struct {
	conn   *link.Conn
	out    *outbox
	hello  handshake.Hello
	legacy *legacy // nil in version 2
	vitals atomic.Pointer[wire.Vitals]
	supply atomic.Pointer[supply]

	id      schedule.WorkerID
	row     *row
	profile profile.Profile
	quota   int // batch x accumulation, as registered

	ready     *handshake.Ready // nil until its engine is warm
	enlisted  bool             // and its model is the run's
	following following
	current   bool                  // a lease sent now would find the present weights
	granted   map[int64]wire.Ticket // by lease, until answered
	leased    bool                  // it has had a lease
	stoodBy   bool                  // since its last commit
	uplink    compress.Codec
	tunedFor  [2]compress.Codec // the uplink and downlink that the scheduler expects
	roundTrip time.Duration

	silent  bool
	mourned time.Duration // when gossip last gave it up
	gone    bool
	standby string // why, if it does
	aside   string // why, if it is
}

func (p *peer) resting() bool { return p.standby != "" || p.aside != "" }

// tellBoth logs a line here and on p's machine.
func (r *run) tellBoth(p *peer, format string, args ...any) {
	r.notef(format, args...)
	p.notify(fmt.Sprintf(format, args...))
}

func (p *peer) notify(text string) {
	if p.legacy == nil {
		p.out.urgent(&wire.Notice{Text: []byte(text)})
	}
}

// leave takes p out of the run. Its lease goes to the others.
func (r *run) leave(p *peer, cause error) {
	if p.gone {
		return
	}
	p.gone = true
	_ = p.out.close(cmp.Or(cause, errLeft))
	r.speeds.remember(p, r.sched)
	r.sched.Leave(p.id)
	delete(r.peers, p.id)
	p.following.offered.release()
	if p.legacy != nil {
		p.legacy.discard()
	}

	why := "the link closed"
	if cause != nil && !errors.Is(cause, io.EOF) {
		why = status.PrintableLines(cause.Error())
	}
	r.roster.unseat(p, status.LastLine(why))
	switch {
	case r.over:
		return
	case errors.Is(cause, errLeft):
		r.notef("%s left", p.row.Name)
	default:
		r.warnf("lost %s: %s", p.row.Name, r.once(why))
		if !errors.As(cause, new(*wire.Error)) { // it has not given up
			r.dialsDue = r.now() + dialFarewell
		}
	}

	if failure, ok := errors.AsType[*wire.Error](cause); ok && failure.Code == wire.CodeModelFailed {
		r.modelFailed(p, why)
	}
	if r.supplier == p {
		r.supplier = nil
		r.askForModel()
	}
	if r.round != nil && r.round.evaluate && !r.hasLeaseTaker() {
		r.abandonRound() // it may fall to the coordinator
	}
	r.reviewWaiting()
}

// modelFailed ends the run if the user's code has now brought down every worker.
func (r *run) modelFailed(p *peer, why string) {
	if r.loadErrors++; len(r.peers) == 0 && r.loadErrors >= r.MinWorkers {
		r.fail(fmt.Errorf("the model's code failed on every worker; on %s: %s", p.row.Name, r.once(why)))
	}
}

// listenFor notices when p's link goes quiet, or comes back.
func (r *run) listenFor(p *peer) {
	quiet := p.conn.Quiet()
	switch beating := quiet < 2*r.HeartbeatTimeout/handshake.BeatsPerTimeout; {
	case p.silent:
		if beating {
			r.setSilent(p, false)
		}
	case !beating && p.mourned > r.now()-quiet:
		r.progress.Counts[countGossipedDeath]++
		r.setSilent(p, true)
	case quiet > r.HeartbeatTimeout/3:
		r.setSilent(p, true)
	}
}

func (r *run) setSilent(p *peer, silent bool) {
	p.silent = silent
	r.sched.SetSilent(p.id, silent)
	if silent {
		r.warnf("%s has gone silent; its samples go to the others", p.row.Name)
	} else {
		r.notef("%s is back", p.row.Name)
	}
}

func (r *run) countPeers(is func(*peer) bool) (n int) {
	for _, p := range r.peers {
		if is(p) {
			n++
		}
	}
	return n
}

// hasLeaseTaker reports whether any worker takes leases, or soon will.
func (r *run) hasLeaseTaker() bool {
	return r.countPeers(func(p *peer) bool { return p.legacy == nil && p.aside == "" }) > 0
}

// state says what p is doing, and why.
func (p *peer) state() (status.WorkerState, string) {
	switch {
	case p.aside != "":
		return status.SetAside, p.aside
	case p.silent:
		return status.Silent, fmt.Sprintf("nothing has arrived for %v", p.conn.Quiet().Round(time.Second))
	case p.standby != "":
		return status.Standby, p.standby
	case p.current:
		return status.Working, ""
	case p.legacy == nil && p.ready == nil:
		return status.Joining, "building its engine"
	}
	return status.Joining, "fetching the weights"
}
