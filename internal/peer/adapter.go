package peer

import (
	"cmp"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/wire"
)

// Refusal returns the ERROR frame that turns a worker away before it has joined.
func Refusal(code wire.Code, format string, args ...any) *wire.Error {
	return &wire.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// An Adapter is what the links of every protocol version have in common. It is all
// of a [Link] but Send.
type Adapter struct {
	Host   *Host
	Worker *Worker
	Conn   *link.Conn
	In     *wire.Reader
	Out    *link.Outbox

	vitals atomic.Pointer[Vitals]
}

// NewAdapter returns the adapter for a link that began with m. Its Worker has what
// every version of that frame says.
func NewAdapter(host *Host, conn *link.Conn, in *wire.Reader, m wire.Register) (*Adapter, error) {
	if m.SuggestedBatch > handshake.MaxBatch {
		return nil, Refusal(wire.CodeRefused, "a batch of %d is over the limit of %d", m.SuggestedBatch, handshake.MaxBatch)
	}
	p := min(profile.Profile(m.Profile), profile.Unknown)
	w := &Worker{
		Name: status.Printable(cmp.Or(m.ID, "worker")), Address: conn.RemoteAddr().AddrPort(), Protocol: int(m.Version),
		Profile: p, Batch: cmp.Or(int(m.SuggestedBatch), p.Batch()), OwnBatch: m.SuggestedBatch > 0,
	}
	w.Address = netip.AddrPortFrom(w.Address.Addr().Unmap(), w.Address.Port())
	return &Adapter{Host: host, Worker: w, Conn: conn, In: in, Out: link.NewOutbox(conn)}, nil
}

// Close implements [Link].
func (a *Adapter) Close(cause error) { _ = a.Out.Close(cause) }

// Quiet implements [Link].
func (a *Adapter) Quiet() time.Duration { return a.Conn.Quiet() }

// Vitals implements [Link].
func (a *Adapter) Vitals() *Vitals { return a.vitals.Load() }

// SetVitals keeps v, unless a number in it is not finite.
func (a *Adapter) SetVitals(v Vitals) {
	if status.Finite(float64(v.Celsius)) && status.Finite(float64(v.GPULoad)) && status.Finite(v.SamplesPerSecond) {
		a.vitals.Store(&v)
	}
}

// Post hands the run an event of this worker's.
func (a *Adapter) Post(e Event) { a.Host.Post(a.Worker, e) }

// Ack returns the part of the answer to REGISTER that all versions share.
func (a *Adapter) Ack(o Welcome) *wire.RegisterAck {
	w, codec := a.Worker, a.Host.Volunteers.Codec
	return &wire.RegisterAck{
		Accepted: true, TotalShards: uint32(o.Workers), Batch: uint32(w.Batch), Accumulation: uint32(w.Profile.Accumulation()),
		Compression: uint32(min(codec.Kind, compress.QSGD)), TopKRatio: codec.Ratio, GlobalStep: uint32(o.Step),
	}
}

// Exchange writes what is queued, and gives each frame that arrives to handle, until
// either fails. It returns why the link ended.
func (a *Adapter) Exchange(handle func(wire.Type) error) error {
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { a.Out.Drain(a.Worker.Beat) })
	for {
		t, _, err := a.In.Next()
		if err == nil {
			err = handle(t)
		}
		if err != nil {
			return a.Out.Close(err)
		}
	}
}

// CommonFrame handles the frames that mean the same in every version, and skips
// those that are unknown.
func (a *Adapter) CommonFrame(t wire.Type) error {
	switch t {
	case wire.TypeDeregister:
		return ErrLeft
	case wire.TypeError:
		m := new(wire.Error)
		if err := a.In.Decode(m, handshake.MaxControl); err != nil {
			return err
		}
		return m
	}
	a.Post(Incident{status.CountUnknownFrame, fmt.Sprintf("skipped unknown %v from %s", t, a.Worker.Name)})
	return nil
}

// A Breach is a frame that was out of turn. It ends its link.
type Breach string

func (b Breach) Error() string { return string(b) }
