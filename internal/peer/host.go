package peer

import (
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/spool"
)

// A Host is a run as the server and its links see it. Its fields do not change.
type Host struct {
	Job     handshake.Welcome // what every worker is told
	Uploads *spool.Pool
	Now     func() time.Duration // the run's clock

	Volunteers VolunteerTerms

	Inbox chan Message
	Done  <-chan struct{} // It is closed when the run takes no more messages.
}

// VolunteerTerms are the settings for workers that take no leases.
type VolunteerTerms struct {
	Codec        compress.Codec // the nearest that their protocol has is asked for
	MaxStaleness int64          // steps
	MinWorkers   int            // the fewest shards that they should cut their data into
}

// A Message is an event on its way to the run.
type Message struct {
	From  *Worker // It is nil for an incident that no worker caused.
	At    time.Duration
	Event Event

	Handled chan struct{} // If it is not nil, the run closes it once it has acted.
}

// Post hands the run an event, unless the run is gone.
func (h *Host) Post(from *Worker, e Event) { h.post(Message{From: from, At: h.Now(), Event: e}) }

// PostAndWait is Post that returns only when the run has acted on the event.
func (h *Host) PostAndWait(from *Worker, e Event) {
	handled := make(chan struct{})
	h.post(Message{From: from, At: h.Now(), Event: e, Handled: handled})
	select {
	case <-handled:
	case <-h.Done:
	}
}

func (h *Host) post(m Message) {
	select {
	case h.Inbox <- m:
	case <-h.Done:
		Discard(m.Event)
	}
}
