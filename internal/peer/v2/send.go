package v2

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

// Send implements [peer.Link]. Weights and leases keep their order, so a lease finds
// the weights that it is for. Everything else may overtake them.
func (l *Link) Send(order peer.Order) {
	switch o := order.(type) {
	case peer.Welcome:
		l.Out.Urgent(l.welcome(o))
		l.welcomed.Store(true)
	case peer.Enlist:
		l.model.Store(o.Model)
	case peer.AskForModel:
		l.wanted.Store(o.Size)
		l.Out.Urgent(&wire.Fetch{})
	case peer.Offer:
		l.offered.Swap(o.Retain()).Release()
		l.Out.Queue(link.Frame(&o.Offer))
	case peer.Delta:
		l.Out.Queue(deltaParcel(o))
	case peer.Lease:
		l.Out.Queue(l.leaseParcel(o))
	case peer.Settle:
		l.Out.Urgent(&o.Settle)
	case peer.Notice:
		l.Out.Urgent(&wire.Notice{Text: []byte(o.Text)})
	case peer.Refuse:
		l.Out.Urgent(handshake.Error(wire.CodeRefused, "the coordinator refuses this worker: "+o.Why.Error()))
	case peer.Dismiss:
		if o.Failure != nil {
			l.Out.Urgent(handshake.Error(wire.CodeRunFailed, "the run has failed: "+o.Failure.Error()))
		} else {
			l.Out.Urgent(wire.Empty(wire.TypeShutdown))
		}
	}
}

func (l *Link) welcome(o peer.Welcome) *wire.RegisterAck {
	job := l.Host.Job
	job.Name, job.Pulse, job.GossipPort, job.GossipKey = l.Worker.Name, l.Worker.Pulse, l.gossip.Port, l.gossip.Key
	job.Samples, job.Over = o.Samples, o.Over
	ack := l.Ack(o)
	ack.Tail = handshake.Encode(job)
	return ack
}

func (l *Link) leaseParcel(o peer.Lease) link.Parcel {
	return link.Parcel{Send: func(w *link.Sender) error {
		err := samples.Write(w.Write, o.Data, o.Count, o.Number, samples.Options{
			NumbersOnly: l.Worker.OwnData, Zstd: o.Pack, Cached: l.cached.Load(), HeldOut: o.Evaluate,
		})
		if errors.Is(err, samples.ErrUnreadable) { // No other worker would fare better.
			l.Post(peer.DataFailed{Err: err})
		}
		if err != nil {
			return err
		}
		if len(o.Rates) > 0 {
			return w.Write(&o.LocalLease)
		}
		return w.Write(&o.Lease)
	}}
}

// deltaParcel sends the start of a delta while the optimizer is still writing its end.
func deltaParcel(o peer.Delta) link.Parcel {
	o.Frames.Retain()
	return link.Parcel{Done: o.Frames.Release, Send: func(w *link.Sender) error {
		return o.Frames.EachWrite(func(offset int64, length int) error {
			return readThen(o.Frames, offset, length, w.WriteFrames)
		})
	}}
}

// contentParcel sends c from offset on, and gives up a reference when it is done.
func contentParcel(c *peer.Content, offset int64) link.Parcel {
	return link.Parcel{Done: c.Release, Send: func(w *link.Sender) (err error) {
		for ; offset < c.Size && err == nil; offset += wire.ChunkBytes {
			err = readThen(c, offset, int(min(wire.ChunkBytes, c.Size-offset)), func(chunk []byte) error {
				return w.Write(&wire.Chunk{Data: chunk})
			})
		}
		return err
	}}
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// readThen lends use some bytes of src. The buffer is shared, so idle links hold none.
func readThen(src io.ReaderAt, offset int64, length int, use func([]byte) error) error {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], length)[:length]
	if n, err := src.ReadAt(*buffer, offset); n < length {
		return err
	}
	return use(*buffer)
}
