package coordinator

import (
	"cmp"
	"errors"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// grant queues a lease and its samples behind p's deltas.
func (r *run) grant(p *peer, l *schedule.Lease) {
	m := &wire.Lease{
		Ticket:   wire.Ticket{Incarnation: r.incarnation, Step: r.model.Step, Lease: l.ID},
		Evaluate: l.Evaluate, Samples: l.Len(), Accumulation: l.Accumulation,
		Codec: uint8(p.uplink.Kind), Bits: uint8(p.uplink.Bits), Ratio: p.uplink.Ratio, Feedback: r.feedback(0),
	}
	if p.uplink.Kind == compress.TopK {
		m.Feedback = r.feedback(r.job.Defaults.ErrorFeedback)
	}

	// A step's samples depend on the seed and the position alone.
	s := r.shape.Load()
	set, seed, first := s.train, r.Seed, r.progress.Position+int64(l.Start)
	if l.Evaluate {
		set, seed, first = s.eval, 0, int64(l.Start)
	}
	m.Seed = seed ^ uint64(first+1)*0x9E3779B97F4A7C15
	number := func(i int) int64 { return set.Draw(seed, first+int64(i)) }
	options := samples.Options{NumbersOnly: p.hello.OwnData, Zstd: p.row.down.slow()}
	p.out.queue(parcel{send: func(w *sender) error {
		err := samples.Write(w.write, set, m.Samples, number, options)
		if errors.Is(err, samples.ErrUnreadable) { // no other worker would fare better
			r.post(func() { r.fail(err) })
		}
		if err != nil {
			return err
		}
		return w.write(m)
	}})
	p.granted[l.ID] = m.Ticket

	if !p.leased && !l.Evaluate && !l.Trial() {
		p.leased = true
		why := map[schedule.Policy]string{schedule.Profile: "its profile's", schedule.Even: "an equal share"}[r.policy]
		speed, _ := r.sched.Speed(p.id)
		r.tellBoth(p, "%s starts with batch %d x accumulation %d for %d of the step's %d samples, %s; codec %v",
			p.row.Name, min(p.row.BatchSize, l.Len()), l.Accumulation, l.Len(), r.round.size,
			cmp.Or(why, "as it measures "+status.Figure(speed)+" samples/s"), p.uplink.Kind)
	}
}
