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
	shape, workers := r.nextShape()
	if shape.Batch < max(r.model.description.MinBatch, 1) {
		return false
	}
	g := &r.progress
	g.Batch = shape.Batch
	rd := &round{
		task: schedule.Train, draw: draw{data: r.model.train, seed: r.plan.Seed, position: g.Position, size: shape.Batch},
		shape: shape, workers: workers,
	}
	if shape.LocalSteps > 0 {
		r.planLocalSteps(rd)
	}
	r.rounds.headStart = headStart{}
	r.feeder.excuse(rd.task)
	r.fleet.chooseCodecs(rd.task, rd.size)
	r.tellRecipe(shape, workers)
	r.rounds.begin(rd)
	r.checkpointIfDue()
	return true
}

// planLocalSteps makes rd a round of local steps. It continues the last round's head start,
// unless that is as much as all of it.
func (r *Run) planLocalSteps(rd *round) {
	g, epoch := &r.progress, r.model.epoch()
	g.Steps, rd.rates = r.plan.Rates(*g, rd.shape, rd.shape.Pace(rd.workers), epoch)
	rd.task, rd.optimizer, rd.size = schedule.StepLocally, r.plan.Optimizer, len(rd.rates)*rd.shape.Batch
	rd.next = headStart{rates: r.plan.HeadStart(*g, rd.shape, rd.workers, epoch), blocks: make(map[*member]*block)}
	if h := r.rounds.headStart; h.size > 0 && h.size < rd.size && len(h.rates) < len(rd.rates) {
		rd.begun = h
		copy(rd.rates, h.rates)
	}
}

// checkTakers abandons a round of a kind that no worker is left to take, so that it is
// done in another way.
func (r *Run) checkTakers() {
	switch open := r.rounds.open; {
	case open == nil || open.covered:
	case open.task == schedule.Evaluate && !r.fleet.canEvaluate(), open.task == schedule.StepLocally && !r.fleet.anyTakes(open.task):
		r.rounds.abandon()
	case open.task == schedule.Evaluate && !r.fleet.anyTakes(schedule.StepLocally):
		r.feeder.excuse(open.task) // Those who could not take local steps are all that is left.
	}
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
		what := fmt.Sprintf("step %d", r.model.Step+1)
		if open.task == schedule.Evaluate {
			what = fmt.Sprintf("the evaluation of step %d", r.model.Step)
		}
		r.fail(fmt.Errorf("%s failed on every worker; %s", what, status.PrintableLines(fmt.Sprint(open.fault))))
	case open.task == schedule.Evaluate:
		r.evaluationNotFinite()
	default:
		r.diverged(errors.New("its loss or gradient is not finite on every worker"))
	}
}

// step turns a covered round into a step of the model, or into its local steps.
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
	seconds := rd.seconds(covered, r.feeder.pace)
	update := learner.Update{LocalSteps: len(rd.rates), Momentum: rd.shape.Outer, Codec: r.fleet.codecs.downlink}
	steps := g.Steps
	if update.LocalSteps == 0 {
		steps, update.Rate = r.plan.Next(*g, recipe.Round{Samples: rd.samples, Seconds: seconds, Pace: r.history.pace}, r.model.epoch())
	}
	r.feeder.restSlowLinks(rd.number, seconds)
	deltaBytes, err := r.feeder.sendDelta(g.Step+rd.steps(), func(out *wire.Writer) (int64, uint64, error) {
		plain, err := r.model.Update(update, out)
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
	r.beginEpoch()
	r.claim()

	now := r.clock.Now()
	seconds = rd.seconds(now, r.feeder.pace)
	// Each step has a line. Those of one round share its loss and its time, and the last has its bytes.
	line := rundir.Line{Loss: loss, Samples: rd.samples / rd.steps(), Seconds: seconds / float64(rd.steps()), LearningRate: update.Rate}
	for i := range rd.steps() {
		r.writeLine()
		line.Step = g.Step + i + 1
		if update.LocalSteps > 0 {
			line.LearningRate = float64(rd.rates[i])
		}
		if line.Step == r.model.Step {
			line.GradientBytes, line.DeltaBytes = rd.bytes, deltaBytes
		}
		r.history.addStep(line)
		r.evaluation.line = new(line)
	}
	g.Step, g.Steps, g.Loss, g.Rate = r.model.Step, steps, loss, line.LearningRate
	g.Position += rd.leased
	g.Samples += rd.samples
	g.TrainSeconds += seconds
	r.fleet.ledger.credit(rd.shares, rd.samples)
	r.history.addRound(status.Round{Step: g.Step, Seconds: seconds, OptimizerSeconds: (now - covered).Seconds(), Lanes: rd.lanes})
	r.shaper.observe(rd, seconds)
	r.rounds.headStart = rd.next
	r.feeder.pace = r.history.pace * float64(rd.steps())
	r.announceProgress()

	r.evaluation.due = r.wantsEvaluation()
	if !r.evaluation.due {
		r.writeLine()
	}
}
