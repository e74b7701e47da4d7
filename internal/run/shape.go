package run

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
)

// A shaper is what a run has learnt about the shape of its rounds.
type shaper struct {
	local bool // The latest training round was of local steps.
	steps int  // in that round, or 0
	told  bool // The log has given the recipe for this kind of round.

	// overhead is the seconds that recent synchronous rounds took beyond their workers'
	// summed speed, or 0 if none has been measured.
	overhead float64
}

// observe takes in a round that took that many seconds.
func (s *shaper) observe(rd *round, seconds float64) {
	if rd.task == schedule.Train && rd.workers.Speed > 0 && !rd.interrupted {
		s.overhead = smoothFast(s.overhead, max(seconds-float64(rd.size)/rd.workers.Speed, 1e-3))
	}
}

// smoothFast is like smooth, for values that come only once in a long round.
func smoothFast(mean, value float64) float64 { return 0.7*cmp.Or(mean, value) + 0.3*value }

// survey returns the members that would take part in a kind of round: those at work, or if
// there are none, those that stand by or are still fetching the weights, which may take long.
func (r *Run) survey(task schedule.Task) (members []*member, workers []recipe.Worker) {
	f := r.fleet
	rule, sampleBytes := f.codecs.job.Rule(task), r.plan.Spec.Format.MaxRecord()
	for _, reserves := range []bool{false, true} {
		for id, l := range f.codecs.links {
			m := f.members[id]
			atWork := m.standby == "" && (r.feeder.hasReplica(m) || m.excused != "")
			if m.able() && m.tasks&task != 0 && (reserves || atWork) {
				speed, measured := f.sched.Speed(id)
				var intake float64
				if sampleBytes > 0 && !m.OwnData {
					intake = l.Down.Rate() / float64(sampleBytes)
				}
				members = append(members, m)
				workers = append(workers, recipe.Worker{Speed: speed, Overhead: rule.LeastOverhead(l).Seconds(), Intake: intake, Trip: m.trip, Guessed: !measured})
			}
		}
		if len(members) > 0 {
			break
		}
	}
	return members, workers
}

// anyTakes reports whether a member that is able to work takes such leases.
func (f *fleet) anyTakes(task schedule.Task) bool {
	return f.count(func(m *member) bool { return m.able() && m.tasks&task != 0 }) > 0
}

// muster decides which kind of round comes next, and says who would do it. Those who would
// only hinder local steps are stood by.
func (r *Run) muster() (workers recipe.Fleet, local bool) {
	p, f, epoch := r.plan, r.fleet, r.model.epoch()
	_, able := r.survey(schedule.Train)
	for _, w := range able {
		workers.Add(w, false)
	}
	volunteers := f.count(func(m *member) bool { return m.Volunteer() && m.able() })
	switch {
	case workers.Speed == 0: // Nothing measures volunteers, so they are taken to send a gradient a second.
		return recipe.Fleet{Speed: float64(f.sched.Quota()), Workers: 1}, false
	case !p.MayStepLocally() || volunteers > 0 && p.LocalSteps == recipe.AutoSteps:
		return workers, false
	}

	f.codecs.job.Workers = workers.Workers
	members, able := r.survey(schedule.StepLocally)
	team := p.Team(able, epoch)
	if !p.PrefersLocal(workers, team.Fleet, epoch, r.shaper.local) {
		return workers, false
	}
	staying := len(members)
	for _, i := range team.Left {
		if r.feeder.leaveOut(members[i], able[i], team) {
			staying--
		}
	}
	if ease := float64(len(members)) / float64(staying); team.Shared && ease > 1 {
		for _, m := range members {
			if m.standby == "" {
				m.row.link.Ease(ease)
				m.trip, m.onTrip = m.trip/ease, false
			}
		}
		team.Overhead /= ease
	}
	if f.policy == schedule.Even { // Shares are equal whatever the speeds, and nothing may follow from timing.
		team.Workers = float64(staying)
	}
	f.codecs.job.Workers = team.Workers
	return team.Fleet, true
}

// leaveOut stands by a member that is no part of the team, and reports whether it did.
func (f *feeder) leaveOut(m *member, w recipe.Worker, team recipe.Team) bool {
	if m.standby != "" || !f.sched.Rest(f.clock.Now(), m.id, 10*m.snapshotTook) {
		return false
	}
	m.standby = fmt.Sprintf("it would add %.0f%% to the samples per second, but a round's changes take %v to cross its link, so the run should reach a loss sooner without it; a longer run or a faster link would use it",
		100*w.Speed/team.Speed, brief(time.Duration(max(w.Overhead, w.Trip)*float64(time.Second))))
	return true
}

// nextShape decides the next training round, and says who would do it. Its batch is 0 if
// nobody could.
func (r *Run) nextShape() (recipe.Shape, recipe.Fleet) {
	p, s, f, epoch := &r.plan, &r.shaper, r.fleet, r.model.epoch()
	workers, local := r.muster()
	if workers.Speed == 0 {
		return recipe.Shape{}, workers
	}
	if local != s.local {
		*s = shaper{local: local}
	}
	workers.Overhead = cmp.Or(s.overhead, workers.Overhead)

	shape := p.Shape(r.progress, workers, local, epoch)
	if p.GlobalBatch == recipe.ProfileBatch {
		shape.Batch = min(f.sched.Quota(), schedule.MaxRound)
	}
	shape.LocalSteps = min(shape.LocalSteps, schedule.MaxRound/max(shape.Batch, 1))
	for _, every := range []int64{r.config.EvalEvery, r.config.CheckpointEvery} {
		if every > 0 { // A round ends on each step that is to be evaluated or saved.
			shape.LocalSteps = int(min(int64(shape.LocalSteps), every-r.progress.Step%every))
		}
	}
	s.steps = shape.LocalSteps
	if p.LR == 0 && shape.Batch > 0 {
		p.LR = p.ChooseRate(shape, workers, epoch)
	}
	return shape, workers
}

// tellRecipe says in one line how the run trains, whenever its kind of round changes.
func (r *Run) tellRecipe(shape recipe.Shape, workers recipe.Fleet) {
	if r.shaper.told {
		return
	}
	r.shaper.told = true
	p, epoch, codecs := r.plan, r.model.epoch(), r.fleet.codecs
	rounds := "synchronous rounds"
	if shape.LocalSteps > 0 && p.LocalSteps == recipe.AutoSteps {
		rounds = fmt.Sprintf("local steps, %d a round at first", shape.LocalSteps)
	} else if shape.LocalSteps > 0 {
		rounds = fmt.Sprintf("%d local steps a round", p.LocalSteps)
	}
	steps, limit := p.ExpectedSteps(shape, workers, epoch), ""
	if p.MaxEpochs > 0 && steps*float64(shape.Batch) > 0.99*p.MaxEpochs*float64(epoch) {
		limit = fmt.Sprintf("; it ends after %.1f passes over the data, since more would only memorise it (give --epochs for another number)", p.MaxEpochs)
	}
	r.journal.notef("the recipe is %s at a peak rate of %.2g, about %s steps of %d samples, %s, and codec %s%s",
		p.Optimizer, p.LR, status.Figure(math.Ceil(steps)), shape.Batch, rounds, codecs.describe(), limit)
}

// excuse stands by the members that cannot take part in a kind of round, and brings back
// those that now can.
func (f *feeder) excuse(task schedule.Task) {
	for _, m := range f.members {
		excused := m.enlisted && task == schedule.StepLocally && m.tasks&task == 0
		if excused == (m.excused != "") {
			continue
		}
		switch {
		case !excused:
			m.excused = ""
		case m.Tasks&task != 0:
			m.excused = "it has no memory for the optimizer that local steps need; --local-steps 1 would use it"
		default:
			m.excused = "its program cannot take local steps; a newer swarm there, or --local-steps 1, would use it"
		}
		if excused {
			f.tellBoth(m, "%s stands by: %s", m.Name, m.excused)
		}
		f.feed(m)
	}
}
