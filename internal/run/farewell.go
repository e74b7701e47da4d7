package run

import (
	"context"
	"time"

	"github.com/swarm/swarm/internal/peer"
)

// These bound the waits for workers to hear that the run is over: those that are
// dialling, and those whose links are still busy with something else.
const (
	dialFarewell = 3 * time.Second // It outlasts their longest pause between dials.
	linkFarewell = 30 * time.Second
)

// A farewell is the state of sending the workers home.
type farewell struct {
	dialsDue time.Duration // when workers that lost their links will have dialled
	sentHome int
}

func (f *farewell) expectDial(now time.Duration) { f.dialsDue = now + dialFarewell }

// Dismiss follows Train. It tells the workers that the run is over, unless they should
// wait for it to resume. It returns when none is left to tell and followerTold has ended,
// and goes on making copies until then.
func (r *Run) Dismiss(followerTold context.Context) {
	if !r.ending.keepWorkers {
		r.dismissWorkers()
	}
	r.loop(func() bool { return followerTold.Err() != nil })
}

func (r *Run) dismissWorkers() {
	r.setPhase(dismissing)
	for _, m := range r.fleet.members {
		r.sendHome(m)
	}
	f, until, expected := &r.farewell, r.clock.Now()+linkFarewell, max(r.config.MinWorkers, len(r.fleet.ledger.rows))
	listening := func(m *member) bool { return m.Beat == 0 || m.Quiet() < min(m.Beat*5/2, 5*time.Second) }
	r.loop(func() bool {
		now := r.clock.Now()
		return (f.sentHome >= expected || now >= f.dialsDue) && r.fleet.count(listening) == 0 || now >= until
	})
}

func (r *Run) sendHome(m *member) {
	r.farewell.sentHome++
	m.Send(peer.Dismiss{Failure: r.ending.err})
}
