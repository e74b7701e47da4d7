package coordinator

import (
	"cmp"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/wire"
)

const (
	legacyTimeout = 60 * time.Second
	statusEvery   = 10 * time.Second
)

// A legacy is what the adapter for version 1 workers keeps. Such a worker takes
// no leases: it fetches whole weights, and sends the mean gradient of its own
// samples whenever it has one. Nothing may come between the frames of its
// weights, so all that it is sent goes in order, and nothing is urgent.
type legacy struct {
	id       string
	shard    uint32
	toldOver atomic.Bool

	wanted   func()   // if it is waiting for weights: call once they are written
	deferred []parcel // until then
	fetched  int64    // the step of its weights, or noReplica
	running  bool     // it has been sent START
	stale    int      // ticks since its weights went out of date

	loss        float64
	askedStatus time.Duration
	held        *result // a gradient that waits for a round to open
}

func (l *legacy) discard() {
	if l.held != nil {
		l.held.release()
	}
	if l.wanted != nil {
		l.wanted()
	}
	l.held, l.wanted = nil, nil
}

// fitsLegacy reports whether version 1, which has no frozen tensors and sends
// each tensor as one frame, can carry the model.
func (s *shape) fitsLegacy() bool {
	return s.frozen == nil && !slices.ContainsFunc(s.Layout, func(t engine.Tensor) bool { return t.Len() > wire.MaxPayload/4 })
}

// legacyCodec returns the nearest to --compress that version 1 has.
func (r *run) legacyCodec() compress.Codec {
	c := r.uplinks[len(r.uplinks)/2] // under auto, fp16
	c.Ratio = cmp.Or(r.TopKRatio, 0.1)
	c.Kind = min(c.Kind, compress.QSGD)
	return c
}

func (r *run) joinLegacy(p *peer, id string, ack *wire.RegisterAck) {
	taken := make([]bool, len(r.peers))
	for _, other := range r.peers {
		if other.legacy != nil {
			ack.TotalShards = max(ack.TotalShards, other.legacy.shard+1)
			if int(other.legacy.shard) < len(taken) {
				taken[other.legacy.shard] = true
			}
		}
	}
	ack.Shard = uint32(slices.Index(taken, false))
	ack.TotalShards = max(ack.TotalShards, uint32(r.MinWorkers))
	p.legacy = &legacy{id: id, shard: ack.Shard, fetched: noReplica, askedStatus: r.now() - statusEvery*4/5}
	p.uplink = r.legacyCodec()
}

// order sends a version 1 worker a command, once it has been started.
func (p *peer) order(t wire.Type) {
	if p.legacy != nil && p.legacy.running {
		p.afterWeights(frameParcel(wire.Empty(t)))
	}
}

// afterWeights queues a parcel, but never before weights that p is waiting for.
func (p *peer) afterWeights(next parcel) {
	if l := p.legacy; l.wanted != nil {
		l.deferred = append(l.deferred, next)
	} else {
		p.out.queue(next)
	}
}

func (r *run) receiveLegacy(p *peer, in *wire.Reader) error {
	for {
		t, _, err := in.Next()
		if err == nil {
			err = r.legacyFrame(p, in, t)
		}
		if err != nil {
			return err
		}
	}
}

func (r *run) legacyFrame(p *peer, in *wire.Reader, t wire.Type) error {
	switch t {
	case wire.TypeHeartbeat:
		var m wire.Heartbeat
		return r.forward(in, p, &m, func() error {
			p.heard(m.Loss, m.SamplesPerSecond)
			p.out.frame(wire.Empty(wire.TypeHeartbeatAck))
			return nil
		})
	case wire.TypeStatus:
		var m wire.Status
		return r.forward(in, p, &m, func() error {
			p.heard(m.Loss, m.SamplesPerSecond)
			p.vitals.Store(&wire.Vitals{ProcessBytes: int64(min(m.MemoryMB, 1<<40)) << 20})
			return nil
		})
	case wire.TypeWeightsReq:
		// Reading waits for the answer, so a worker can hold only one snapshot.
		written := make(chan struct{})
		r.post(func() {
			if p.legacy.wanted = func() { close(written) }; p.gone {
				p.legacy.discard()
			} else {
				r.feedLegacy(p)
			}
		})
		select {
		case <-written:
		case <-r.done:
		}
		return nil
	case wire.TypeGradients:
		return r.receiveGradients(p, in)
	}
	return r.commonFrame(in, p, t)
}

func (p *peer) heard(loss, speed float32) {
	if finite(float64(loss)) && finite(float64(speed)) {
		p.legacy.loss, p.row.SamplesPerSecond = float64(loss), float64(max(speed, 0))
	}
}

// feedLegacy sends the weights that p has asked for, and START when it is time.
func (r *run) feedLegacy(p *peer) {
	l := p.legacy
	if l.wanted != nil && r.snapshot != nil && r.snapshot.Step != r.model.Step {
		r.dropSnapshot() // deltas are of no use to it
	}
	if l.wanted != nil {
		if snapshot := r.needSnapshot(); snapshot != nil {
			p.out.queue(r.weightsParcel(snapshot.retain(), l.wanted))
			for _, next := range l.deferred {
				p.out.queue(next)
			}
			l.wanted, l.deferred, l.fetched, l.stale = nil, nil, snapshot.Step, 0
		}
	}
	p.current = l.fetched != noReplica
	r.sched.SetReady(p.id, p.current)
	if p.current && r.started && !r.paused && !r.over && !l.running {
		l.running = true
		p.order(wire.TypeStart)
	}
}

func (r *run) weightsParcel(snapshot *content, written func()) parcel {
	model := r.model.Map
	rate := optim.Rate(r.plan.LR, snapshot.Step+1, max(r.progress.Steps, snapshot.Step+1))
	return parcel{done: func() { snapshot.release(); written() }, send: func(w *sender) error {
		meta := &wire.WeightsMeta{GlobalStep: uint32(snapshot.Step), LearningRate: float32(rate)}
		for _, t := range model.Layout {
			info := wire.TensorInfo{Name: t.Name, Dimensions: uint32(len(t.Shape)), Elements: uint64(t.Len())}
			for i, d := range t.Shape {
				info.Shape[i] = uint64(d)
			}
			meta.Tensors = append(meta.Tensors, info)
		}
		err := w.write(meta)
		for _, span := range model.Spans {
			if size := 4 * int64(span.End-span.Start); err == nil {
				err = w.out.Stream(wire.TypeWeights, io.NewSectionReader(snapshot.data, 4*int64(span.Start), size), size)
			}
		}
		return err
	}}
}

// remind asks a version 1 worker for its status now and then, and tells it to
// fetch the weights if it has not done so by itself.
func (r *run) remind(p *peer) {
	l := p.legacy
	if r.over || !l.running {
		return
	}
	if r.model.Step-l.fetched > r.MaxStaleness && l.wanted == nil {
		if l.stale++; l.stale == 2 {
			p.order(wire.TypeSync)
		}
	}
	if r.now()-l.askedStatus >= statusEvery {
		l.askedStatus = r.now()
		p.order(wire.TypeStatusRequest)
	}
}
