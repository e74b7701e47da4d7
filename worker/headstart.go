package worker

import (
	"context"
	"sync"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/wire"
)

// A headStart is the first local steps of the next lease. They are taken from the worker's
// own weights while the last lease's change and the round's delta cross the link, and
// count only if the next lease continues them.
//
// While it runs, a head start owns the engine and the optimizer, and the replica lies aside.
type headStart struct {
	series
	samples int

	running sync.WaitGroup
	pause   chan struct{} // It is nil unless the head start owns the engine.
	cancel  context.CancelFunc
	err     error
}

// newHeadStart returns the one that comes with a lease.
func newHeadStart(lease wire.LocalLease, data []engine.Sample) *headStart {
	return &headStart{samples: len(data), cancel: func() {}, series: series{
		batches: samples.Split(nil, data, len(lease.NextRates)), rates: lease.NextRates, momentum: lease.Momentum,
		seed: lease.Seed + uint64(len(lease.Rates))*stepSeed,
	}}
}

// beginHeadStart sets the steps going, if there are any. They outlast the lease's task.
func (m *model) beginHeadStart(ctx context.Context) {
	h := m.stepper.head
	if h == nil {
		return
	}
	ctx, h.cancel = context.WithCancel(context.WithoutCancel(ctx))
	h.pause = make(chan struct{})
	h.running.Go(func() {
		defer h.cancel()
		began := time.Now()
		h.err = m.takeSteps(ctx, &h.series, h.pause)
		h.total.ahead = time.Since(began)
	})
}

// takeHeadStart returns the head start for a lease that continues it. That share of the way
// which its steps have come is added to the present replica.
func (m *model) takeHeadStart(carry float32) *headStart {
	s, h := m.stepper, m.stepper.head
	m.reclaim()
	if h.taken > 0 {
		m.replica.depart(s.end, carry)
	}
	s.head = nil
	return h
}

// dropHeadStart readies the engine for a lease that begins at the replica.
func (m *model) dropHeadStart() {
	if s := m.stepper; s != nil && s.head != nil {
		s.head.cancel()
		defer func() { s.head = nil }()
	}
	m.reclaim()
}

// reclaim gives the engine the replica again. A head start ends its step in hand, and is
// kept. It does nothing to a nil model.
func (m *model) reclaim() {
	if m == nil {
		return
	}
	if s := m.stepper; s != nil && s.head != nil && s.head.pause != nil {
		h := s.head
		close(h.pause)
		h.running.Wait()
		h.pause = nil
		if h.err != nil { // A lease that continues it takes its steps afresh, and reports the fault.
			h.taken, h.total = 0, outcome{}
		}
		for i, w := range m.replica.state.Weights {
			s.end[i] = w - s.end[i]
		}
	}
	m.replica.bringBack()
}
