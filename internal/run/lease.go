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
	rd := rs.open
	if rd == nil { // An earlier action has ended the run.
		return
	}
	if rd.offsets == nil && rd.begun.size > 0 { // The scheduler has just divided the round.
		rd.offsets = rd.begun.deal(rd.size, rs.sched.Continued(), rs.members)
	}
	codec := m.row.link.Uplink
	if codec.Kind >= compress.Grid && m.Tasks&schedule.StepLocally == 0 { // These codecs came with local steps.
		codec = compress.Codec{Kind: compress.QSGD, Bits: 4}
	}
	d, ticket := rd.draw, wire.Ticket{Incarnation: rs.incarnation, Step: rs.model.Step, Lease: l.ID}
	rs.tickets[l.ID] = ticket
	lease := wire.LocalLease{Lease: wire.Lease{
		Ticket: ticket, Evaluate: l.Task == schedule.Evaluate, Samples: l.Len(), Accumulation: l.Accumulation,
		Seed:  d.seed ^ uint64(d.position+int64(l.Start)+1)*0x9E3779B97F4A7C15,
		Codec: uint8(codec.Kind), Bits: uint8(codec.Bits), Ratio: codec.Ratio, Feedback: rs.codecs.Feedback,
	}}
	var next block
	if l.Task == schedule.StepLocally {
		lease.Feedback, lease.Optimizer, lease.Momentum, lease.Rates = 0, string(rd.optimizer), float32(rd.shape.Inner), rd.rates
		if l.Begun > 0 {
			lease.Continues, lease.Carry, lease.Rates = true, float32(rd.shape.Carry), rd.rates[len(rd.begun.rates):]
		}
		// The lease's own batch also makes up for the worker being early or late, and that is then done.
		speed, _ := rs.sched.Speed(m.id)
		batch := max(min(rd.shape.BatchFor(speed, rd.workers), 2*float64(l.Len())/float64(len(rd.rates))), float64(rs.model.description.MinBatch), 1)
		if b := rd.next.give(m, l, batch, rd.size); b != nil {
			next, lease.NextSamples, lease.NextRates = *b, b.size, rd.next.rates
		}
	}
	own := l.Len() - l.Begun
	m.Send(peer.Lease{
		LocalLease: lease, Count: own + next.size, Data: d.data, Pack: m.row.link.Down.Slow() || rs.codecs.savesBytes(),
		Number: func(i int) int64 {
			if i < own {
				return d.number(l.Start + l.Begun + i)
			}
			return d.data.Draw(d.seed, d.position+int64(d.size+next.offset+i-own))
		},
	})
	rs.tellFirstLease(m, l, codec)
}

func (rs *rounds) tellFirstLease(m *member, l *schedule.Lease, codec compress.Codec) {
	if m.toldLease || l.Task == schedule.Evaluate || l.Trial() {
		return
	}
	m.toldLease = true
	why := map[schedule.Policy]string{schedule.Profile: "its profile's", schedule.Even: "an equal share"}[rs.policy]
	steps := int(rs.open.steps())
	speed, _ := rs.sched.Speed(m.id)
	rs.tellBoth(m, "%s starts with batch %d x accumulation %d for %d of the round's %d samples, %s; codec %v",
		m.Name, min(m.row.BatchSize, l.Len()/steps), accumulation(m, l, steps), l.Len(), rs.open.size,
		cmp.Or(why, "as it measures "+status.Figure(speed)+" samples/s"), codec.Kind)
}

// accumulation returns the micro-batches in each of a lease's steps.
func accumulation(m *member, l *schedule.Lease, steps int) int {
	if steps == 1 {
		return l.Accumulation
	}
	return (l.Len()/steps + m.row.BatchSize - 1) / m.row.BatchSize
}
