// Package v1 makes a worker that speaks protocol version 1 look like any other.
//
// Such a worker is a volunteer: it takes no leases, fetches whole weights when it
// likes, and sends the mean gradient of its own samples whenever it has one. Nothing
// may come between the frames of its weights, so all that it is sent goes in order.
package v1

import (
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

const (
	timeout = 60 * time.Second

	// noWeights is the step of a worker that has not fetched any.
	noWeights = -1
)

// A Group is what the version 1 workers of one server share. The zero value is empty.
type Group struct {
	mu     sync.Mutex
	shards []*Link // Each worker is told to train on its own shard of the data. A free one is nil.

	recoder recoder
}

// A Link is a [peer.Link] that speaks protocol version 1.
type Link struct {
	*peer.Adapter
	group *Group
	id    string
	loss  float64 // It is the last that the worker reported, and belongs to the reading goroutine.

	mu       sync.Mutex
	model    *replica.Map
	progress peer.Progress
	fetched  int64 // the step of its weights
	started  bool  // It has been sent START.
	closed   bool

	// While it waits for weights, they are announced on awaited once they have been
	// written, and all else is deferred.
	awaited  chan peer.Acked
	deferred []link.Parcel
}

// New returns the link for a worker that registered with m, or the [*wire.Error] that
// refuses it. Unless the link is served, it must be closed.
func (g *Group) New(a *peer.Adapter, m wire.Register) (*Link, error) {
	spec := a.Host.Job.Spec
	uncarried := func(t engine.Tensor) bool { return t.Role == engine.Frozen || t.Len() > wire.MaxPayload/4 }
	if spec.External() || spec.NeedsVariants() || spec.Convnet != nil || slices.ContainsFunc(spec.Layout(), uncarried) {
		return nil, peer.Refusal(wire.CodeRefused, "protocol version 1 cannot carry this run's model; use swarm worker")
	}
	l, w := &Link{Adapter: a, group: g, id: m.ID, fetched: noWeights}, a.Worker
	if !g.add(l) {
		return nil, peer.Refusal(wire.CodeDuplicateID, "the id %q is already registered", w.Name)
	}
	w.Link, w.Codec = l, a.Host.Volunteers.Codec
	w.Codec.Kind = min(w.Codec.Kind, compress.QSGD) // Later codecs are not in version 1.
	w.Hardware.Cores, w.Hardware.MemoryBytes = int(min(m.Cores, 1<<20)), megabytes(m.MemoryMB)
	return l, nil
}

func megabytes(n uint64) int64 { return int64(min(n, 1<<40)) << 20 }

// add gives l the first free shard, unless another worker has its id.
func (g *Group) add(l *Link) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(g.shards, func(other *Link) bool { return other != nil && other.id == l.id }) {
		return false
	}
	if free := slices.Index(g.shards, nil); free >= 0 {
		g.shards[free] = l
	} else {
		g.shards = append(g.shards, l)
	}
	return true
}

// shardOf returns l's shard, and one more than the highest that is in use.
func (g *Group) shardOf(l *Link) (shard, shards int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return max(slices.Index(g.shards, l), 0), len(g.shards)
}

func (g *Group) remove(l *Link) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.Index(g.shards, l); i >= 0 {
		g.shards[i] = nil
	}
	for len(g.shards) > 0 && g.shards[len(g.shards)-1] == nil {
		g.shards = g.shards[:len(g.shards)-1]
	}
}

// Serve exchanges frames until the link ends, and says why it did.
func (l *Link) Serve() error {
	defer l.group.remove(l)
	l.Conn.SetTimeout(max(timeout, l.Host.Job.Timeout))

	// The worker has no engine to build, and its model is taken to be the job's.
	description := engine.Description{Layout: l.Host.Job.Spec.Layout()}
	l.Host.PostAndWait(l.Worker, peer.Ready{Ready: handshake.Ready{Engine: description, Batch: l.Worker.Batch, Step: noWeights}})

	done := make(chan struct{})
	var reminding sync.WaitGroup
	reminding.Go(func() { l.remind(done) })
	defer reminding.Wait()
	defer close(done)
	return l.Exchange(l.frame)
}

// Close implements [peer.Link].
func (l *Link) Close(cause error) {
	l.Adapter.Close(cause)
	l.group.remove(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.awaited != nil {
		close(l.awaited)
		l.awaited = nil
	}
}
