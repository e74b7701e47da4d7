package coordinator

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

// maxQueued is well above a whole delta log, which is the most that a worker
// that reads can be owed.
const maxQueued = 2 * maxDeltas

var errBacklog = errors.New("it does not read what it is sent")

// A parcel is anything sent in order: a frame, or a transfer of many.
type parcel struct {
	send func(*sender) error
	done func() // if not nil, called once, sent or not
}

func (p parcel) finish() {
	if p.done != nil {
		p.done()
	}
}

// An outbox queues what one link has to send, so that the owner never waits for
// a link. Urgent frames pass between the frames of a parcel.
type outbox struct {
	conn *link.Conn
	wake chan struct{}

	mu      sync.Mutex
	urgents []wire.Message
	parcels []parcel
	err     error // once set, nothing more is queued
}

func newOutbox(conn *link.Conn) *outbox { return &outbox{conn: conn, wake: make(chan struct{}, 1)} }

func (o *outbox) urgent(m wire.Message) {
	o.add(func() { o.urgents = append(o.urgents, m) })
}

func (o *outbox) queue(p parcel) {
	if !o.add(func() { o.parcels = append(o.parcels, p) }) {
		p.finish()
	}
}

// frame queues one frame behind the parcels.
func (o *outbox) frame(m wire.Message) { o.queue(frameParcel(m)) }

func frameParcel(m wire.Message) parcel {
	return parcel{send: func(w *sender) error { return w.write(m) }}
}

func (o *outbox) add(put func()) bool {
	o.mu.Lock()
	full, open := len(o.urgents)+len(o.parcels) >= maxQueued, o.err == nil
	if open && !full {
		put()
	}
	o.mu.Unlock()
	if full {
		o.close(errBacklog)
	}
	o.signal()
	return open && !full
}

func (o *outbox) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// close ends the link, and returns the first cause given for that.
func (o *outbox) close(cause error) error {
	o.mu.Lock()
	if o.err == nil {
		o.err = cause
	}
	cause, unsent := o.err, o.parcels
	o.urgents, o.parcels = nil, nil
	o.mu.Unlock()

	_ = o.conn.Close()
	o.signal()
	for _, p := range unsent {
		p.finish()
	}
	return cause
}

// drain writes until the outbox is closed. After idle with nothing to write, it
// sends a sign of life.
func (o *outbox) drain(idle time.Duration) {
	w := &sender{box: o, out: wire.NewWriter(o.conn)}
	timer := time.NewTimer(idle)
	defer timer.Stop()
	for {
		o.mu.Lock()
		next, err := parcel{}, o.err
		if len(o.parcels) > 0 {
			next = o.parcels[0]
			o.parcels = slices.Delete(o.parcels, 0, 1)
		}
		o.mu.Unlock()

		if err == nil && next.send != nil {
			err = next.send(w)
			next.finish()
		} else if err == nil {
			if err = w.flush(); err == nil {
				timer.Reset(idle)
				select {
				case <-o.wake:
				case <-timer.C:
					err = w.write(wire.Empty(wire.TypeHeartbeatAck))
				}
			}
		}
		if err != nil {
			_ = o.close(err)
			return
		}
	}
}

// A sender is the writing end of a link, as parcels see it.
type sender struct {
	box     *outbox
	out     *wire.Writer
	urgents []wire.Message
}

func (w *sender) writeUrgent() error {
	w.box.mu.Lock()
	w.urgents, w.box.urgents = w.box.urgents, w.urgents[:0]
	w.box.mu.Unlock()
	for _, m := range w.urgents {
		if err := w.out.Write(m); err != nil {
			return err
		}
	}
	return nil
}

func (w *sender) write(m wire.Message) error {
	if err := w.writeUrgent(); err != nil {
		return err
	}
	return w.out.Write(m)
}

func (w *sender) flush() error {
	if err := w.writeUrgent(); err != nil {
		return err
	}
	return w.out.Flush()
}

// writeFrames writes whole frames that are already encoded.
func (w *sender) writeFrames(frames []byte) error {
	err := w.flush()
	if err == nil {
		_, err = w.box.conn.Write(frames)
	}
	return err
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// withScratch lends use n bytes, so that idle links hold no buffers.
func withScratch(n int, use func([]byte) error) error {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], n)
	return use((*buffer)[:n])
}
