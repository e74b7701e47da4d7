package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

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

	// These are floors under what a coordinator asks for.
	minTimeout = 100 * time.Millisecond
	minPulse   = 20 * time.Millisecond
)

// A session is one link. Its own goroutine reads, and may start one task beside
// that: building the engine, or a lease. The task owns the model until wait
// returns, so a frame that needs the model waits, and one that cancels does not. A lease
// may leave a headStart running, which only deltas can come beside.
type session struct {
	member *member
	log    zerolog.Logger
	conn   *link.Conn
	in     *wire.Reader
	out    *sender
	end    context.CancelCauseFunc

	credentials *link.Credentials
	gossipKey   []byte // from the token, if there is one

	welcome   handshake.Welcome
	blueprint blueprint

	task       sync.WaitGroup
	cancelTask context.CancelFunc
	working    atomic.Int32 // counts the task, and the reader while it acts on a frame

	// These are the reader's own.
	latestLease   int64 // the latest that has come
	latestDropped int64 // the latest that the coordinator does not want
	pile          samples.Pile
	piece         wire.Piece
	transfer      *transfer     // nil unless chunks are due
	busy          time.Duration // spent not reading, since the last acknowledgement

	// Gossip passes on the replica's step, and the samples a second of the last lease.
	step, speed atomic.Int64
}

func newSession(m *member, conn *link.Conn, credentials *link.Credentials, gossipKey []byte) *session {
	return &session{
		member: m, log: m.log, conn: conn, credentials: credentials, gossipKey: gossipKey,
		in: wire.NewReader(conn), out: newSender(conn), cancelTask: func() {},
	}
}

// A complaint is a failure on this side that the coordinator should hear of. It is fatal.
type complaint struct {
	error
	code wire.Code
}

func (c complaint) Unwrap() error { return fatal{c.error} }

// run returns how long the session was part of the run, and why it ended.
func (s *session) run(parent context.Context) (joined time.Duration, err error) {
	ctx, end := context.WithCancelCause(parent)
	s.end = end
	var hangingUp sync.WaitGroup
	defer hangingUp.Wait()
	hangingUp.Go(func() {
		<-ctx.Done()
		s.hangUp(context.Cause(ctx), parent.Err() != nil)
	})

	if err := s.register(); err != nil {
		end(err)
		return 0, context.Cause(ctx)
	}
	began := time.Now()
	s.serve(ctx)
	err = context.Cause(ctx)
	if errors.Is(err, io.EOF) {
		err = errors.New("it closed the link")
	}
	return max(time.Since(began), 1), err
}

// serve acts on frames until the session ends, and then waits for all that it started.
func (s *session) serve(ctx context.Context) {
	var signs sync.WaitGroup
	signs.Go(func() { s.beat(ctx) })
	signs.Go(func() {
		if err := s.member.route.lookOut(ctx, s.conn, s.credentials, s.welcome.Timeout/handshake.BeatsPerTimeout); err != nil {
			s.end(err)
		}
	})
	if s.welcome.Pulse > 0 {
		interval := max(s.welcome.Pulse, minPulse)
		active := func() bool { return s.working.Load() > 0 || s.conn.Quiet() < interval }
		signs.Go(func() { s.out.pulse(ctx, interval, active) })
	}
	err := s.prepare(ctx)
	for err == nil {
		err = s.frame(ctx)
	}
	s.end(err)
	s.task.Wait()
	s.member.model.reclaim()
	signs.Wait()
	s.member.frozen.release()
	s.member.residual.linkEnded()
}

// hangUp says why the link ends, if the reason is on this side, and closes it.
func (s *session) hangUp(cause error, leaving bool) {
	timer := time.AfterFunc(lastWords, func() { _ = s.conn.Close() })
	defer timer.Stop()
	if c, ok := errors.AsType[complaint](cause); ok {
		_ = s.out.send(handshake.Error(c.code, c.Error()))
	} else if leaving {
		_ = s.out.send(wire.Empty(wire.TypeDeregister))
	}
	_ = s.conn.Close()
}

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
			s.log.Info().Msg(status.Printable(string(m.Text)))
			return nil
		})
	case wire.TypeStanding:
		return s.hearStanding()
	case wire.TypeSettle:
		var m wire.Settle
		return s.decode(&m, handshake.MaxControl, func() error { return s.settle(m) })
	case wire.TypeOffer:
		var m wire.Offer
		return s.decode(&m, handshake.MaxControl, func() error { return s.offered(ctx, m) })
	case wire.TypeChunk:
		var m wire.Chunk
		return s.decode(&m, replica.MaxPieceFrame, func() error { return s.chunk(m.Data) })
	case wire.TypeSamples:
		var m wire.Samples
		return s.decode(&m, samples.MaxFrame(s.pile.Format), func() error { return s.pile.Add(&m) })
	case wire.TypeFetch, wire.TypePiece, wire.TypeBuffer, wire.TypeDeltaEnd, wire.TypeLease, wire.TypeLocalLease:
		return s.modelFrame(ctx, t)
	case wire.TypeHeartbeatAck:
	default:
		s.log.Debug().Msgf("skipped unknown %v", t)
	}
	return nil
}

// modelFrame acts on a frame that needs the model, once no task has it.
func (s *session) modelFrame(ctx context.Context, t wire.Type) error {
	s.wait()
	model := s.member.model
	if model == nil {
		return fmt.Errorf("%v came before the engine was ready", t)
	}
	switch t {
	case wire.TypePiece:
		return s.decode(&s.piece, replica.MaxPieceFrame, func() error {
			defer s.busySince(time.Now())
			if err := model.replica.applyPiece(s.piece); err != nil { // The checksum will differ, and bring a snapshot.
				s.log.Warn().Msgf("cannot apply a delta: %v", err)
			}
			return nil
		})
	case wire.TypeBuffer:
		var m wire.Buffer
		return s.decode(&m, replica.MaxPieceFrame, func() error { return model.replica.applyBuffer(m) })
	case wire.TypeDeltaEnd:
		var m wire.DeltaEnd
		return s.decode(&m, handshake.MaxControl, func() error { return s.endDelta(model.replica, m) })
	case wire.TypeLease:
		var m wire.Lease
		return s.decode(&m, handshake.MaxControl, func() error { return s.startLease(ctx, model, wire.LocalLease{Lease: m}) })
	case wire.TypeLocalLease:
		var m wire.LocalLease
		return s.decode(&m, handshake.MaxControl, func() error { return s.startLocalLease(ctx, model, m) })
	default:
		return s.supply(ctx, model.replica)
	}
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
	s.cancelTask = cancel
	s.working.Add(1)
	s.task.Go(func() {
		defer s.working.Add(-1)
		defer cancel()
		if err := task(ctx); err != nil {
			s.end(err)
		}
	})
}

// wait returns once no task is running.
func (s *session) wait() {
	defer s.busySince(time.Now())
	s.task.Wait()
}

func (s *session) busySince(began time.Time) { s.busy += time.Since(began) }

// beat sends vitals until ctx ends.
func (s *session) beat(ctx context.Context) {
	var load profile.Load
	var read time.Time
	for {
		if time.Since(read) >= readLoadEvery {
			before := load.GPUProblem
			load = profile.ReadLoad(ctx, s.member.device.gpu.UUID)
			if load.GPUProblem != before && load.GPUProblem != "" {
				s.log.Warn().Msgf("the GPU reports a fault: %s", load.GPUProblem)
			}
			read = time.Now()
			s.member.gossip.SetLoad(gossip.Load{Step: s.step.Load(), SamplesPerSecond: int(s.speed.Load()), Celsius: int(load.Celsius)})
		}
		_ = s.out.send(&wire.Vitals{ProcessBytes: load.ProcessBytes, Celsius: float32(load.Celsius), GPULoad: float32(load.GPULoad), Throttled: load.Throttled})
		if !sleep(ctx, s.welcome.Timeout/handshake.BeatsPerTimeout) {
			return
		}
	}
}
