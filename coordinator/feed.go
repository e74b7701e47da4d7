package coordinator

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/wire"
)

const (
	noReplica = -1

	// A worker that has been sent this many snapshots' worth without catching up
	// has a link that cannot outrun the deltas.
	maxChase = 4
)

// A following is how far a worker's replica has been brought.
type following struct {
	hasFrozen    bool
	offered      *content // and not yet fetched
	offeredAt    time.Duration
	snapshotTook time.Duration
	step         int64      // once everything queued has arrived; or noReplica
	unacked      []transfer // oldest first
	chase        int64      // bytes sent since it was last up to date
}

// A transfer is a delta or a snapshot on its way.
type transfer struct {
	delta *delta // or else a snapshot, with:
	bytes int64
	sum   uint64

	sent time.Duration // 0 if it waited behind another, and so measures nothing
}

func (t transfer) outcome() (bytes int64, checksum uint64) {
	if t.delta != nil {
		return t.delta.size, t.delta.checksum
	}
	return t.bytes, t.sum
}

// feed sends p whatever it next needs to reach the present step, and tells the
// scheduler whether a lease may follow.
func (r *run) feed(p *peer) {
	if p.legacy != nil {
		r.feedLegacy(p)
		return
	}
	s, f := r.shape.Load(), &p.following
	switch {
	case s == nil || r.over || p.resting() || f.offered != nil:
	case s.frozen != nil && !f.hasFrozen:
		if p.enlisted || !r.job.Spec.External() { // a built-in engine is built on them
			r.offer(p, s.frozen)
		}
	case p.enlisted && len(f.unacked) < 2 && f.step != r.headStep():
		r.sendUpdates(p)
	}
	p.current = p.enlisted && !p.resting() && f.step == r.headStep() && (len(f.unacked) == 0 || len(f.unacked) == 1 && f.unacked[0].delta != nil)
	r.sched.SetReady(p.id, p.current)
}

// headStep is the model's step, or the next while its delta is being written.
func (r *run) headStep() int64 {
	if n := len(r.deltas); n > 0 {
		return r.deltas[n-1].step
	}
	return r.model.Step
}

func (r *run) sendUpdates(p *peer) {
	f := &p.following
	deltas := r.deltas.since(f.step)
	behind := f.step != r.headStep()-1
	smallest := r.downlinks[len(r.downlinks)-1]
	losing := f.chase > maxChase*r.model.ReplicaBytes() || behind && f.chase > 0 && r.outrun(p, smallest, r.history.pace)
	if losing && r.rest(p) {
		return
	}
	if deltas == nil && len(f.unacked) == 0 && r.headStep() == r.model.Step {
		if snapshot := r.needSnapshot(); snapshot != nil {
			r.offer(p, snapshot)
		}
	}
	for _, d := range deltas {
		p.out.queue(d.parcel())
		f.queued(r.now(), d.step, transfer{delta: d})
	}
}

func (f *following) queued(now time.Duration, step int64, t transfer) {
	if len(f.unacked) == 0 {
		t.sent = now
	}
	f.step, f.unacked = step, append(f.unacked, t)
}

// outrun reports whether a delta in that codec takes p's link more than seconds.
func (r *run) outrun(p *peer, codec compress.Codec, seconds float64) bool {
	return seconds > 0 && p.row.down.rate > 0 && p.row.down.time(codec.Estimate(len(r.model.Weights))).Seconds() > seconds
}

// restHopeless stands by those who had no part in a round, and whose links would
// still be busy with its delta two rounds later.
func (r *run) restHopeless(round *round) {
	for _, p := range r.peers {
		if r.policy == schedule.Balanced && p.enlisted && !p.resting() && p.row.round != round.number && r.outrun(p, r.downlink, 2*r.trainTime(round)) {
			r.rest(p)
		}
	}
}

// rest stands p by for its link's sake, unless the run needs it.
func (r *run) rest(p *peer) bool {
	// Each try begins with a snapshot, which should leave a shared link mostly free.
	if !r.sched.Rest(r.now(), p.id, 10*p.following.snapshotTook) {
		return false
	}
	p.standby = fmt.Sprintf("it takes in %s/s, too little to keep up with the weights' changes; a larger --global-batch would give it the time",
		humanize.Bytes(uint64(p.row.down.rate)))
	if len(r.downlinks) == 1 && r.Compress != "lowbit" {
		p.standby += ", and --compress lowbit would send it far less"
	}
	return true
}

func (r *run) offer(p *peer, c *content) {
	p.following.offered, p.following.offeredAt = c.retain(), r.now()
	p.out.frame(&c.Offer)
}

// fetched sends what p was offered.
func (r *run) fetched(p *peer, m wire.Fetch) error {
	f := &p.following
	c := f.offered
	if c == nil || m.ID != c.ID || m.Offset > c.Size {
		return errors.New("it fetched what was not offered")
	}
	f.offered = nil
	p.out.queue(c.parcel(m.Offset))
	if c.Frozen {
		f.hasFrozen = true
	} else {
		p.roundTrip = min(r.now()-f.offeredAt, time.Second)
		f.queued(r.now(), c.Step, transfer{bytes: c.Size - m.Offset, sum: c.checksum})
	}
	r.feed(p)
	return nil
}

// acked takes p's word on its oldest transfer.
func (r *run) acked(p *peer, m wire.Replica, at time.Duration) error {
	f := &p.following
	if len(f.unacked) == 0 {
		return errors.New("it acknowledged what was not sent")
	}
	t := f.unacked[0]
	f.unacked = f.unacked[1:]
	bytes, checksum := t.outcome()
	if t.sent > 0 {
		if t.delta != nil { // what left while the optimizer ran cost the round nothing
			t.sent = max(t.sent, t.delta.closedAt)
		}
		took := at - t.sent
		p.row.down.observe(at, bytes, max(took-m.Busy, took/4))
	}
	if f.chase += bytes; m.Step == r.model.Step {
		f.chase = 0
	}
	if m.Checksum != checksum && f.step != noReplica {
		f.step = noReplica
		r.progress.Counts[countResync]++
		r.warnf("%s's copy of the weights differs at step %d; sending it a fresh one", p.row.Name, m.Step)
		r.sched.Blame(p.id)
	}
	if t.delta == nil {
		f.snapshotTook = at - f.offeredAt
		r.tune(p, true)
	}
	r.feed(p)
	return nil
}
