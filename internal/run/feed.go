package run

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/round/replication"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

const (
	// A worker that has been sent this many snapshots' worth without catching up has a
	// link that cannot outrun the deltas.
	maxChase = 4

	// A snapshot that could not be kept is tried again after this long.
	snapshotRetry = time.Second
)

// A feeder holds the bytes that keep replicas current, and sends them as package
// replication decides. It also times the links as it does so. The methods that a run
// calls before it has a model do nothing to a nil feeder.
type feeder struct {
	*fleet
	state        *replication.State
	pool         *spool.Pool
	replicaBytes int64
	pace         float64 // seconds that recent rounds have taken, or 0

	frozen   *peer.Content
	deltas   map[int64]*spool.Stream // by the step that they lead to
	snapshot *peer.Content

	// No snapshot is begun before this time, which is Never while one is being copied.
	nextSnapshot time.Duration
}

func newFeeder(m *model, f *fleet, pool *spool.Pool) *feeder {
	size := replica.Size(m.Layout)
	return &feeder{
		fleet: f, pool: pool, replicaBytes: size, frozen: m.frozen, deltas: make(map[int64]*spool.Stream),
		state: replication.New(replication.Replica{Step: m.Step, Checksum: m.Checksum}, size, m.frozen != nil),
	}
}

func (m *member) replicaID() replication.WorkerID { return replication.WorkerID(m.id) }

// join lets m have any frozen tensors, and start lets it have the rest.
func (f *feeder) join(m *member) {
	f.state.Join(m.replicaID())
	f.feed(m)
}

func (f *feeder) start(m *member) {
	f.state.Start(m.replicaID(), replication.Replica{Step: m.ready.Step, Checksum: m.ready.Checksum}, m.Volunteer())
	f.feed(m)
}

func (f *feeder) leave(m *member) {
	if f != nil {
		f.state.Leave(m.replicaID())
	}
}

func (f *feeder) wake(m *member) {
	m.standby = ""
	f.state.Forgive(m.replicaID())
	f.feed(m)
}

func (f *feeder) hasReplica(m *member) bool { return f.state.HasReplica(m.replicaID()) }

// feed sends m whatever it next needs, and tells the scheduler whether a lease may
// follow. A volunteer waits for what it has asked for, so it is always served.
func (f *feeder) feed(m *member) {
	if f == nil {
		return
	}
	id := m.replicaID()
	if !m.resting() && f.state.Behind(id) && f.losingChase(m) {
		f.rest(m)
	}
	if m.Volunteer() || !m.resting() && !f.over {
		f.state.Supply(f.clock.Now(), id)
		f.carryOut()
	}
	m.current = !m.resting() && f.state.Current(id)
	f.sched.SetReady(m.id, m.current)
}

func (f *feeder) feedAll() {
	for _, m := range f.members {
		f.feed(m)
	}
}

func (f *feeder) carryOut() {
	for _, a := range f.state.Actions() {
		switch m := f.members[schedule.WorkerID(a.Worker)]; a.Kind {
		case replication.OfferFrozen:
			m.Send(peer.Offer{Content: f.frozen})
		case replication.OfferSnapshot:
			m.Send(peer.Offer{Content: f.snapshot})
		case replication.SendDelta:
			m.Send(peer.Delta{Frames: f.deltas[a.Step]})
		case replication.FreeDelta:
			f.deltas[a.Step].Release()
			delete(f.deltas, a.Step)
		case replication.FreeSnapshot:
			f.snapshot.Release()
			f.snapshot = nil
		}
	}
}

func (f *feeder) asked(m *member) error {
	if !m.enlisted {
		return replication.ErrOutOfTurn
	}
	f.state.Ask(m.replicaID())
	f.feed(m)
	return nil
}

func (f *feeder) fetched(m *member, offset int64) error {
	now := f.clock.Now()
	t, err := f.state.Fetched(now, m.replicaID(), offset)
	if t.Snapshot && !m.Volunteer() {
		m.row.link.RoundTrip = min(now-t.Offered, time.Second)
	}
	f.feed(m)
	return err
}

// acked takes m's word, which came at that time, on its oldest transfer.
func (f *feeder) acked(m *member, ack wire.Replica, at time.Duration) error {
	if f == nil {
		return replication.ErrOutOfTurn
	}
	t, differs, err := f.state.Acked(m.replicaID(), replication.Replica{Step: ack.Step, Checksum: ack.Checksum})
	if err != nil {
		return err
	}
	if took := at - t.Sent; t.Sent > m.disturbedAt && !m.Volunteer() {
		m.row.link.Down.Observe(at, t.Bytes, max(took-ack.Busy, took/4))
	}
	if m.onTrip && !t.Snapshot && m.computedAt > m.disturbedAt && t.Sent >= m.computedAt {
		m.trip, m.onTrip = smoothFast(m.trip, (at-m.computedAt).Seconds()), false
	}
	if differs {
		f.journal.incident(status.CountResync, "%s's copy of the weights differs at step %d; sending it a fresh one", m.Name, ack.Step)
		f.sched.Blame(m.id)
	}
	if t.Snapshot && !m.Volunteer() {
		m.snapshotTook = at - t.Offered
		f.tune(m)
	}
	f.feed(m)
	return nil
}

// sendDelta queues the delta that leads to step for the workers, and then has write
// make it, so that its start leaves before its end is written. write returns the
// delta's size as float32, and the replica's checksum. sendDelta returns its real size.
func (f *feeder) sendDelta(step int64, write func(*wire.Writer) (plain int64, checksum uint64, err error)) (int64, error) {
	frames := f.pool.NewStream()
	f.deltas[step] = frames
	f.state.BeginDelta(step, f.codecs.downlink.Kind == compress.None)
	f.carryOut()
	f.feedAll()
	receivers := int64(f.count(func(m *member) bool { return m.enlisted && !m.Volunteer() && f.state.Lag(m.replicaID()) == 0 }))

	plain, checksum, err := write(wire.NewWriter(frames))
	lost := frames.Close()
	size := frames.Len()
	f.state.EndDelta(f.clock.Now(), size, checksum)
	if lost != nil { // The links that were sending it fail, and their workers dial again.
		f.journal.incident(status.CountFailedSpool, "the delta of step %d is lost, so workers need a snapshot: %v", step, lost)
		f.state.DropLog()
	}
	f.carryOut()
	f.journal.countCoded(receivers*size, receivers*plain)
	return size, err
}

func (f *feeder) wantsSnapshot() bool {
	return f.state.WantsSnapshot() && f.clock.Now() >= f.nextSnapshot
}

// takeSnapshot has the replica copied while the round goes on.
func (r *Run) takeSnapshot() {
	m, buffer := r.model, r.feeder.pool.New()
	offer, checksum := wire.Offer{Step: m.Step, Size: r.feeder.replicaBytes}, m.Checksum
	r.feeder.nextSnapshot = schedule.Never
	m.readers++
	r.helpers.Go(func() {
		_, _ = buffer.Write(raw.Bytes(m.Weights)) // A failure shows when the buffer is read.
		_, _ = buffer.Write(m.Buffers)
		r.post(modelRead{})
		content, err := peer.NewContent(offer, buffer, buffer.Release)
		if err == nil {
			content.Checksum = checksum
		}
		if !r.post(snapshotTaken{content, err}) {
			content.Release()
		}
	})
}

func (f *feeder) setSnapshot(content *peer.Content, err error) {
	f.nextSnapshot = 0
	if err != nil {
		f.journal.incident(status.CountFailedSpool, "cannot copy the weights for a worker that needs them: %v", err)
		f.nextSnapshot = f.clock.Now() + snapshotRetry
		f.state.DropLog()
		f.carryOut()
		return
	}
	f.snapshot.Release()
	f.snapshot = content
	f.state.SetSnapshot(replication.Replica{Step: content.Step, Checksum: content.Checksum})
	f.feedAll()
}

func (f *feeder) close() {
	if f != nil {
		f.state.DropLog()
		f.carryOut()
		f.frozen.Release()
	}
}

// losingChase reports whether deltas are made faster than m's link can take them.
func (f *feeder) losingChase(m *member) bool {
	chased, smallest := f.state.Chased(m.replicaID()), f.codecs.rule.Downlinks[len(f.codecs.rule.Downlinks)-1]
	return chased > maxChase || chased > 0 && f.state.Lag(m.replicaID()) != 1 && f.deltaOutlasts(m, smallest, f.pace)
}

// deltaOutlasts reports whether a delta in that codec takes m's link more than seconds.
func (f *feeder) deltaOutlasts(m *member, codec compress.Codec, seconds float64) bool {
	down := m.row.link.Down
	return seconds > 0 && down.Rate() > 0 && down.Time(codec.Estimate(f.codecs.job.Values)).Seconds() > seconds
}

// restSlowLinks stands by those who had no part in a round, and whose links would
// still be busy with its delta two rounds later.
func (f *feeder) restSlowLinks(round int64, seconds float64) {
	for _, m := range f.members {
		if f.policy == schedule.Balanced && m.enlisted && !m.resting() && m.row.lastRound != round && f.deltaOutlasts(m, f.codecs.downlink, 2*seconds) {
			f.rest(m)
		}
	}
}

// rest stands m by for its link's sake, unless the run needs it.
func (f *feeder) rest(m *member) {
	// Each try begins with a snapshot, which should leave a shared link mostly free.
	if !f.sched.Rest(f.clock.Now(), m.id, 10*m.snapshotTook) {
		return
	}
	longer, codec := status.Remedies(f.codecs.local, f.codecs.job.Muon)
	m.standby = fmt.Sprintf("it takes in %s/s, too little to keep up with the weights' changes; %s would give it the time",
		humanize.Bytes(uint64(m.row.link.Down.Rate())), longer)
	if down := f.codecs.Downlink; down != nil && down.Kind < compress.LowBit && f.codecs.Name != codec {
		m.standby += ", and --compress " + codec + " would send it far less"
	}
}
