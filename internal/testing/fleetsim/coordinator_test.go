package fleetsim

import (
	"math/rand/v2"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
)

const optimizerTime = 5e-9 // seconds per value

var exact = compress.Codec{Kind: compress.None}

// A fleet is a simulated coordinator and its machines. Like the real one, it does
// one thing at a time, and sends each delta to everyone who is not standing by.
type fleet struct {
	*clock
	rng         *rand.Rand
	down, up    *medium
	machines    []*machine // by id
	batch       int
	sampleBytes int64

	sched    *schedule.Scheduler
	rule     autocodec.Rule
	links    map[schedule.WorkerID]*autocodec.Link
	downlink compress.Codec
	events   lane
	alarm    time.Duration

	deltas []compress.Codec // the one after each step
	opened float64          // the present round
}

// newFleet returns a fleet whose machines have all fetched the first weights.
func newFleet(seed uint64, net network, spec modelspec.Spec, batch int, devices []device) *fleet {
	codecs := []compress.Codec{exact, {Kind: compress.FP16}, {Kind: compress.LowBit}}
	f := &fleet{
		clock: new(clock), rng: rand.New(rand.NewPCG(seed, 0)), batch: batch, sampleBytes: int64(spec.Format.MaxRecord()) + 4,
		sched: schedule.New(schedule.Balanced), rule: autocodec.Rule{Uplinks: codecs, Downlinks: codecs},
		links: make(map[schedule.WorkerID]*autocodec.Link),
	}
	f.down, f.up = net.media(f.clock)
	for _, t := range spec.Layout() {
		f.rule.Values += t.Len()
	}
	flops, _ := roofline.TrainingWork(spec, 1)
	for i, d := range devices {
		m := &machine{fleet: f, device: d, id: schedule.WorkerID(i), speed: d.gflops * 1e9 / flops}
		m.link = autocodec.Link{RoundTrip: duration(net.roundTrip)}
		f.machines, f.links[m.id] = append(f.machines, m), &m.link
		f.sched.Join(m.id, schedule.Member{Tasks: schedule.Train, Batch: d.batch, Speed: m.speed})
		m.sendSnapshot()
	}
	for f.agenda.Len() > 0 {
		f.tick()
	}
	f.chooseCodecs()
	f.handle(f.open)
	return f
}

func (f *fleet) at() time.Duration { return duration(f.now) }

// run simulates that many more rounds, and returns their mean length.
func (f *fleet) run(rounds int) (seconds float64) {
	began := f.now
	for end := len(f.deltas) + rounds; len(f.deltas) < end; {
		f.tick()
	}
	return (f.now - began) / float64(rounds)
}

// tell has the coordinator act on a small message from a machine.
func (f *fleet) tell(act func()) { f.after(f.up.latency, func() { f.handle(act) }) }

func (f *fleet) handle(event func()) {
	f.events.add(func(done func()) {
		event()
		f.carryOut(nil, done)
	})
}

// carryOut does actions, and then whatever else the scheduler asks for.
func (f *fleet) carryOut(actions []schedule.Action, done func()) {
	if len(actions) == 0 {
		actions = f.sched.Advance(f.at())
	}
	if len(actions) == 0 {
		f.setAlarm()
		f.after(0, done)
		return
	}
	a, rest := actions[0], func() { f.carryOut(actions[1:], done) }
	values := float64(f.rule.Values)
	switch m := f.machines[a.Worker]; a.Kind {
	case schedule.Grant:
		m.sendLease(a.Lease)
	case schedule.Commit:
		if m.lastShare != len(f.deltas) {
			m.lastShare, m.shares = len(f.deltas), m.shares+1
		}
		f.after(values*codingTime[m.link.Uplink.Kind], rest)
		return
	case schedule.StandBy, schedule.Wake:
		m.resting = a.Kind == schedule.StandBy
		m.feed()
	case schedule.Finish:
		f.chooseCodecs()
		f.restSlowLinks()
		f.after(values*(optimizerTime+codingTime[f.downlink.Kind]), func() {
			f.deltas = append(f.deltas, f.downlink)
			f.open()
			rest()
		})
		return
	}
	rest()
}

func (f *fleet) setAlarm() {
	if at := f.sched.Alarm(); at != f.alarm && at != schedule.Never {
		f.alarm = at
		f.after((at - f.at() + time.Microsecond).Seconds(), func() { f.handle(func() {}) })
	}
}

func (f *fleet) open() {
	for _, m := range f.machines {
		m.feed()
	}
	f.opened = f.now
	f.sched.Open(f.at(), schedule.Work{Task: schedule.Train, Samples: f.batch, MaxLease: schedule.MaxRound})
}

func (f *fleet) chooseCodecs() {
	f.downlink = f.rule.Choose(f.sched, f.batch, f.links, f.downlink)
	for _, m := range f.machines {
		if m.tunedFor != [2]compress.Codec{m.link.Uplink, f.downlink} {
			m.tune()
		}
	}
}

func (m *machine) tune() {
	m.tunedFor = [2]compress.Codec{m.link.Uplink, m.downlink}
	m.sched.SetOverhead(m.id, m.rule.Overhead(&m.link, m.downlink))
}

// restSlowLinks stands by those who had no part in the round, and whose links
// would still be busy with its delta two rounds later.
func (f *fleet) restSlowLinks() {
	delta := f.downlink.Estimate(f.rule.Values)
	for _, m := range f.machines {
		if !m.resting && m.lastShare != len(f.deltas) && m.link.Down.Time(delta) > duration(2*(f.now-f.opened)) {
			m.resting = f.sched.Rest(f.at(), m.id, duration(10*m.snapshotTook))
		}
	}
}

// feed brings m up to date: by the deltas that it lacks while they are no larger
// than a snapshot, and else by one.
func (m *machine) feed() {
	if head := len(m.deltas); !m.resting && m.step < head && m.unacked < 2 {
		first, size := head, int64(0)
		for first > m.step && size <= exact.Estimate(m.rule.Values) {
			first--
			if size += m.deltas[first].Estimate(m.rule.Values); m.deltas[first] == exact {
				m.step, size = first, 0 // it stands for all before it
			}
		}
		if first == m.step {
			for ; m.step < head; m.step++ {
				m.sendWeights(m.deltas[m.step], m.feed)
			}
		} else if m.unacked == 0 {
			m.sendSnapshot()
		}
	}
	m.sched.SetReady(m.id, !m.resting && m.step == len(m.deltas) && m.unacked <= 1 && !m.fetching)
}

func (m *machine) sendSnapshot() {
	began := m.now
	m.step, m.fetching = len(m.deltas), true
	m.sendWeights(exact, func() {
		m.fetching, m.snapshotTook = false, m.now-began
		m.tune()
		m.feed()
	})
}
