package fleetsim

import (
	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
)

const (
	jitter     = 0.05 // of a lease's compute time, either way
	frameBytes = 100  // a lease or a result, beside its payload
)

// codingTime is the seconds per value that a Xeon's core takes to encode or decode.
var codingTime = map[compress.Kind]float64{compress.None: 1e-9, compress.FP16: 1e-9, compress.LowBit: 4.4e-9}

// A device is a kind of machine.
type device struct {
	name     string
	gflops   float64 // sustained in training
	batch    int
	slowness float64 // at coding, against a Xeon's core
}

// A machine is a simulated worker, and the coordinator's end of its link.
type machine struct {
	*fleet
	device
	id    schedule.WorkerID
	speed float64 // samples per second

	link              autocodec.Link
	tunedFor          [2]compress.Codec
	outbox, inbox     lane
	resting           bool
	step              int  // of its replica, once all that is queued has arrived
	unacked           int  // deltas and snapshots
	fetching          bool // a snapshot
	snapshotTook      float64
	lastShare, shares int // the last step that it had a part in, and how many it has
}

// A lane does tasks one at a time. Each calls done when it is.
type lane struct{ tasks []func(done func()) }

func (l *lane) add(task func(done func())) {
	if l.tasks = append(l.tasks, task); len(l.tasks) == 1 {
		task(l.next)
	}
}

func (l *lane) next() {
	if l.tasks = l.tasks[1:]; len(l.tasks) > 0 {
		l.tasks[0](l.next)
	}
}

// send queues bytes for m, which acts on them after all that came before.
func (m *machine) send(bytes int64, act func(done func())) {
	m.outbox.add(func(done func()) {
		m.down.send(bytes, func() {
			m.after(m.down.latency, func() { m.inbox.add(act) })
			done()
		})
	})
}

func (m *machine) coding(c compress.Codec) float64 {
	return m.slowness * codingTime[c.Kind] * float64(m.rule.Values)
}

// sendWeights sends a delta or a snapshot.
func (m *machine) sendWeights(c compress.Codec, acked func()) {
	bytes, sent, alone := c.Estimate(m.rule.Values), m.now, m.unacked == 0
	m.unacked++
	m.send(bytes, func(done func()) {
		m.after(m.coding(c), func() {
			took := m.now - sent - m.coding(c) + m.up.latency
			m.tell(func() {
				if m.unacked--; alone {
					m.link.Down.Observe(m.at(), bytes, duration(took))
				}
				acked()
			})
			done()
		})
	})
}

// sendLease has m compute l, unless it hears between micro-batches that l is dropped.
func (m *machine) sendLease(l *schedule.Lease) {
	codec := m.link.Uplink
	perSample := (1 + jitter*(2*m.rng.Float64()-1)) / m.speed
	m.send(frameBytes+int64(l.Len())*m.sampleBytes, func(done func()) {
		report := schedule.Report{Lease: l.ID, Norm: 1}
		answer := func() {
			m.tell(func() { m.sched.Report(m.at(), report) })
			done()
		}
		var compute func(batches int)
		compute = func(batches int) {
			report.Compute = duration(float64(report.Samples) * perSample)
			switch {
			case l.Settled():
				report.Outcome = schedule.Cancelled
				answer()
			case batches > 0:
				n := (l.Len() - report.Samples + batches - 1) / batches
				report.Samples += n
				m.after(float64(n)*perSample, func() { compute(batches - 1) })
			default:
				m.after(m.coding(codec), func() { m.upload(codec, answer) })
			}
		}
		compute(l.Accumulation)
	})
}

func (m *machine) upload(c compress.Codec, done func()) {
	bytes, began := c.Estimate(m.rule.Values), m.now
	m.up.send(frameBytes+bytes, func() {
		m.link.ObserveUpload(m.at(), bytes, duration(m.now-began))
		done()
	})
}
