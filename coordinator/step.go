package coordinator

import (
	"errors"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// step turns a covered round into a step of the model.
func (r *run) step(round *round) {
	covered := r.now()
	loss := round.hearsay
	if round.leased > 0 {
		loss = round.loss / max(round.terms, 1)
	}
	if err := r.health.observe(r.model.Step, loss, round.leased > 0); err != nil {
		r.diverged(err)
		return
	}
	r.retarget(round.samples, r.trainTime(round))
	rate := optim.Rate(r.plan.LR, r.model.Step+1, r.progress.Steps)
	r.chooseCodecs()
	r.restHopeless(round)
	d, err := r.update(rate)
	if errors.Is(err, learner.ErrOverflow) {
		r.diverged(err)
		return
	} else if err != nil {
		r.fail(err)
		return
	}

	seconds := r.trainTime(round)
	g := &r.progress
	g.Step, g.Loss, g.Rate = r.model.Step, loss, rate
	g.Position += round.leased
	g.Samples += round.samples
	g.TrainSeconds += seconds
	for _, p := range r.peers {
		p.row.Share = 0
	}
	for _, s := range round.shares {
		s.row.Samples += int64(s.samples)
		s.row.Share += float64(s.samples) / float64(round.samples)
	}
	r.history.addRound(status.Round{Step: g.Step, Seconds: seconds, OptimizerSeconds: (r.now() - covered).Seconds(), Lanes: round.lanes})
	r.line = &rundir.Line{
		Step: g.Step, Loss: loss, Samples: round.samples, Seconds: seconds, LearningRate: rate,
		GradientBytes: round.bytes, DeltaBytes: d.size,
	}
	r.history.addStep(*r.line)
	if r.evalDue = r.wantsEvaluation(); !r.evalDue {
		r.writeLine()
	}
}

// trainTime returns the seconds since round opened, less those without workers.
func (r *run) trainTime(round *round) float64 {
	now := r.now()
	return max(now-round.opened-(r.waiting.total(now)-round.stalled), 1).Seconds()
}

// update runs the optimizer. The delta is queued for the workers first, and
// leaves as it is written.
func (r *run) update(rate float64) (*delta, error) {
	r.readers.Wait()
	d := newDelta(r.model.Step+1, r.downlink.Kind == compress.None, r.deltaPool)
	r.deltas.add(d)
	receivers := int64(0)
	for _, p := range r.peers {
		if p.legacy == nil {
			r.feed(p)
		}
		if p.following.step == d.step {
			receivers++
		}
	}
	plain, err := r.model.Update(rate, r.downlink, wire.NewWriter(d))
	d.close(r.now(), r.model.Checksum)
	if err != nil {
		return nil, err
	}

	r.progress.Traffic.Coded += receivers * d.size
	r.progress.Traffic.Plain += receivers * plain
	r.deltas.trim(r.model.ReplicaBytes())
	r.expireSnapshot()
	for _, p := range r.peers {
		if p.following.step != d.step {
			r.feed(p) // no snapshot could be taken until now
		}
	}
	return d, nil
}

func (r *run) writeLine() {
	if r.line == nil {
		return
	}
	if err := r.metrics.Append(*r.line); err != nil {
		r.refused(countFailedSave, "cannot write the metrics: %v", err)
	}
	r.line = nil
}
