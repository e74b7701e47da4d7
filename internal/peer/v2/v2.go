// Package v2 is the coordinator's end of a link to a swarm worker. send.go turns
// orders into frames, and receive.go turns frames into events.
package v2

import (
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/wire"
)

// A worker pulses this often while it is busy. Past the hundredth worker, the nth pulses
// every n milliseconds, so that a large fleet does not flood the coordinator.
const pulseEvery = 100 * time.Millisecond

// tasks says which kind of lease each capability stands for.
var tasks = map[handshake.Capability]schedule.Task{
	handshake.CanTrain:       schedule.Train,
	handshake.CanEvaluate:    schedule.Evaluate,
	handshake.CanStepLocally: schedule.StepLocally,
}

// A Link is a [peer.Link] that speaks protocol version 2.
type Link struct {
	*peer.Adapter
	gossip   Gossip
	canMove  bool
	welcomed atomic.Bool

	// The run's goroutine sets these, and the reading goroutine uses them.
	model   atomic.Pointer[replica.Map]
	offered atomic.Pointer[peer.Content]
	wanted  atomic.Int64 // bytes of a model that has been asked for

	// cached is nil unless the worker keeps samples. The reading goroutine sets it before the
	// run hears that the worker is ready, and the writing goroutine then owns what it points to.
	cached atomic.Pointer[samples.Index]

	incoming incoming
}

// Gossip is what a worker needs to join the fleet's gossip.
type Gossip struct {
	Port int
	Key  []byte // It is nil for a worker that can derive it from the token.
}

// New returns the link for a worker that registered with m, or the [*wire.Error] that
// refuses it. It is the nth of the workers that are connected.
func New(a *peer.Adapter, m wire.Register, n int, gossip Gossip) (*Link, error) {
	var hello handshake.Hello
	switch err, spec := json.Unmarshal(m.Tail, &hello), a.Host.Job.Spec; {
	case err != nil:
		return nil, peer.Refusal(wire.CodeRefused, "%v", err)
	case spec.External() && !hello.OwnModel:
		return nil, peer.Refusal(wire.CodeRefused, "this run's model is defined by its workers; give this one --script")
	case !spec.External() && hello.OwnModel:
		return nil, peer.Refusal(wire.CodeRefused, "this run trains %.80s, not a model of the worker's own; leave out --script, or give the coordinator --model torch", spec.Name)
	case spec.NeedsVariants() && !hello.Can(handshake.CanRunVariants):
		return nil, peer.Refusal(wire.CodeRefused, "this run trains %.80s, whose family this worker's swarm does not know; upgrade swarm there", spec.Name)
	case spec.Convnet != nil && !hello.Can(handshake.CanRunConvnet):
		return nil, peer.Refusal(wire.CodeRefused, "this run trains a convnet, which this worker's swarm does not have; upgrade swarm there")
	case !hello.Can(handshake.CanTrain):
		return nil, peer.Refusal(wire.CodeRefused, "this worker takes no lease that this coordinator can train with; use the same swarm on both")
	}

	l, w := &Link{Adapter: a, gossip: gossip, canMove: hello.Can(handshake.CanMove)}, a.Worker
	w.OwnData, w.Machine = hello.OwnData, hello.Machine
	w.Link, w.Session, w.Hardware, w.Threads, w.Playing = l, hello.Session, hello.Hardware, hello.Threads, hello.Playing
	w.Fingerprints = hello.Can(handshake.CanFingerprint)
	w.Beat = a.Host.Job.Timeout / handshake.BeatsPerTimeout
	for capability, task := range tasks {
		if hello.Can(capability) {
			w.Tasks |= task
		}
	}
	if hello.Can(handshake.CanPulse) {
		w.Pulse = max(pulseEvery, time.Duration(n)*time.Millisecond)
	}
	return l, nil
}

// Serve exchanges frames until the link ends, and says why it did.
func (l *Link) Serve() error {
	l.Conn.SetTimeout(l.Host.Job.Timeout)
	defer l.incoming.release()
	return l.Exchange(l.frame)
}

// Tell sends the coordinator's standing, if the worker has a use for it. Nothing is sent before the welcome.
func (l *Link) Tell(s handshake.Standing) {
	if l.canMove && l.welcomed.Load() {
		l.Out.Urgent(s.Frame())
	}
}

// Close implements [peer.Link].
func (l *Link) Close(cause error) {
	l.Adapter.Close(cause)
	l.offered.Swap(nil).Release()
}
