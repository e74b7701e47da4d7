package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/wire"
)

const (
	readLoadEvery = 5 * time.Second
	minTimeout    = 100 * time.Millisecond
	minPulse      = 20 * time.Millisecond
)

// A session is one link. Its own goroutine reads, and may start one task beside
// that: building the engine, or a lease. The task owns the model until wait
// returns, so a frame that needs the model waits, and one that cancels does not.
type session struct {
	*member
	conn    *link.Conn
	token   *link.Token
	in      *wire.Reader
	welcome handshake.Welcome
	frozen  int64 // bytes of a built-in model's frozen weights
	batch   int   // as assigned
	end     context.CancelCauseFunc

	*sender
	working atomic.Int32 // counts the task, and the reader while it acts on a frame

	task      sync.WaitGroup
	cancel    context.CancelFunc // the task's
	lease     int64              // the latest that was started
	unsettled map[int64]int      // the samples of each training lease that has been started and not settled
	dropped   int64              // the latest that the coordinator does not want

	pile     samples.Pile
	piece    wire.Piece
	fetching *fetching
	busy     time.Duration // not reading, since the last acknowledgement

	// For gossip.
	step, speed atomic.Int64
}

func newSession(m *member, conn *link.Conn, token *link.Token) *session {
	return &session{member: m, conn: conn, token: token, in: wire.NewReader(conn), sender: newSender(conn), unsettled: map[int64]int{}, cancel: func() {}}
}

// run returns how long the session was part of the run, and why it ended.
func (s *session) run(parent context.Context) (joined time.Duration, err error) {
	ctx, end := context.WithCancelCause(parent)
	s.end = end
	defer end(nil)
	var hangingUp sync.WaitGroup
	defer hangingUp.Wait()
	hangingUp.Go(func() {
		<-ctx.Done()
		timer := time.AfterFunc(lastWords, func() { _ = s.conn.Close() })
		defer timer.Stop()
		if c, ok := errors.AsType[complaint](context.Cause(ctx)); ok {
			_ = s.send(handshake.Error(c.code, c.Error()))
		} else if parent.Err() != nil {
			_ = s.send(wire.Empty(wire.TypeDeregister))
		}
		_ = s.conn.Close()
	})

	if err = s.register(); err == nil {
		began := time.Now()
		var beating sync.WaitGroup
		beating.Go(func() { s.beat(ctx) })
		if s.welcome.Pulse > 0 {
			interval := max(s.welcome.Pulse, minPulse)
			beating.Go(func() {
				s.pulse(ctx, interval, func() bool { return s.working.Load() > 0 || s.conn.Quiet() < interval })
			})
		}
		if !s.welcome.Over {
			err = s.prepare(ctx)
		}
		for err == nil {
			err = s.frame(ctx)
		}
		end(err)
		s.task.Wait()
		beating.Wait()
		s.fetching.close()
		joined = time.Since(began)
	}
	end(err)
	if err = context.Cause(ctx); joined > 0 && errors.Is(err, io.EOF) {
		err = errors.New("it closed the link")
	}
	return joined, err
}

// A complaint is a failure on this side that the coordinator should hear of.
type complaint struct {
	error
	code wire.Code
}

func (c complaint) Unwrap() error { return fatal{c.error} }

// frame reads one frame and acts on it.
func (s *session) frame(ctx context.Context) error {
	t, _, err := s.in.Next()
	if err != nil {
		return err
	}
	s.working.Add(1)
	defer s.working.Add(-1)
	switch t {
	case wire.TypeShutdown:
		return errRunOver
	case wire.TypeError:
		return s.refusal()
	case wire.TypeNotice:
		var m wire.Notice
		return s.decode(&m, handshake.MaxControl, func() error {
			s.Log.Info().Msg(status.Printable(string(m.Text)))
			return nil
		})
	case wire.TypeSettle:
		var m wire.Settle
		return s.decode(&m, handshake.MaxControl, func() error { return s.settle(m) })
	case wire.TypeOffer:
		var m wire.Offer
		return s.decode(&m, handshake.MaxControl, func() error { return s.offered(ctx, m) })
	case wire.TypeChunk:
		var m wire.Chunk
		return s.decode(&m, replica.MaxPieceFrame, func() error { return s.chunk(ctx, m.Data) })
	case wire.TypeSamples:
		var m wire.Samples
		return s.decode(&m, samples.MaxFrame(s.pile.Format), func() error { return s.pile.Add(&m) })
	case wire.TypeFetch, wire.TypePiece, wire.TypeBuffer, wire.TypeDeltaEnd, wire.TypeLease:
		if s.wait(); s.model == nil {
			return fmt.Errorf("%v came before the engine was ready", t)
		}
		return s.modelFrame(ctx, t)
	case wire.TypeHeartbeatAck:
	default:
		s.Log.Debug().Msgf("skipped unknown %v", t)
	}
	return nil
}

// modelFrame acts on a frame that needs the model, which no task now has.
func (s *session) modelFrame(ctx context.Context, t wire.Type) error {
	switch t {
	case wire.TypePiece:
		if err := s.in.Decode(&s.piece, replica.MaxPieceFrame); err != nil {
			return err
		}
		defer s.busySince(time.Now())
		if err := s.model.applyPiece(s.piece); err != nil { // the checksum will differ, and bring a snapshot
			s.Log.Warn().Msgf("cannot apply a delta: %v", err)
		}
		return nil
	case wire.TypeBuffer:
		var m wire.Buffer
		return s.decode(&m, replica.MaxPieceFrame, func() error { return s.model.applyBuffer(m) })
	case wire.TypeDeltaEnd:
		var m wire.DeltaEnd
		return s.decode(&m, handshake.MaxControl, func() error { return s.acknowledge(m.Step, &m.Checksum) })
	case wire.TypeLease:
		var m wire.Lease
		return s.decode(&m, handshake.MaxControl, func() error { return s.startLease(ctx, m) })
	}
	if s.model.used && s.Model == nil {
		s.dropModel() // the next link builds another
		return errors.New("it has begun a new run, which needs the script's first weights")
	}
	s.start(ctx, func(context.Context) error { return s.supply() })
	return nil
}

func (s *session) decode(m wire.Message, limit int, act func() error) error {
	if err := s.in.Decode(m, limit); err != nil {
		return err
	}
	return act()
}

// start runs a task. Its error ends the session.
func (s *session) start(ctx context.Context, task func(context.Context) error) {
	ctx, cancel := context.WithCancel(ctx)
	s.cancel = cancel
	s.working.Add(1)
	s.task.Go(func() {
		defer s.working.Add(-1)
		defer cancel()
		if err := task(ctx); err != nil {
			s.end(err)
		}
	})
}

func (s *session) wait() {
	defer s.busySince(time.Now())
	s.task.Wait()
}

func (s *session) busySince(began time.Time) { s.busy += time.Since(began) }

// beat sends vitals until ctx ends.
func (s *session) beat(ctx context.Context) {
	var load profile.Load
	for read := (time.Time{}); ; {
		if time.Since(read) >= readLoadEvery {
			load, read = profile.ReadLoad(ctx, s.device.gpu.UUID), time.Now()
			s.gossip.SetLoad(gossip.Load{Step: s.step.Load(), SamplesPerSecond: int(s.speed.Load()), Celsius: int(load.Celsius)})
		}
		_ = s.send(&wire.Vitals{ProcessBytes: load.ProcessBytes, Celsius: float32(load.Celsius), GPULoad: float32(load.GPULoad), Throttled: load.Throttled})
		if !sleep(ctx, s.welcome.Timeout/handshake.BeatsPerTimeout) {
			return
		}
	}
}
