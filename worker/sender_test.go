package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/swarm/swarm/wire"
)

// A timedLink notes the millisecond of each write.
type timedLink struct {
	opened time.Time
	writes []int64
}

func (l *timedLink) Close() error { return nil }

func (l *timedLink) Write(p []byte) (int, error) {
	l.writes = append(l.writes, time.Since(l.opened).Milliseconds())
	return len(p), nil
}

func TestPulseFillsOnlyTheSilencesOfAnActiveWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &timedLink{opened: time.Now()}
		s := newSender(link)
		var active atomic.Bool
		ctx, stop := context.WithCancel(t.Context())
		go s.pulse(ctx, 100*time.Millisecond, active.Load)
		at := func(ms time.Duration) { time.Sleep(time.Until(link.opened.Add(ms * time.Millisecond))) }

		at(250)
		active.Store(true)
		at(450)
		_ = s.send(&wire.Vitals{}) // This puts off the pulse at 500.
		at(600)
		_ = s.write(&wire.Piece{}) // This only waits in the buffer, and puts off nothing.
		at(700)
		active.Store(false)
		at(2000)
		stop()
		synctest.Wait()
		if want := []int64{300, 400, 450, 550, 650}; !slices.Equal(link.writes, want) {
			t.Errorf("it wrote at %v ms, want %v", link.writes, want)
		}
	})
}
