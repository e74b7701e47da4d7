package simulate

import (
	"fmt"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/replication"
	"github.com/swarm/swarm/internal/round/schedule"
)

// A machine that has been sent this many snapshots' worth without catching up has a link
// that cannot outrun the deltas.
const maxChase = 4

// A delta is the change that a training round made. Replication counts those rounds as its steps.
type delta struct {
	step    int64 // that it leads to
	codec   compress.Codec
	written float64 // when the coordinator has made its last byte
}

func (m *machine) replicaID() replication.WorkerID { return replication.WorkerID(m.id) }

// replica returns the weights as the latest training round left them.
func (r *run) replica() replication.Replica { return replication.Replica{Step: int64(len(r.deltas))} }

// join takes in a machine, which builds its engine once it has any frozen tensors.
func (r *run) join(m *machine) {
	m.link.Uplink = r.codecs.rule.Uplinks[0]
	m.link.RoundTrip = duration(m.down.latency + m.up.latency)
	r.sched.Join(m.id, m.member(0))
	r.replicas.Join(m.replicaID())
	if r.FrozenBytes == 0 {
		m.warmUp()
	}
	r.feed(m)
}

// enlist starts sending weights to a machine whose engine is warm.
func (r *run) enlist(m *machine, speed float64) {
	m.enlisted = true
	r.sched.Join(m.id, m.member(speed))
	r.codecs.links[m.id] = &m.link
	r.tune(m)
	r.replicas.Start(m.replicaID(), replication.Replica{Step: replication.NoReplica}, false)
	r.feed(m)
}

// feed sends m whatever it next needs, and tells the scheduler whether a lease may follow.
func (r *run) feed(m *machine) {
	id := m.replicaID()
	if !m.resting() && r.replicas.Behind(id) && r.losingChase(m) {
		r.rest(m, SlowLink)
	}
	if !m.resting() {
		r.replicas.Supply(r.at(), id)
	}
	for _, a := range r.replicas.Actions() {
		switch a.Kind {
		case replication.OfferFrozen:
			must(r.replicas.Fetched(r.at(), id, 0))
			m.send(r.FrozenBytes, func(done func()) {
				m.warmUp()
				done()
			})
		case replication.OfferSnapshot:
			must(r.replicas.Fetched(r.at(), id, 0))
			r.sendWeights(m, delta{step: a.Step, codec: exact})
		case replication.SendDelta:
			r.sendWeights(m, r.deltas[a.Step-1])
		}
	}
	m.current = !m.resting() && r.replicas.Current(id)
	r.sched.SetReady(m.id, m.current)
}

func (r *run) feedAll() {
	for _, m := range r.machines {
		r.feed(m)
	}
}

func (r *run) takeSnapshot() {
	r.replicas.SetSnapshot(r.replica())
	r.feedAll()
}

// sendDelta starts the delta of the open round on its way, while the coordinator is still
// writing it for that many seconds.
func (r *run) sendDelta(writing float64) {
	codec := r.codecs.downlink
	r.deltas = append(r.deltas, delta{r.replica().Step + 1, codec, r.now + writing})
	r.replicas.BeginDelta(r.replica().Step, codec == exact)
	r.feedAll()
	r.replicas.EndDelta(duration(r.now+writing), codec.Estimate(r.Values), 0)
}

// sendWeights sends a delta or a snapshot. A machine decodes the pieces as they arrive.
func (r *run) sendWeights(m *machine, d delta) {
	sent, decoding := r.now, r.coding(m.Costs, d.codec)
	m.send(d.codec.Estimate(r.Values), func(done func()) {
		m.lead.began += decoding
		busy := max(sent+decoding-r.now, 0)
		if m.Direct { // It has the coordinator's cores, so it must take its turn.
			busy = decoding
		}
		r.after(max(d.written-r.now, 0)+busy, func() {
			m.tell(func(at time.Duration) { r.acked(m, d.step, duration(busy), at) })
			done()
		})
	})
}

// acked takes m's word, which came at that time, on its oldest transfer.
func (r *run) acked(m *machine, step int64, busy, at time.Duration) {
	t, _, err := r.replicas.Acked(m.replicaID(), replication.Replica{Step: step})
	must(t, err)
	if took := at - t.Sent; t.Sent > 0 {
		m.link.Down.Observe(at, t.Bytes, max(took-busy, took/4))
	}
	if m.onTrip && !t.Snapshot && t.Sent >= m.computedAt {
		m.trip, m.onTrip = follow(m.trip, (at-m.computedAt).Seconds()), false
	}
	if t.Snapshot {
		m.snapshotTook = at - t.Offered
		r.tune(m)
	}
	r.feed(m)
}

// must panics if replication has refused an answer, which a simulated machine never gives out of turn.
func must(_ replication.Transfer, err error) {
	if err != nil {
		panic(fmt.Sprint("simulate: ", err))
	}
}

// losingChase reports whether deltas are made faster than m's link can take them.
func (r *run) losingChase(m *machine) bool {
	downlinks, id := r.codecs.rule.Downlinks, m.replicaID()
	chased, smallest := r.replicas.Chased(id), downlinks[len(downlinks)-1]
	return chased > maxChase || chased > 0 && r.replicas.Lag(id) != 1 && r.deltaOutlasts(m, smallest, r.roundSeconds)
}

// deltaOutlasts reports whether a delta in that codec takes m's link more than seconds.
func (r *run) deltaOutlasts(m *machine, codec compress.Codec, seconds float64) bool {
	down := m.link.Down
	return seconds > 0 && down.Rate() > 0 && down.Time(codec.Estimate(r.Values)).Seconds() > seconds
}

// restSlowLinks stands by those who had no part in the open round, and whose links would
// still be busy with its delta two rounds later.
func (r *run) restSlowLinks() {
	if r.Policy != schedule.Balanced {
		return
	}
	for _, m := range r.machines {
		if m.enlisted && !m.resting() && r.open.parts[m.id].samples == 0 && r.deltaOutlasts(m, r.codecs.downlink, 2*(r.now-r.open.opened)) {
			r.rest(m, SlowLink)
		}
	}
}

// rest stands m by unless the run needs it, and reports whether it did.
func (r *run) rest(m *machine, why Reason) bool {
	if !r.sched.Rest(r.at(), m.id, 10*m.snapshotTook) {
		return false
	}
	m.standby, m.idle = true, why
	return true
}
