package run

import (
	"cmp"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// grant sends m a lease of the open round.
func (rs *rounds) grant(m *member, l *schedule.Lease) {
	if rs.open == nil { // An earlier action has ended the run.
		return
	}
	d, codec := rs.open.draw, m.row.link.Uplink
	feedback := rs.codecs.Feedback
	if l.Task == schedule.StepLocally {
		feedback = 0
	}
	if codec.Kind == compress.Grid && m.Tasks&schedule.StepLocally == 0 { // The codec came with local steps.
		codec = compress.Codec{Kind: compress.QSGD, Bits: 4}
	}
	first := d.position + int64(l.Start)
	ticket := wire.Ticket{Incarnation: rs.incarnation, Step: rs.model.Step, Lease: l.ID}
	rs.tickets[l.ID] = ticket
	m.Send(peer.Lease{
		Lease: wire.Lease{
			Ticket: ticket, Evaluate: l.Task == schedule.Evaluate, Samples: l.Len(), Accumulation: l.Accumulation,
			Seed:  d.seed ^ uint64(first+1)*0x9E3779B97F4A7C15,
			Codec: uint8(codec.Kind), Bits: uint8(codec.Bits), Ratio: codec.Ratio, Feedback: feedback,
		},
		Data: d.data, Number: func(i int) int64 { return d.data.Draw(d.seed, first+int64(i)) }, Pack: m.row.link.Down.Slow(),
		Rates: rs.open.rates, Optimizer: rs.open.optimizer, Momentum: float32(rs.open.shape.Inner),
	})

	if !m.toldLease && l.Task != schedule.Evaluate && !l.Trial() {
		m.toldLease = true
		why := map[schedule.Policy]string{schedule.Profile: "its profile's", schedule.Even: "an equal share"}[rs.policy]
		steps := int(rs.open.steps())
		speed, _ := rs.sched.Speed(m.id)
		rs.tellBoth(m, "%s starts with batch %d x accumulation %d for %d of the round's %d samples, %s; codec %v",
			m.Name, min(m.row.BatchSize, l.Len()/steps), accumulation(m, l, steps), l.Len(), d.size,
			cmp.Or(why, "as it measures "+status.Figure(speed)+" samples/s"), codec.Kind)
	}
}

// accumulation returns the micro-batches in each of a lease's steps.
func accumulation(m *member, l *schedule.Lease, steps int) int {
	if steps == 1 {
		return l.Accumulation
	}
	return (l.Len()/steps + m.row.BatchSize - 1) / m.row.BatchSize
}
