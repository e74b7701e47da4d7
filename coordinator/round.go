package coordinator

import (
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
)

// Bounds on the decoded samples in one lease. Evaluation is held to little,
// since more leases cost it nothing; each training lease costs a gradient.
const (
	maxEvalLeaseBytes  = 2 << 20
	maxTrainLeaseBytes = 64 << 20
)

// A round is a step's gradients being gathered, or an evaluation.
type round struct {
	number   int64
	evaluate bool
	size     int
	opened   time.Duration
	stalled  time.Duration // the run's time without workers, when it opened

	totals
	shares []share
	lanes  []status.Lane
	fault  error // the last reason for which a lease failed
}

// A share is samples that are credited to a worker if the round becomes a step.
type share struct {
	row     *row
	samples int
}

// totals are sums over committed results.
type totals struct {
	leased, samples     int64 // samples: with version 1 workers' own
	terms, loss         float64
	classified, correct int64
	hearsay             float64 // the loss that a version 1 worker last mentioned
	bytes               int64
}

func (t *totals) add(terms int64, loss float64, classified, correct int64) {
	t.terms += float64(terms)
	t.loss += loss
	t.classified += classified
	t.correct += correct
}

// advance carries out what the scheduler decides, and opens rounds, until there
// is nothing to do but wait.
func (r *run) advance() {
	for {
		actions := r.sched.Advance(r.now())
		for _, a := range actions {
			r.carryOut(a)
		}
		if len(actions) == 0 && !r.next() {
			return
		}
	}
}

func (r *run) carryOut(a schedule.Action) {
	p := r.peers[a.Worker] // nil if it has left
	switch {
	case a.Kind == schedule.Commit || a.Kind == schedule.Drop:
		r.settle(p, a.Lease, a.Kind == schedule.Commit)
	case a.Kind == schedule.Finish && r.round != nil && r.round.evaluate:
		r.evaluated(r.closeRound().totals)
	case a.Kind == schedule.Finish && r.round != nil:
		r.step(r.closeRound())
	case a.Kind == schedule.Fail && r.round != nil:
		r.roundFailed(r.round.fault)
	case p == nil:
	case a.Kind == schedule.Grant && r.round != nil:
		r.grant(p, a.Lease)
	case a.Kind == schedule.Outlier:
		r.refuse(p, countOutlier, fmt.Errorf("its gradient is %.3g times the others'", a.Ratio))
	case a.Kind == schedule.StandBy:
		r.standBy(p, a.Shortfall)
	case a.Kind == schedule.Wake:
		p.standby, p.following.chase = "", 0
		r.feed(p)
	case a.Kind == schedule.SetAside:
		p.aside = "its results were refused three times; restart it once it is mended"
		p.row.aside = p.aside
		r.progress.Counts[countSetAside]++
		r.warnf("%s is set aside: %s", p.row.Name, p.aside)
		p.notify("this worker is set aside: " + p.aside)
		r.feed(p)
	}
}

func (r *run) standBy(p *peer, s schedule.Shortfall) {
	remedy := fmt.Sprintf("--global-batch %d would use it, for %.1f%% more samples per second", s.Batch, 100*s.Gain)
	switch {
	case s.Toll > 0:
		p.standby = fmt.Sprintf("its traffic adds %v to rounds of %v, which is more than its work saves; %s", brief(s.Toll), brief(s.Round), remedy)
	case s.Needs > 0:
		p.standby = fmt.Sprintf("its smallest lease takes %v and the others finish a round in %v, so including it would make rounds %.1f times as long; %s",
			brief(s.Needs), brief(s.Round), max(1, s.Needs.Seconds()/max(s.Round.Seconds(), 1e-6)), remedy)
	}
	if !p.stoodBy { // it is tried again and again, and saying so each time is noise
		r.tellBoth(p, "%s stands by: %s", p.row.Name, p.standby)
	}
	p.stoodBy = true
	r.feed(p)
}

// next begins whatever follows a round, and reports whether it did anything.
func (r *run) next() bool {
	switch {
	case r.round != nil || r.over || r.model == nil:
		return false
	case !r.evalDue && (r.ending != nil || r.reachedGoal()):
		r.finishNow()
		return false
	case r.paused && r.ending == nil || !r.start():
		return false
	case r.evalDue && r.hasLeaseTaker():
		r.openRound(true, int(r.evalSamples()), maxEvalLeaseBytes)
	case r.evalDue && len(r.peers) > 0 && !r.job.Spec.External():
		r.evaluateHere()
	case r.evalDue:
		return false
	default:
		size := r.plan.GlobalBatch
		if r.policy == schedule.Profile {
			size = min(r.sched.Quota(), schedule.MaxRound)
		}
		if size < max(r.shape.Load().description.MinBatch, 1) {
			return false
		}
		r.progress.Batch = size
		r.openRound(false, size, maxTrainLeaseBytes)
		r.saveIfDue()
		for _, p := range r.peers {
			r.contribute(p)
		}
	}
	return true
}

func (r *run) openRound(evaluate bool, size, maxLeaseBytes int) {
	r.history.rounds++
	r.round = &round{number: r.history.rounds, evaluate: evaluate, size: size, opened: r.now(), stalled: r.waiting.total(r.now())}
	decoded := 4 * max(r.job.Spec.Format.MaxRecord(), 16)
	r.sched.Open(r.now(), schedule.Work{Samples: size, MaxLease: min(maxLeaseBytes/decoded, handshake.MaxLease), Evaluate: evaluate})
}

func (r *run) closeRound() *round {
	closed := r.round
	r.round = nil
	return closed
}

// abandonRound voids the open round, if there is one. Its step is done again.
func (r *run) abandonRound() {
	if r.closeRound() != nil {
		r.sched.Abandon()
		r.model.Clear()
	}
}

func brief(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}
