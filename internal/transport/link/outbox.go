package link

import (
	"errors"
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/swarm/swarm/wire"
)

// maxQueued is twice the longest delta log, which is the most that a worker that
// reads can be owed.
const maxQueued = 1024

var (
	errBacklog = errors.New("it does not read what it is sent")
	errHungUp  = errors.New("it hung up") // This cause stands only until another is given.
)

// A Parcel is anything that is sent in order: a frame, or a transfer of many.
type Parcel struct {
	Send func(*Sender) error
	Done func() // If it is not nil, it is called once, whether the parcel was sent or not.
}

// Frame returns a parcel of one frame.
func Frame(m wire.Message) Parcel {
	return Parcel{Send: func(w *Sender) error { return w.Write(m) }}
}

func (p Parcel) finish() {
	if p.Done != nil {
		p.Done()
	}
}

// An Outbox queues what one link has to send, so that no caller waits for the link.
// It is safe for concurrent use.
type Outbox struct {
	conn io.WriteCloser
	wake chan struct{}

	mu      sync.Mutex
	urgent  []wire.Message
	parcels []Parcel
	err     error // Once it is set, nothing more is queued.
}

// NewOutbox returns an outbox that sends nothing until Drain is called.
func NewOutbox(conn io.WriteCloser) *Outbox { return &Outbox{conn: conn, wake: make(chan struct{}, 1)} }

// Urgent queues a frame that may pass between the frames of a parcel.
func (o *Outbox) Urgent(m wire.Message) {
	o.add(func() { o.urgent = append(o.urgent, m) })
}

// Queue puts a parcel behind the others.
func (o *Outbox) Queue(p Parcel) {
	if !o.add(func() { o.parcels = append(o.parcels, p) }) {
		p.finish()
	}
}

func (o *Outbox) add(put func()) bool {
	o.mu.Lock()
	full, open := len(o.urgent)+len(o.parcels) >= maxQueued, o.err == nil
	if open && !full {
		put()
	}
	o.mu.Unlock()
	if full {
		_ = o.Close(errBacklog)
	}
	o.signal()
	return open && !full
}

func (o *Outbox) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// Close ends the link, and returns the first cause that was given for that.
func (o *Outbox) Close(cause error) error {
	defer o.conn.Close()
	return o.stop(cause)
}

// stop frees what is queued and refuses more. It returns the cause that stands.
func (o *Outbox) stop(cause error) error {
	o.mu.Lock()
	if o.err == nil || errors.Is(o.err, errHungUp) {
		o.err = cause
	}
	cause, unsent := o.err, o.parcels
	o.urgent, o.parcels = nil, nil
	o.mu.Unlock()

	o.signal()
	for _, p := range unsent {
		p.finish()
	}
	return cause
}

// Drain writes until the outbox is closed. Whenever it has had nothing to write for
// beat, it sends a sign of life, unless beat is 0.
//
// If the peer hangs up, Drain returns and leaves Close to the link's reader, which may
// still find the reason among the frames that have arrived.
func (o *Outbox) Drain(beat time.Duration) {
	w := &Sender{box: o, out: wire.NewWriter(o.conn)}
	idle := time.NewTimer(time.Hour)
	idle.Stop()
	for {
		next, err := o.take()
		switch {
		case err != nil:
		case next.Send != nil:
			err = next.Send(w)
			next.finish()
		default:
			err = o.await(w, idle, beat)
		}
		if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
			_ = o.stop(errHungUp)
			return
		}
		if err != nil {
			_ = o.Close(err)
			return
		}
	}
}

// take returns the next parcel, or the zero one.
func (o *Outbox) take() (next Parcel, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.parcels) > 0 {
		next = o.parcels[0]
		o.parcels = slices.Delete(o.parcels, 0, 1)
	}
	return next, o.err
}

// await sends what has been gathered, and waits until there is more.
func (o *Outbox) await(w *Sender, idle *time.Timer, beat time.Duration) error {
	if err := w.Flush(); err != nil {
		return err
	}
	if beat > 0 {
		idle.Reset(beat)
		defer idle.Stop()
	}
	select {
	case <-o.wake:
		return nil
	case <-idle.C:
		return w.Write(wire.Empty(wire.TypeHeartbeatAck))
	}
}

// A Sender is the writing end of a link, as parcels see it.
type Sender struct {
	box    *Outbox
	out    *wire.Writer
	urgent []wire.Message
}

func (w *Sender) writeUrgent() error {
	w.box.mu.Lock()
	w.urgent, w.box.urgent = w.box.urgent, w.urgent[:0]
	w.box.mu.Unlock()
	for _, m := range w.urgent {
		if err := w.out.Write(m); err != nil {
			return err
		}
	}
	return nil
}

// Write writes any urgent frames, and then m.
func (w *Sender) Write(m wire.Message) error {
	if err := w.writeUrgent(); err != nil {
		return err
	}
	return w.out.Write(m)
}

// Stream writes a frame whose payload is read from src.
func (w *Sender) Stream(t wire.Type, src io.Reader, length int64) error {
	return w.out.Stream(t, src, length)
}

// Flush sends what has been written, and any urgent frames.
func (w *Sender) Flush() error {
	if err := w.writeUrgent(); err != nil {
		return err
	}
	return w.out.Flush()
}

// WriteFrames sends whole frames that are already encoded.
func (w *Sender) WriteFrames(frames []byte) error {
	err := w.Flush()
	if err == nil {
		_, err = w.box.conn.Write(frames)
	}
	return err
}
