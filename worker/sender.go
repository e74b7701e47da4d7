package worker

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/swarm/swarm/wire"
)

// lastWords is how long a failing link is left open for a last frame.
const lastWords = 500 * time.Millisecond

// A sender writes frames to a link, for any number of goroutines. After a failed
// write it sends nothing more, and leaves the failure for the link's reader to
// report: the coordinator's last frame, which says why, may still be waiting there.
type sender struct {
	mu     sync.Mutex
	link   stampedLink
	frames *wire.Writer
	broken error
}

// A stampedLink knows when bytes last went into it.
type stampedLink struct {
	io.WriteCloser
	wrote time.Time
}

func (l *stampedLink) Write(p []byte) (int, error) {
	n, err := l.WriteCloser.Write(p)
	l.wrote = time.Now()
	return n, err
}

func newSender(link io.WriteCloser) *sender {
	s := &sender{link: stampedLink{WriteCloser: link}}
	s.frames = wire.NewWriter(&s.link)
	return s
}

// write adds a frame, which may wait in a buffer for the next send.
func (s *sender) write(m wire.Message) error { return s.put(m, s.frames.Write) }

// send puts a frame on the link, behind any that are waiting.
func (s *sender) send(m wire.Message) error { return s.put(m, s.frames.Send) }

func (s *sender) put(m wire.Message, how func(wire.Message) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return s.broken
	}
	s.broken = how(m)
	if s.broken != nil {
		time.AfterFunc(lastWords, func() { _ = s.link.Close() })
	}
	return s.broken
}

// silence returns the time since bytes last went into the link. It waits for a
// write that is under way.
func (s *sender) silence() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.link.wrote)
}

// pulse keeps the link from being silent for longer than interval while the worker
// is active, until ctx ends. That is how a coordinator tells a slow worker from one
// that is paused or cut off.
func (s *sender) pulse(ctx context.Context, interval time.Duration, active func() bool) {
	for {
		pause := interval
		if silence := s.silence(); silence < interval {
			pause -= silence
		} else if active() {
			_ = s.send(wire.Empty(wire.TypeHeartbeatAck))
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}
