package simulate

import (
	"cmp"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/round/schedule"
)

// A shaper is what a run has learnt about the shape of its rounds.
type shaper struct {
	local bool // The latest training round was of local steps.

	// overhead is the seconds that recent synchronous rounds took beyond their workers'
	// summed speed, or 0 if none has been measured.
	overhead float64
}

// observe takes in a round that took that many seconds.
func (s *shaper) observe(rd *round, seconds float64) {
	if rd.task == schedule.Train {
		s.overhead = follow(s.overhead, max(seconds-float64(rd.samples)/rd.workers.Speed, 1e-3))
	}
}

// follow moves a running mean, which is 0 at first, towards a value.
func follow(mean, value float64) float64 { return 0.7*cmp.Or(mean, value) + 0.3*value }

// survey returns the machines that would take part in a kind of round: those at work, or if
// there are none, those that stand by or are still fetching the weights.
func (r *run) survey(task schedule.Task) (machines []*machine, workers []recipe.Worker) {
	rule := r.codecs.job.Rule(task)
	for _, reserves := range []bool{false, true} {
		for _, m := range r.machines {
			atWork := !m.standby && (r.replicas.HasReplica(m.replicaID()) || m.excused)
			if m.enlisted && m.tasks()&task != 0 && (reserves || atWork) {
				speed, measured := r.sched.Speed(m.id)
				machines = append(machines, m)
				workers = append(workers, recipe.Worker{
					Speed: speed, Overhead: rule.LeastOverhead(&m.link).Seconds(), Trip: m.trip,
					Intake: m.link.Down.Rate() / float64(max(r.Plan.Spec.Format.MaxRecord(), 1)), Guessed: !measured,
				})
			}
		}
		if len(machines) > 0 {
			break
		}
	}
	return machines, workers
}

// muster decides which kind of round comes next, and says who would do it. Those who would
// only hinder local steps are stood by.
func (r *run) muster() (workers recipe.Fleet, local bool) {
	_, able := r.survey(schedule.Train)
	for _, w := range able {
		workers.Add(w, false)
	}
	if !r.Plan.MayStepLocally() {
		return workers, false
	}

	r.codecs.job.Workers = workers.Workers
	machines, able := r.survey(schedule.StepLocally)
	team := r.Plan.Team(able, r.Epoch)
	if !r.Plan.PrefersLocal(workers, team.Fleet, r.Epoch, r.shaper.local) {
		return workers, false
	}
	staying := len(machines)
	for _, i := range team.Left {
		if m := machines[i]; !m.standby && r.rest(m, Drift) {
			staying--
		}
	}
	if ease := float64(len(machines)) / float64(staying); team.Shared && ease > 1 {
		for _, m := range machines {
			if !m.standby {
				m.link.Ease(ease)
				m.trip, m.onTrip = m.trip/ease, false
			}
		}
		team.Overhead /= ease
	}
	if r.Policy == schedule.Even {
		team.Workers = float64(staying)
	}
	r.codecs.job.Workers = team.Workers
	return team.Fleet, true
}

// nextShape decides the next training round, and says who would do it. Its batch is 0 if
// nobody could.
func (r *run) nextShape() (recipe.Shape, recipe.Fleet) {
	p, s := &r.Plan, &r.shaper
	workers, local := r.muster()
	if local != s.local {
		*s = shaper{local: local}
	}
	workers.Overhead = cmp.Or(s.overhead, workers.Overhead)

	shape := p.Shape(r.progress, workers, local, r.Epoch)
	if p.GlobalBatch == recipe.ProfileBatch {
		shape.Batch = min(r.sched.Quota(), schedule.MaxRound)
	}
	shape.LocalSteps = min(shape.LocalSteps, schedule.MaxRound/max(shape.Batch, 1))
	for _, every := range []int64{r.EvalEvery, r.CheckpointEvery} {
		if every > 0 { // A round ends on each step that is to be evaluated or saved.
			shape.LocalSteps = int(min(int64(shape.LocalSteps), every-r.progress.Step%every))
		}
	}
	if p.LR == 0 && shape.Batch > 0 {
		p.LR = p.ChooseRate(shape, workers, r.Epoch)
	}
	return shape, workers
}
