package v1

import (
	"errors"
	"io"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

const (
	remindEvery      = 200 * time.Millisecond
	firstStatusAfter = 2 * time.Second
	statusEvery      = 10 * time.Second

	// A worker need not hang up when it is sent home, so this end does after a while.
	hangUpAfter = time.Second
)

// Send implements [peer.Link].
func (l *Link) Send(order peer.Order) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch o := order.(type) {
	case peer.Welcome:
		ack := l.Ack(o)
		shard, shards := l.group.shardOf(l)
		ack.Shard, ack.TotalShards = uint32(shard), uint32(max(shards, o.Workers, l.Host.Volunteers.MinWorkers))
		l.Out.Queue(link.Frame(ack))
	case peer.Enlist:
		l.model = o.Model
	case peer.Offer:
		l.sendWeights(o.Content)
	case peer.Progress:
		l.follow(o)
	case peer.Saving:
		l.command(wire.TypeCheckpoint)
	case peer.Dismiss:
		l.progress.Training = false
		l.queue(link.Parcel{Send: func(w *link.Sender) error {
			time.AfterFunc(hangUpAfter, func() { l.Close(peer.ErrLeft) })
			return errors.Join(w.Write(wire.Empty(wire.TypeShutdown)), w.Flush())
		}})
	}
}

// queue sends a parcel, but never before weights that the worker is waiting for.
func (l *Link) queue(p link.Parcel) {
	if l.awaited != nil {
		l.deferred = append(l.deferred, p)
	} else {
		l.Out.Queue(p)
	}
}

// command sends a frame with no payload, if the worker has been started.
func (l *Link) command(t wire.Type) {
	if l.started {
		l.queue(link.Frame(wire.Empty(t)))
	}
}

// follow passes on a pause and its end, and starts a worker that holds weights.
func (l *Link) follow(now peer.Progress) {
	switch was := l.progress; {
	case now.Paused && !was.Paused:
		l.command(wire.TypePause)
	case was.Paused && now.Training:
		l.command(wire.TypeResume)
	}
	l.progress = now
	if now.Training && !l.started && l.fetched != noWeights {
		l.started = true
		l.command(wire.TypeStart)
	}
}

func (l *Link) sendWeights(snapshot *peer.Content) {
	written, model := l.awaited, l.model
	if written == nil { // The link has been closed.
		return
	}
	meta := &wire.WeightsMeta{GlobalStep: uint32(snapshot.Step), LearningRate: float32(l.progress.Rate)}
	for _, t := range model.Layout {
		info := wire.TensorInfo{Name: t.Name, Dimensions: uint32(len(t.Shape)), Elements: uint64(t.Len())}
		for i, d := range t.Shape {
			info.Shape[i] = uint64(d)
		}
		meta.Tensors = append(meta.Tensors, info)
	}
	snapshot.Retain()
	l.Out.Queue(link.Parcel{
		Send: func(w *link.Sender) error {
			err := w.Write(meta)
			for _, span := range model.Spans {
				if size := 4 * int64(span.End-span.Start); err == nil {
					err = w.Stream(wire.TypeWeights, io.NewSectionReader(snapshot, 4*int64(span.Start), size), size)
				}
			}
			return err
		},
		Done: func() {
			written <- peer.Acked{Replica: wire.Replica{Step: snapshot.Step, Checksum: snapshot.Checksum}}
			snapshot.Release()
		},
	})
	for _, p := range l.deferred {
		l.Out.Queue(p)
	}
	l.awaited, l.deferred, l.fetched = nil, nil, snapshot.Step
	l.follow(l.progress)
}

// lastStep returns the last step at which a gradient of the worker's weights counts.
func (l *Link) lastStep() int64 {
	if l.fetched == noWeights {
		return noWeights
	}
	return l.fetched + min(l.Host.Volunteers.MaxStaleness, 1<<62)
}

// remind asks the worker for its status now and then. It also tells it, once, to
// fetch the weights if they have been stale for two ticks.
func (l *Link) remind(done <-chan struct{}) {
	ticker := time.NewTicker(remindEvery)
	defer ticker.Stop()
	statusDue, staleTicks, fetched := time.Now().Add(firstStatusAfter), 0, int64(noWeights)
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		l.mu.Lock()
		if fetched != l.fetched {
			fetched, staleTicks = l.fetched, 0
		}
		active := l.started && l.awaited == nil && (l.progress.Training || l.progress.Paused)
		if active && l.progress.Step > l.lastStep() {
			staleTicks++
			if staleTicks == 2 {
				l.command(wire.TypeSync)
			}
		}
		if active && time.Now().After(statusDue) {
			statusDue = time.Now().Add(statusEvery)
			l.command(wire.TypeStatusRequest)
		}
		l.mu.Unlock()
	}
}
