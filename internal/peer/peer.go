// Package peer is a worker as a run sees it, whichever protocol it speaks: events
// that come from it, and orders that go to it. Packages v2 and v1 turn these into
// frames and back, so a run knows nothing of sockets, or of versions.
package peer

import (
	"errors"
	"net/netip"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/wire"
)

// A Worker is one worker for the life of one link. Its fields do not change once it
// has joined.
type Worker struct {
	Link

	Name     string // It is unique among the workers that are connected.
	Session  string // It names the worker's process, or is "" if that is not known.
	Machine  string // It names the worker across its restarts, or is "" likewise.
	Address  netip.AddrPort
	Protocol int

	Hardware status.Hardware
	Threads  int
	Profile  profile.Profile
	Playing  bool // Its profile came from a flag.
	Batch    int  // samples in a micro-batch
	OwnBatch bool // It asked for that batch.

	Fingerprints bool // If it has a script, it sends that script's fingerprint.
	OwnData      bool // It has its own copy of the data, and is sent only samples' numbers.

	// Tasks are the kinds of lease that it takes. A worker that takes none is a
	// volunteer: it sends [WantsWeights] and [Volunteered], takes no deltas, and
	// codes its gradients with Codec.
	Tasks schedule.Task
	Codec compress.Codec

	// A live worker is heard from every Beat, and every Pulse while it computes or
	// receives. Zero means that it makes no such promise.
	Beat, Pulse time.Duration
}

// Volunteer reports whether the worker takes no leases.
func (w *Worker) Volunteer() bool { return w.Tasks == 0 }

// Quota returns the samples that the worker's profile gives it in a round.
func (w *Worker) Quota() int { return min(w.Batch*w.Profile.Accumulation(), handshake.MaxLease) }

// A Link is the way to a worker. Its methods never wait, and suit any goroutine.
type Link interface {
	// Send queues an order. The link takes its own reference to any bytes in it.
	Send(Order)

	// Close ends the link. A [Left] event follows, with the first cause given.
	Close(cause error)

	// Quiet returns the time since a byte last arrived.
	Quiet() time.Duration

	// Vitals returns what the worker last said of itself, or nil.
	Vitals() *Vitals
}

// Vitals are a worker's own word on its state. Every number is finite.
type Vitals struct {
	wire.Vitals
	SamplesPerSecond float64 // Only a volunteer gives it, since no lease measures one.
}

// ErrLeft is the cause of a link's end when its worker said goodbye.
var ErrLeft = errors.New("it left")

// Silent reports whether a worker that has been quiet for that long is taken to have
// stopped. That is a third of the time after which its link is dropped.
func (w *Worker) Silent(quiet time.Duration) bool {
	return w.Beat > 0 && quiet > w.Beat*handshake.BeatsPerTimeout/3
}
