package run

import (
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/watch/status"
)

const (
	// A worker whose lease is overdue is silent once it has missed this many pulses.
	missedPulses = 3

	// Nothing can train once every worker has missed this many.
	outagePulses = 10

	sayWaitingEvery = 10 * time.Second
)

// quiet returns how long nothing has come from m while this process was there to hear it.
func (f *fleet) quiet(m *member) time.Duration { return min(m.Quiet(), f.clock.awakeFor()) }

// checkSilence notices when m's link goes quiet, or comes back. Gossip can fail where
// TCP works, so its word alone does not make a worker silent.
func (f *fleet) checkSilence(m *member) {
	switch quiet, now := f.quiet(m), f.clock.Now(); {
	case m.silent():
		if m.Quiet() < now-m.silentSince {
			f.setSilent(m, false)
		}
	case m.Beat > 0 && quiet > 2*m.Beat && m.gossipDeadAt > now-quiet:
		f.journal.counts[status.CountGossipedDeath]++
		f.setSilent(m, true)
	case m.Silent(quiet):
		f.setSilent(m, true)
	}
}

// checkPulse tells a worker that has stopped from one that is only slow with its lease.
func (f *fleet) checkPulse(m *member) {
	if m.Pulse > 0 && !m.silent() && f.quiet(m) > missedPulses*m.Pulse+m.row.link.RoundTrip {
		f.setSilent(m, true)
	}
}

func (f *fleet) setSilent(m *member, silent bool) {
	f.sched.SetSilent(m.id, silent)
	m.disturbedAt = f.clock.Now()
	if silent {
		m.silentSince = m.disturbedAt
		f.journal.warnf("%s has gone silent; its samples go to the others", m.Name)
	} else {
		m.silentSince = 0
		f.journal.notef("%s is back", m.Name)
	}
}

// longestQuiet returns how long m may be quiet in a round and still be at work, or 0
// if it gives no signs of life.
func (m *member) longestQuiet() time.Duration {
	if m.Pulse > 0 {
		return outagePulses * m.Pulse
	}
	return m.Beat * 3 / 2
}

// outage reports whether nothing can work on a round that opened then, and since when.
func (f *fleet) outage(opened time.Duration, hasReplica func(*member) bool) (since time.Duration, out bool) {
	now := f.clock.Now()
	for _, m := range f.members {
		if !m.enlisted || m.aside() || !hasReplica(m) {
			continue
		}
		quiet := min(f.quiet(m), now-opened)
		if !m.silent() && (m.longestQuiet() == 0 || quiet < m.longestQuiet()) {
			return 0, false
		}
		since = max(since, now-quiet)
	}
	if since == 0 {
		since = now
	}
	return since, true
}

// checkOutage keeps the time in which nothing can train out of the open round's.
func (r *Run) checkOutage() {
	open := r.rounds.open
	if open == nil || open.covered {
		return
	}
	since, out := r.fleet.outage(open.opened, r.feeder.hasReplica)
	if out {
		r.interruptRound()
	}
	open.noteOutage(r.clock.Now(), since, out)
}

// interruptRound keeps an outage from being taken for slow workers or slow links.
func (r *Run) interruptRound() {
	r.fleet.sched.Interrupt()
	now := r.clock.Now()
	for _, m := range r.fleet.members {
		m.disturbedAt = now
	}
	if open := r.rounds.open; open != nil {
		open.interrupted = true
	}
}

// waiting is why the run cannot go on, if it cannot.
type waiting struct {
	reason string
	said   time.Duration
}

// reviewWaiting works out what the run waits for, and keeps saying so.
func (f *fleet) reviewWaiting(started bool) {
	reason := ""
	switch holders := f.count((*member).holdsWeights); {
	case !started:
		reason = fmt.Sprintf("waiting for workers: %d of %d ready", holders, f.minWorkers)
		if joining := len(f.members) - holders; joining > 0 {
			reason += fmt.Sprintf(", %d joining", joining)
		}
	case f.count((*member).able) == 0:
		reason = "no workers are left; waiting for one to join"
	}

	w, now := &f.waiting, f.clock.Now()
	if reason != "" && (w.reason == "" || now-w.said >= sayWaitingEvery || reason != w.reason && now-w.said >= time.Second) {
		w.said = now
		f.journal.log.Info().Msg(reason)
	}
	w.reason = reason
}
