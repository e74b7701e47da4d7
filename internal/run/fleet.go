package run

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	// A worker that is set aside is tried again after a term, which doubles each time within these bounds.
	firstAsideTerm   = 10 * time.Second
	longestAsideTerm = 10 * time.Minute

	// maxWorkerWarnings is how many of a worker's own warnings are passed on.
	maxWorkerWarnings = 8
)

// A fleet is the run's workers, and the scheduler that divides rounds among them.
type fleet struct {
	policy     schedule.Policy
	minWorkers int
	clock      *clock
	journal    *journal

	sched    *schedule.Scheduler
	members  map[schedule.WorkerID]*member
	byWorker map[*peer.Worker]*member
	lastID   schedule.WorkerID
	ledger   ledger
	speeds   speeds
	codecs   codecChoice
	waiting  waiting

	brokenEngines int  // workers that have left because the model's code failed
	over          bool // The run has no more rounds, so workers come and go unremarked.
}

func newFleet(c Config, clock *clock, journal *journal) *fleet {
	return &fleet{
		policy: c.Policy, minWorkers: c.MinWorkers, clock: clock, journal: journal,
		sched: schedule.New(c.Policy), members: make(map[schedule.WorkerID]*member), byWorker: make(map[*peer.Worker]*member),
		speeds: loadSpeeds(c.Job.Spec),
		codecs: codecChoice{Codecs: c.Codecs, downlink: *cmp.Or(c.Codecs.Downlink, new(compress.Codec)), links: make(map[schedule.WorkerID]*autocodec.Link)},
	}
}

func (f *fleet) count(is func(*member) bool) (n int) {
	for _, m := range f.members {
		if is(m) {
			n++
		}
	}
	return n
}

func (f *fleet) broadcast(o peer.Order) {
	for _, m := range f.members {
		m.Send(o)
	}
}

// tellBoth logs a line here and on m's machine.
func (f *fleet) tellBoth(m *member, format string, args ...any) {
	f.journal.notef(format, args...)
	m.Send(peer.Notice{Text: fmt.Sprintf(format, args...)})
}

// add makes w a member, and welcomes it to a run at that step.
func (f *fleet) add(w *peer.Worker, step int64) *member {
	f.lastID++
	m := &member{Worker: w, id: f.lastID, tasks: w.Tasks}
	f.members[m.id], f.byWorker[w] = m, m
	f.ledger.enter(m)
	m.row.link.Uplink = *cmp.Or(f.codecs.Uplink, new(compress.Codec))
	if m.Volunteer() {
		m.row.link.Uplink = m.Codec
	}
	m.Send(peer.Welcome{Step: step, Workers: len(f.members), Samples: m.row.Samples, Over: f.over})
	f.sched.Join(m.id, schedule.Member{Name: m.Name, Batch: m.Batch, Quota: m.Quota(), Tasks: m.tasks})
	if m.aside() {
		f.sched.SetAside(m.id)
	}
	if !f.over {
		f.announce(m)
	}
	return m
}

// announce says what a new worker is, and what it is assigned and why.
func (f *fleet) announce(m *member) {
	is, batch := "is", "its profile's"
	if m.Playing {
		is = "plays"
	}
	if m.OwnBatch {
		batch = "its own choice"
	}
	accumulation, codec := fmt.Sprintf("%d, its profile's", m.Profile.Accumulation()), f.codecs.Name
	switch {
	case m.Volunteer():
		accumulation, codec = fmt.Sprintf("%s (protocol version %d)", accumulation, m.Protocol), m.Codec.Kind.String()
	case f.policy == schedule.Balanced:
		accumulation = "retuned each round to its speed"
	case f.policy == schedule.Even:
		accumulation = "to make an equal share"
	}
	f.tellBoth(m, "%s joined from %v and %s profile %v (batch %d x accumulation %d); assigned batch %d, %s, and accumulation %s; codec %s",
		m.Name, m.Address.Addr(), is, m.Profile, m.Profile.Batch(), m.Profile.Accumulation(), m.Batch, batch, accumulation, codec)
}

// setReady takes what m knows of itself once its engine is warm.
func (f *fleet) setReady(m *member, ready *handshake.Ready) {
	m.ready = ready
	for _, warning := range ready.Warnings[:min(len(ready.Warnings), maxWorkerWarnings)] {
		f.journal.warnf("%s: %.400s", m.Name, status.Printable(warning))
	}
	if ready.Batch < m.Batch {
		f.journal.notef("%s has memory for a batch of %d, not %d", m.Name, ready.Batch, m.Batch)
	}
	m.row.BatchSize, m.row.Device, m.row.Tiers = ready.Batch, status.Label(ready.Engine.Device), ready.Tiers
	if address, err := netip.ParseAddrPort(ready.Gossip); err == nil {
		m.row.Gossip = status.Label(address.String())
	}
}

// enlist lets the scheduler give work to a ready member whose model is the run's.
func (f *fleet) enlist(m *member) {
	m.enlisted = true
	if m.Volunteer() {
		return
	}
	for _, twin := range f.members {
		if twin != m && twin.enlisted && speedKey(twin) == speedKey(m) {
			f.speeds.remember(twin, f.sched)
			break
		}
	}
	f.sched.Join(m.id, schedule.Member{Name: m.Name, Batch: m.ready.Batch, Quota: m.Quota(), Tasks: m.tasks, Speed: f.speeds.guess(m)})
	f.codecs.links[m.id] = &m.row.link
	f.tune(m)
}

// refuse tells a member why it cannot stay.
func (f *fleet) refuse(m *member, why error) {
	m.ready, m.refused = nil, f.journal.describe(why)
	f.journal.incident(status.CountRefusedLink, "refused %s: %s", m.Name, m.refused)
	f.sched.SetAside(m.id)
	m.Send(peer.Refuse{Why: why})
}

// remove takes m out of the fleet. Its lease goes to the others.
func (f *fleet) remove(m *member, why string) {
	f.speeds.remember(m, f.sched)
	f.sched.Leave(m.id)
	delete(f.members, m.id)
	delete(f.byWorker, m.Worker)
	delete(f.codecs.links, m.id)
	f.ledger.exit(m.row, why)
}

// setAside starts the term of a member whose results the scheduler no longer takes.
func (f *fleet) setAside(m *member) {
	w := m.row
	w.asideTerm = min(max(2*w.asideTerm, firstAsideTerm), longestAsideTerm)
	w.asideUntil = f.clock.Now() + w.asideTerm
	why := fmt.Sprintf("is set aside: its results were refused too often; it is tried again in %v, or when it is restarted", w.asideTerm)
	f.journal.incident(status.CountSetAside, "%s %s", m.Name, why)
	m.Send(peer.Notice{Text: "this worker " + why})
}

// reinstateIfDue ends m's term aside if that is up, and reports whether it did.
func (f *fleet) reinstateIfDue(m *member) bool {
	if until := m.row.asideUntil; until == 0 || f.clock.Now() < until || m.refused != "" {
		return false
	}
	m.row.asideUntil = 0
	f.sched.Reinstate(m.id)
	f.tellBoth(m, "%s is tried again", m.Name)
	return true
}

// standBy says why the scheduler has no use for m.
func (f *fleet) standBy(m *member, s schedule.Shortfall) {
	remedy := fmt.Sprintf("--global-batch %d", s.Batch)
	if f.codecs.local {
		remedy = fmt.Sprintf("enough --local-steps for rounds of %d samples", s.Batch)
	}
	remedy += fmt.Sprintf(" would use it, for %.1f%% more samples per second", 100*s.Gain)
	switch {
	case s.TrafficCost > 0:
		m.standby = fmt.Sprintf("its traffic adds %v to rounds of %v, which is more than its work saves; %s", brief(s.TrafficCost), brief(s.Round), remedy)
	case s.Needs > 0:
		m.standby = fmt.Sprintf("its smallest lease takes %v and the others finish a round in %v, so including it would make rounds %.1f times as long; %s",
			brief(s.Needs), brief(s.Round), max(1, s.Needs.Seconds()/max(s.Round.Seconds(), 1e-6)), remedy)
	}
	if !m.toldStandby { // It is tried again and again, and saying so each time would be noise.
		f.tellBoth(m, "%s stands by: %s", m.Name, m.standby)
	}
	m.toldStandby = true
}

// brief rounds d to three digits.
func brief(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}

// describe returns every worker that the run has had, as watchers see it.
func (f *fleet) describe() []status.Worker {
	workers, now := make([]status.Worker, len(f.ledger.rows)), f.clock.Now()
	for i, w := range f.ledger.rows {
		s, m := &workers[i], w.member
		*s = w.Worker
		s.UpBytesPerSecond, s.DownBytesPerSecond = w.link.Up.Rate(), w.link.Down.Rate()
		if m == nil {
			continue
		}
		s.State, s.Reason = m.state(now)
		s.Codec = w.link.Uplink.Kind.String()
		if v := m.Vitals(); v != nil {
			s.MemoryUsedBytes, s.Celsius, s.GPULoad, s.Throttled = v.ProcessBytes, float64(v.Celsius), float64(v.GPULoad), v.Throttled
			s.SamplesPerSecond = v.SamplesPerSecond
		}
		if !m.Volunteer() {
			s.SamplesPerSecond, _ = f.sched.Speed(m.id)
		}
	}
	return workers
}
