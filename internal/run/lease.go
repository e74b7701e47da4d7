package run

import (
	"cmp"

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
	first := d.position + int64(l.Start)
	ticket := wire.Ticket{Incarnation: rs.incarnation, Step: rs.model.Step, Lease: l.ID}
	rs.tickets[l.ID] = ticket
	m.Send(peer.Lease{
		Lease: wire.Lease{
			Ticket: ticket, Evaluate: l.Task == schedule.Evaluate, Samples: l.Len(), Accumulation: l.Accumulation,
			Seed:  d.seed ^ uint64(first+1)*0x9E3779B97F4A7C15,
			Codec: uint8(codec.Kind), Bits: uint8(codec.Bits), Ratio: codec.Ratio, Feedback: rs.codecs.Feedback,
		},
		Data: d.data, Number: func(i int) int64 { return d.data.Draw(d.seed, first+int64(i)) }, Pack: m.row.link.Down.Slow(),
	})

	if !m.toldLease && l.Task == schedule.Train && !l.Trial() {
		m.toldLease = true
		why := map[schedule.Policy]string{schedule.Profile: "its profile's", schedule.Even: "an equal share"}[rs.policy]
		speed, _ := rs.sched.Speed(m.id)
		rs.tellBoth(m, "%s starts with batch %d x accumulation %d for %d of the step's %d samples, %s; codec %v",
			m.Name, min(m.row.BatchSize, l.Len()), l.Accumulation, l.Len(), d.size,
			cmp.Or(why, "as it measures "+status.Figure(speed)+" samples/s"), codec.Kind)
	}
}
