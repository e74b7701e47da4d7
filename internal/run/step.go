package run

import (
	"errors"
	"fmt"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// openTrainingRound begins the next step, and reports whether it could.
func (r *Run) openTrainingRound() bool {
	size := r.plan.GlobalBatch
	if size == recipe.ProfileBatch {
		size = min(r.fleet.sched.Quota(), schedule.MaxRound)
	}
	if size < max(r.model.description.MinBatch, 1) {
		return false
	}
	r.progress.Batch = size
	r.rounds.begin(schedule.Train, draw{data: r.model.train, seed: r.plan.Seed, position: r.progress.Position, size: size})
	r.checkpointIfDue()
	return true
}

// roundCovered acts on a round whose results are all in.
func (r *Run) roundCovered() {
	switch open := r.rounds.open; {
	case open == nil: // An earlier action has ended the run.
	case open.task == schedule.Evaluate:
		r.evaluated(r.rounds.finish().totals)
	default:
		open.noteOutage(r.clock.Now(), 0, false)
		open.covered = true
	}
}

// roundFailed acts on a round that no worker can do.
func (r *Run) roundFailed() {
	open := r.rounds.open
	r.rounds.abandon()
	switch {
	case open == nil: // An earlier action has ended the run.
	case !errors.Is(open.fault, errNotFinite):
		r.fail(fmt.Errorf("step %d failed on every worker; %s", r.model.Step+1, status.PrintableLines(fmt.Sprint(open.fault))))
	case open.task == schedule.Evaluate:
		r.evaluationNotFinite()
	default:
		r.diverged(errors.New("its loss or gradient is not finite on every worker"))
	}
}

// step turns a covered round into a step of the model.
func (r *Run) step(rd *round) {
	covered, g := r.clock.Now(), &r.progress
	loss := rd.reportedLoss
	if rd.leased > 0 {
		loss = rd.meanLoss()
	}
	if err := r.health.observe(g.Step, loss, rd.leased > 0); err != nil {
		r.diverged(err)
		return
	}
	seconds := rd.seconds(covered, r.history.pace)
	steps, rate := r.plan.Next(*g, recipe.Round{Samples: rd.samples, Seconds: seconds, Pace: r.history.pace}, r.model.epoch())
	r.fleet.chooseCodecs(rd.size)
	r.feeder.restSlowLinks(rd.number, seconds)
	deltaBytes, err := r.feeder.sendDelta(g.Step+1, func(out *wire.Writer) (int64, uint64, error) {
		plain, err := r.model.Update(rate, r.fleet.codecs.downlink, out)
		return plain, r.model.Checksum, err
	})
	if err != nil { // The weights are now neither of this step nor of the last.
		r.health.broken = true
		if errors.Is(err, learner.ErrOverflow) {
			r.diverged(err)
		} else {
			r.fail(err)
		}
		return
	}
	r.claim()

	now := r.clock.Now()
	seconds = rd.seconds(now, r.history.pace)
	g.Step, g.Steps, g.Loss, g.Rate = r.model.Step, steps, loss, rate
	g.Position += rd.leased
	g.Samples += rd.samples
	g.TrainSeconds += seconds
	r.fleet.ledger.credit(rd.shares, rd.samples)
	line := rundir.Line{Step: g.Step, Loss: loss, Samples: rd.samples, Seconds: seconds, LearningRate: rate, GradientBytes: rd.bytes, DeltaBytes: deltaBytes}
	r.history.addStep(line)
	r.history.addRound(status.Round{Step: g.Step, Seconds: seconds, OptimizerSeconds: (now - covered).Seconds(), Lanes: rd.lanes})
	r.feeder.pace = r.history.pace
	r.announceProgress()

	r.evaluation.line, r.evaluation.due = &line, r.wantsEvaluation()
	if !r.evaluation.due {
		r.writeLine()
	}
}
