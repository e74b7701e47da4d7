package worker

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/wire"
)

func TestFarewellIsTrue(t *testing.T) {
	for want, welcomes := range map[string][2]handshake.Welcome{
		"the run is over; laptop-2 did 507 samples of it":      {{Run: "a", Samples: 100}, {Run: "a", Name: "laptop-2", Samples: 500}},
		"the run is over; laptop did 7 samples of it":          {{Run: "a", Samples: 100}, {Run: "b"}},
		"laptop has done 14 samples since this process joined": {{}, {}},
	} {
		s := newStage(t, Config{Model: newFixedEngine()})
		for i, w := range welcomes {
			l := s.join(w)
			for _, samples := range []int{3, 4, 50} { // All three are out before any is settled.
				l.lease(samples)
				l.answer()
			}
			l.send(&wire.Settle{Lease: 1, Committed: true}, &wire.Settle{Lease: 2, Committed: true}, &wire.Settle{Lease: 3})
			if i == 1 {
				l.send(shutdown)
			}
			l.hangUp()
		}
		if err := s.wait(); err != nil {
			t.Error(err)
		}
		wantText(t, &s.log, want)
	}
}

func TestFinishedRunBuildsNoEngine(t *testing.T) {
	e := newFixedEngine()
	s := newStage(t, Config{Model: e})
	l := s.accept(handshake.Welcome{Run: "a", Samples: 570, Over: true})
	l.send(shutdown)
	if err := s.wait(); err != nil || e.tasks.Load() > 0 || !slices.Equal(l.hello.Capabilities, handshake.Capabilities()) {
		t.Errorf("got %v after %d tasks, and capabilities %v", err, e.tasks.Load(), l.hello.Capabilities)
	}
	wantText(t, &s.log, "the run had already finished; laptop did 570 samples of it")
}

func TestOlderCoordinatorIsServedWithAWarning(t *testing.T) {
	s := newStage(t, Config{Model: newFixedEngine()})
	for _, c := range []struct {
		run             string
		epoch, warnings int
	}{{"a", 2, 0}, {"a", 3, 0}, {"a", 2, 1}, {"b", 1, 1}} {
		l := s.join(handshake.Welcome{Run: c.run, Epoch: int64(c.epoch)})
		l.commit(1)
		l.hangUp()
		if got := strings.Count(s.log.String(), "is older"); got != c.warnings {
			t.Errorf("after %+v there are %d warnings", c, got)
		}
	}
}

func TestPulsesComeDuringALeaseUntilItIsCancelled(t *testing.T) {
	e := newFixedEngine()
	e.leased = func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	l := newStage(t, Config{Model: e}).join(handshake.Welcome{Pulse: time.Nanosecond})
	lease := l.lease(1)
	for range 10 { // Arriving bytes alone would earn only a few.
		if got := l.next(); got != wire.TypeHeartbeatAck {
			t.Fatalf("got %v, want a pulse", got)
		}
	}
	l.send(&wire.Settle{Lease: lease})
	if result, _ := l.answer(); result.Outcome != wire.Cancelled {
		t.Errorf("got %+v", result)
	}
}

func TestResidualGoesOutOnceAndOnlyInItsOwnRun(t *testing.T) {
	s := newStage(t, Config{Model: newFixedEngine()})
	l := s.join(handshake.Welcome{Run: "a", Feedback: true})
	l.commit(1) // The gradient is 8, 5, 1, so this leaves 0, 5, 1.

	l.snapshot(1, make([]float32, 3))
	first, second := l.lease(1), l.lease(1)
	_, a := l.answer()
	_, b := l.answer()
	l.send(&wire.Settle{Lease: first, Committed: true}, &wire.Settle{Lease: second, Committed: true})
	l.hangUp() // They leave 8, 0, 2 and 0, 5, 1.

	l = s.join(handshake.Welcome{Run: "a", Feedback: true})
	c := l.commit(1)
	l.hangUp()

	l = s.join(handshake.Welcome{Run: "b", Feedback: true})
	l.snapshot(1, make([]float32, 3))
	d := l.commit(1)
	if got, want := [][3]float32{a, b, c, d}, [][3]float32{{0, 10, 0}, {8, 0, 0}, {16, 0, 0}, {8, 0, 0}}; !slices.Equal(got, want) {
		t.Errorf("it sent %v, want %v", got, want)
	}
}

func TestLeaseForAnotherStepIsCancelled(t *testing.T) {
	l := newStage(t, Config{Model: newFixedEngine()}).join(handshake.Welcome{})
	l.step++
	l.lease(1)
	if result, _ := l.answer(); result.Outcome != wire.Cancelled {
		t.Errorf("got %+v", result)
	}
}

func TestCrashedEngineIsRebuiltUntilItKeepsCrashing(t *testing.T) {
	const script = `import os, torch
def build_model(): return torch.nn.Linear(3, 1, bias=False)
def build_dataset(split): return torch.ones(9, 3)
def loss(model, batch):
    if os.path.exists(%q): os._exit(9)
    return model(batch).mean()
`
	for _, kind := range []string{"Go", "Python"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			poison := filepath.Join(dir, "poison") // While it exists, a task kills the engine.
			e := newFixedEngine()
			e.leased = func(context.Context) error {
				if _, err := os.Stat(poison); err == nil {
					return torch.ErrExited
				}
				return nil
			}
			c := Config{Model: e}
			if kind == "Python" {
				c = Config{Python: testenv.Python(t), Script: writeFile(t, filepath.Join(dir, "script.py"), fmt.Appendf(nil, script, poison))}
			}
			s := newStage(t, c)
			for crash := range 1 + maxCrashes {
				l := s.accept(handshake.Welcome{})
				if ready := l.ready(); ready.Step != noStep || (ready.Script != nil) != (kind == "Python") {
					t.Fatalf("after %d crashes it is ready with %+v", crash, ready)
				}
				l.snapshot(0, make([]float32, 3))
				if crash == 1 {
					l.commit(2) // A lease that is done forgives the crashes before it.
				}
				writeFile(t, poison, nil)
				l.lease(2)
				// The next link is not welcomed, and so builds nothing, until the poison is gone.
				if result, _ := l.answer(); result.Outcome != wire.Failed {
					t.Fatalf("got %+v", result)
				}
				l.must(os.Remove(poison))
				if crash == maxCrashes && expect[wire.Error](l).Code != wire.CodeModelFailed {
					t.Error("the coordinator is not told that the model has failed")
				}
			}
			wantText(t, s.wait(), torch.ErrExited.Error())
		})
	}
}

func TestLoRAJobTrainsWithNoCache(t *testing.T) {
	spec := loraSpec()
	frozen, weights := make([]float32, spec.Layout().Len(engine.Frozen)/4), make([]float32, spec.Layout().Len(engine.Trained))
	for i := range frozen {
		frozen[i] = rand.Float32() - 0.5
	}
	content := raw.Bytes(frozen)
	loss := func(t *testing.T, c Config, wantInMemory bool) float64 {
		s := newStage(t, c)
		l := s.accept(handshake.Welcome{Spec: spec})
		l.offer(wire.Offer{Frozen: true}, content, 1000)
		l.hangUp()
		l = s.accept(handshake.Welcome{Spec: spec})
		if from := l.offer(wire.Offer{Frozen: true}, content, len(content)); from != 1000 {
			t.Errorf("the transfer resumed at byte %d", from)
		}
		if tiers := l.ready().Tiers; (tiers.DiskTensors == 0) != wantInMemory || strings.Contains(s.log.String(), "in memory") != wantInMemory {
			t.Errorf("its tensors lie in %+v", tiers)
		}
		l.snapshot(0, weights)
		record := []byte{1, 2, 3, 4, 5} // a byte for each token
		l.send(&wire.Samples{Data: append([]byte{0, byte(len(record))}, record...)}, &wire.Lease{Ticket: wire.Ticket{Lease: 1}, Samples: 1, Accumulation: 1})
		for l.next() == wire.TypePiece {
		}
		var result wire.Result
		l.must(l.in.Decode(&result, handshake.MaxControl))
		if result.Outcome != wire.Done {
			t.Fatalf("got %+v", result)
		}
		return result.Loss
	}
	want := loss(t, Config{CacheDir: t.TempDir()}, false)
	for _, kind := range []string{"native", "torch"} {
		t.Run(kind, func(t *testing.T) {
			c := Config{CacheDir: unusableDir(t), Engine: kind}
			if kind == "torch" {
				c.Python = testenv.Python(t)
			}
			if got := loss(t, c, true); !(math.Abs(got-want) <= 1e-4*want) {
				t.Errorf("the loss is %v, and %v with a cache", got, want)
			}
		})
	}
}
