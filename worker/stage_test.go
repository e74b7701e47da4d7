package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/wire"
)

const patience = 2 * time.Minute

// A transcript is a log that a test may read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, part) {
			t.Errorf("got %q, want it to hold %q", text, part)
		}
	}
}

// A fixedEngine has three weights, whose gradient is always the same.
type fixedEngine struct {
	state  engine.State
	leased func(context.Context) error // if not nil, runs in each training lease
	tasks  atomic.Int64
}

func newFixedEngine() *fixedEngine {
	return &fixedEngine{state: engine.State{Weights: make([]float32, 3), Gradient: make([]float32, 3)}}
}

func (e *fixedEngine) Describe() engine.Description {
	return engine.Description{Layout: engine.Layout{{Name: "w", Shape: []int{3}, DType: engine.F32, Role: engine.Trained}}, TrainSamples: 100}
}
func (e *fixedEngine) State() engine.State { return e.state }
func (e *fixedEngine) Close() error        { return nil }

func (e *fixedEngine) Run(ctx context.Context, task engine.Task) (r engine.Result, err error) {
	e.tasks.Add(1)
	if task.Finished != nil && e.leased != nil {
		err = e.leased(ctx)
	}
	copy(e.state.Gradient, []float32{8, 5, 1})
	for _, batch := range task.Batches {
		r.Samples += len(batch)
	}
	r.Terms = int64(r.Samples)
	return r, err
}

// A stage is a worker, and a place on loopback where the test plays its coordinator.
type stage struct {
	t        *testing.T
	listener *net.TCPListener
	log      transcript
	done     chan struct{}
	err      error
}

func newStage(t *testing.T, c Config) *stage {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := &stage{t: t, listener: listener, done: make(chan struct{})}
	c.Coordinator, c.Insecure, c.Name, c.Device, c.Threads, c.Log = listener.Addr().String(), true, "laptop", "cpu", 1, zerolog.New(&s.log)
	c.StateDir = cmp.Or(c.StateDir, t.TempDir())
	go func() {
		defer close(s.done)
		s.err = Run(t.Context(), c)
	}()
	t.Cleanup(func() {
		<-s.done
		_ = listener.Close()
		if t.Failed() {
			t.Logf("the worker ended with %v, and said:\n%s", s.err, &s.log)
		}
	})
	return s
}

// wait returns what Run did.
func (s *stage) wait() error {
	s.t.Helper()
	select {
	case <-s.done:
	case <-time.After(patience):
		s.t.Fatal("the worker is still running")
	}
	return s.err
}

// A scriptedLink is the coordinator's end of one link.
type scriptedLink struct {
	t *testing.T
	net.Conn
	in     *wire.Reader
	hello  handshake.Hello
	step   int64
	leases int64
}

// accept takes the worker's next link, and welcomes it.
func (s *stage) accept(w handshake.Welcome) *scriptedLink {
	s.t.Helper()
	_ = s.listener.SetDeadline(time.Now().Add(patience))
	conn, err := s.listener.Accept()
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	l := &scriptedLink{t: s.t, Conn: conn, in: wire.NewReader(conn)}
	l.must(json.Unmarshal(expect[wire.Register](l).Tail, &l.hello))
	w.Timeout = time.Hour // so the only vitals are the first
	l.send(&wire.RegisterAck{Accepted: true, Batch: 4, Tail: handshake.Encode(w)})
	return l
}

// join is accept, and then brings a model of three weights to step 0.
func (s *stage) join(w handshake.Welcome) *scriptedLink {
	s.t.Helper()
	l := s.accept(w)
	l.ready()
	l.snapshot(0, make([]float32, 3))
	return l
}

func (l *scriptedLink) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *scriptedLink) send(messages ...wire.Message) {
	l.t.Helper()
	for _, m := range messages {
		l.must(wire.NewWriter(l.Conn).Send(m))
	}
}

// next returns the type of the next frame that is not vitals.
func (l *scriptedLink) next() wire.Type {
	l.t.Helper()
	for {
		t, _, err := l.in.Next()
		l.must(err)
		if t != wire.TypeVitals {
			return t
		}
	}
}

// expect skips signs of life, and returns the next frame, which must be an M.
func expect[M any, P interface {
	*M
	wire.Message
}](l *scriptedLink) P {
	l.t.Helper()
	for l.next() == wire.TypeHeartbeatAck {
	}
	m := P(new(M))
	l.must(l.in.Decode(m, handshake.MaxJSON))
	return m
}

func (l *scriptedLink) ready() (r handshake.Ready) {
	l.t.Helper()
	l.must(json.Unmarshal(expect[wire.Ready](l).JSON, &r))
	return r
}

// offer sends what the worker fetches of the content, up to byte end, and returns where it began.
func (l *scriptedLink) offer(o wire.Offer, content []byte, end int) int {
	l.t.Helper()
	o.ID, o.Size = sha256.Sum256(content), int64(len(content))
	l.send(&o)
	from := int(expect[wire.Fetch](l).Offset)
	for chunk := range slices.Chunk(content[from:end], wire.ChunkBytes) {
		l.send(&wire.Chunk{Data: chunk})
	}
	return from
}

func (l *scriptedLink) snapshot(step int64, weights []float32) {
	l.t.Helper()
	l.offer(wire.Offer{Step: step}, raw.Bytes(weights), 4*len(weights))
	l.step = expect[wire.Replica](l).Step
}

// lease asks for the gradient of so many samples, with error feedback, of which only the largest value is sent.
func (l *scriptedLink) lease(samples int) int64 {
	l.t.Helper()
	var numbers []byte
	for i := range uint64(samples) {
		numbers = append(binary.AppendUvarint(numbers, i), 0)
	}
	l.leases++
	l.send(&wire.Samples{Data: numbers}, &wire.Lease{
		Ticket: wire.Ticket{Step: l.step, Lease: l.leases}, Samples: samples, Accumulation: 1, Codec: uint8(compress.TopK), Feedback: 1,
	})
	return l.leases
}

// answer returns the result of the oldest lease that has none, and its gradient.
func (l *scriptedLink) answer() (result wire.Result, gradient [3]float32) {
	l.t.Helper()
	for {
		switch l.next() {
		case wire.TypeHeartbeatAck:
		case wire.TypePiece:
			var piece wire.Piece
			l.must(l.in.Decode(&piece, handshake.MaxControl))
			l.must(new(compress.Decoder).Add(gradient[:], piece.Data))
		default:
			l.must(l.in.Decode(&result, handshake.MaxControl))
			return result, gradient
		}
	}
}

// commit has the worker do one lease, and commits it.
func (l *scriptedLink) commit(samples int) [3]float32 {
	l.t.Helper()
	lease := l.lease(samples)
	result, gradient := l.answer()
	if result.Outcome != wire.Done || result.Samples != samples {
		l.t.Fatalf("a lease of %d samples gave %+v", samples, result)
	}
	l.send(&wire.Settle{Lease: lease, Committed: true})
	return gradient
}

// hangUp ends the link once the worker has read all that was sent.
func (l *scriptedLink) hangUp() {
	l.t.Helper()
	l.must(l.Conn.(*net.TCPConn).CloseWrite())
	_, err := io.Copy(io.Discard, l.Conn)
	l.must(err)
}

var shutdown = wire.Empty(wire.TypeShutdown)
