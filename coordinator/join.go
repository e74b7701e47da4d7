package coordinator

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/wire"
)

func refusal(code wire.Code, format string, args ...any) *wire.Error {
	return &wire.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// join admits a worker, or returns the *wire.Error that turns it away.
func (r *run) join(p *peer, m wire.Register) error {
	name, v1 := status.Printable(cmp.Or(m.ID, "worker")), m.Version == wire.Version1
	for _, old := range r.roster.named(name) {
		switch other := old.peer; {
		case other == nil:
		case v1 && other.legacy != nil && other.legacy.id == m.ID:
			return refusal(wire.CodeDuplicateID, "the id %q is already registered", name)
		case !v1 && p.hello.Session != "" && other.hello.Session == p.hello.Session:
			r.leave(other, errors.New("it has dialled again"))
		case other.silent && len(r.peers) >= r.MaxWorkers: // as after a power cut
			r.leave(other, errors.New("another of its name needs its place"))
		}
	}
	switch external := r.job.Spec.External(); {
	case len(r.peers) >= r.MaxWorkers:
		return refusal(wire.CodeTooManyWorkers, "the run has its limit of %d workers; raise the coordinator's --max-workers", r.MaxWorkers)
	case m.SuggestedBatch > handshake.MaxBatch:
		return refusal(wire.CodeRefused, "a batch of %d is over the limit of %d", m.SuggestedBatch, handshake.MaxBatch)
	case v1 && (external || !r.shape.Load().fitsLegacy()):
		return refusal(wire.CodeRefused, "protocol version 1 cannot carry this run's model; use swarm worker")
	case external && !p.hello.OwnModel:
		return refusal(wire.CodeRefused, "this run's model is defined by its workers; give this one --script")
	case !external && p.hello.OwnModel:
		return refusal(wire.CodeRefused, "this run trains %.80s, not a model of the worker's own; leave out --script, or give the coordinator --model torch", r.job.Spec.Name)
	}

	r.lastID++
	p.id, p.profile = r.lastID, min(profile.Profile(m.Profile), profile.Unknown)
	p.following.step, p.uplink, p.granted = noReplica, r.uplinks[0], make(map[int64]wire.Ticket)
	batch := cmp.Or(int(m.SuggestedBatch), p.profile.Batch())
	p.quota = min(batch*p.profile.Accumulation(), handshake.MaxLease)
	r.peers[p.id] = p
	r.roster.seat(p, name, m, batch)

	ack := &wire.RegisterAck{
		Accepted: true, TotalShards: uint32(len(r.peers)), Batch: uint32(batch), Accumulation: uint32(p.profile.Accumulation()),
		Compression: uint32(r.legacyCodec().Kind), TopKRatio: r.legacyCodec().Ratio, GlobalStep: uint32(r.progress.Step),
	}
	if v1 {
		r.joinLegacy(p, m.ID, ack)
	} else {
		ack.Tail = handshake.Encode(handshake.Welcome{
			Incarnation: r.incarnation, Name: p.row.Name, Spec: r.job.Spec, Seed: r.Seed,
			Timeout: r.HeartbeatTimeout, GossipPort: int(r.gossip.Address().Port()), Insecure: r.Insecure,
		})
	}
	p.out.urgent(ack)
	r.sched.Join(p.id, schedule.Member{Name: p.row.Name, Batch: batch, Quota: p.quota, Free: v1})
	if r.dismissing {
		r.sendHome(p)
	}
	if r.over {
		return nil
	}
	r.announce(p, m.SuggestedBatch > 0)
	if p.aside = p.row.aside; p.aside != "" {
		r.sched.SetAside(p.id)
	}
	r.feed(p)
	return nil
}

// announce says what a new worker is, and what it is assigned and why.
func (r *run) announce(p *peer, ownBatch bool) {
	is, batch := "is", "its profile's"
	if p.hello.Playing {
		is = "plays"
	}
	if ownBatch {
		batch = "its own choice"
	}
	accumulation, codec := fmt.Sprintf("%d, its profile's", p.profile.Accumulation()), r.Compress
	switch {
	case p.legacy != nil:
		accumulation, codec = accumulation+" (protocol version 1)", r.legacyCodec().Kind.String()
	case r.policy == schedule.Balanced:
		accumulation = "retuned each round to its speed"
	case r.policy == schedule.Even:
		accumulation = "to make an equal share"
	}
	r.tellBoth(p, "%s joined from %v and %s profile %v (batch %d x accumulation %d); assigned batch %d, %s, and accumulation %s; codec %s",
		p.row.Name, p.conn.RemoteAddr().IP, is, p.profile, p.profile.Batch(), p.profile.Accumulation(), p.row.BatchSize, batch, accumulation, codec)
}

// readied takes p's word that its engine is warm.
func (r *run) readied(p *peer, ready *handshake.Ready) error {
	d := ready.Engine
	switch {
	case p.ready != nil:
		return errors.New("it said twice that it was ready")
	case ready.Batch < 1 || ready.Batch > handshake.MaxBatch || d.MinBatch > ready.Batch || !(ready.Speed > 1e-6 && ready.Speed < 1e12):
		return fmt.Errorf("it claims batch %d at %g samples/s", ready.Batch, ready.Speed)
	case r.job.Spec.External() && (d.TrainSamples < 1 || d.EvalSamples < 0):
		r.turnAway(p, errors.New("its training set is empty"))
		return nil
	}
	p.ready = ready
	for _, warning := range ready.Warnings[:min(len(ready.Warnings), 8)] {
		r.warnf("%s: %.400s", p.row.Name, status.Printable(warning))
	}
	if ready.Batch < p.row.BatchSize {
		r.notef("%s has memory for a batch of %d, not %d", p.row.Name, ready.Batch, p.row.BatchSize)
	}
	p.row.describe(ready)
	if r.model == nil {
		r.askForModel()
	} else {
		r.enlist(p)
	}
	return nil
}

// enlist starts feeding a ready worker, if its model is the run's.
func (r *run) enlist(p *peer) {
	ready := p.ready
	if err := r.shape.Load().mismatch(ready.Engine); err != nil {
		r.turnAway(p, err)
		return
	}
	ready.Engine.Layout, p.enlisted = nil, true // the shape has it
	if m := r.model; ready.Step == m.Step && ready.Checksum == m.Checksum || r.deltas.knows(ready.Step, ready.Checksum) {
		p.following.step = ready.Step
	}
	for _, twin := range r.peers {
		if twin.row.Hardware.ID == p.row.Hardware.ID && twin.enlisted && twin.hello.Threads == p.hello.Threads && twin != p {
			r.speeds.remember(twin, r.sched)
			break
		}
	}
	r.sched.Join(p.id, schedule.Member{Name: p.row.Name, Batch: ready.Batch, Quota: p.quota, Speed: r.speeds.guess(p)})
	r.tune(p, true)
	r.feed(p)
	r.rememberGossip()
}

// turnAway tells a worker that has joined why it cannot stay. It hangs up itself.
func (r *run) turnAway(p *peer, why error) {
	p.ready, p.aside = nil, printable(why)
	r.progress.Counts[countRefusedLink]++
	r.warnf("refused %s: %s", p.row.Name, p.aside)
	r.sched.SetAside(p.id)
	p.out.urgent(handshake.Error(wire.CodeRefused, "the coordinator refuses this worker: "+why.Error()))
}
