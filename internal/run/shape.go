package run

import (
	"cmp"
	"fmt"
	"math"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
)

// A shaper is what a run has learnt about the shape of its rounds.
type shaper struct {
	local bool // The latest training round was of local steps.
	steps int  // in that round, or 0
	told  bool // The log has given the recipe for this kind of round.

	// overhead is the seconds that recent rounds of this kind took beyond their workers'
	// summed speed, or 0 if none has been measured.
	overhead float64
}

// observe takes in a round that took that many seconds.
func (s *shaper) observe(rd *round, seconds float64) {
	const weight, least = 0.3, 1e-3
	if rd.workers.Speed > 0 && !rd.interrupted {
		overhead := max(seconds-float64(rd.size)/rd.workers.Speed, least)
		s.overhead = (1-weight)*cmp.Or(s.overhead, overhead) + weight*overhead
	}
}

// survey describes the members that would take part in a kind of round: those at work,
// or if there are none, those that stand by. The overhead is what their links promise.
func (f *fleet) survey(task schedule.Task) (s recipe.Fleet) {
	rule := f.codecs.ruleFor(task)
	for _, reserves := range []bool{false, true} {
		var overhead float64
		for id, l := range f.codecs.links {
			if m := f.members[id]; m.able() && m.tasks&task != 0 && (reserves || m.standby == "") {
				speed, _ := f.sched.Speed(id)
				s.Add(speed)
				overhead += speed * rule.LeastOverhead(l).Seconds()
			}
		}
		if s.Speed > 0 {
			s.Overhead = overhead / s.Speed
			break
		}
	}
	return s
}

// anyTakes reports whether a member that is able to work takes such leases.
func (f *fleet) anyTakes(task schedule.Task) bool {
	return f.count(func(m *member) bool { return m.able() && m.tasks&task != 0 }) > 0
}

// nextShape decides the next training round, and says who would do it. Its batch is 0 if
// nobody could.
func (r *Run) nextShape() (recipe.Shape, recipe.Fleet) {
	p, s, f, epoch := &r.plan, &r.shaper, r.fleet, r.model.epoch()
	workers, local := f.survey(schedule.Train), false
	volunteers := f.count(func(m *member) bool { return m.Volunteer() && m.able() })
	switch {
	case workers.Speed == 0: // Nothing measures volunteers, so they are taken to send a gradient a second.
		workers = recipe.Fleet{Speed: float64(f.sched.Quota()), Workers: 1}
	case p.MayStepLocally() && (volunteers == 0 || p.LocalSteps != recipe.AutoSteps):
		able := f.survey(schedule.StepLocally)
		local = p.PrefersLocal(workers, able, epoch, s.local)
		if local {
			workers = able
		}
	}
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
