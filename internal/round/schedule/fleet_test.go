package schedule

import (
	"container/heap"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

// A machine is a simulated worker.
type machine struct {
	id       WorkerID
	speed    float64 // samples per second
	overhead time.Duration
	jitter   float64 // of compute time, as a fraction
	norm     float64 // of its gradients
	faulty   bool

	gone        bool
	frozenUntil time.Duration
	queue       []*job // the first is running
	samples     int    // committed
	standbys    int
	advised     int // the largest global batch that it was told would use it
	resting     bool
	aside       bool
}

type job struct {
	lease     *Lease
	round     int
	started   time.Duration
	cancelled bool
}

type event struct {
	at  time.Duration
	seq int
	do  func()
}

type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].seq < a[j].seq
}

func (a *agenda) Pop() any {
	e := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return e
}

// A timeline is simulated time.
type timeline struct {
	now    time.Duration
	agenda agenda
	seq    int
}

func (t *timeline) after(d time.Duration, do func()) {
	t.seq++
	heap.Push(&t.agenda, event{t.now + d, t.seq, do})
}

// tick moves on to the next event, or to alarm if that comes first.
func (t *timeline) tick(alarm time.Duration) {
	if len(t.agenda) == 0 || alarm < t.agenda[0].at {
		t.now = max(t.now, alarm)
		return
	}
	e := heap.Pop(&t.agenda).(event)
	t.now = e.at
	e.do()
}

// A fleet drives the real scheduler with simulated machines and time, and checks
// its invariants at every action.
type fleet struct {
	tb       testing.TB
	rng      *rand.Rand
	sched    *Scheduler
	policy   Policy
	batch    int
	minBatch int

	trafficCost time.Duration // what each machine in use adds to everyone's overhead
	inUse       int

	timeline
	machines map[WorkerID]*machine
	lastID   WorkerID

	open     bool
	round    int   // rounds opened
	counts   []int // commits per sample of the open round
	jobs     map[*Lease]*job
	finished int
	failed   bool
	ends     []time.Duration // of each finished round
	commits  []Range         // of the last round, in order
}

func newFleet(tb testing.TB, seed uint64, policy Policy, batch int) *fleet {
	return &fleet{
		tb: tb, rng: rand.New(rand.NewPCG(seed, 0)), sched: New(policy), policy: policy, batch: batch, minBatch: 1,
		machines: map[WorkerID]*machine{}, jobs: map[*Lease]*job{},
	}
}

// join adds m, claiming to run at guess samples per second.
func (f *fleet) join(m *machine, guess float64) *machine {
	f.lastID++
	m.id, m.gone, m.aside, m.queue, m.frozenUntil = f.lastID, false, false, nil, 0
	if m.norm == 0 {
		m.norm = 1
	}
	f.machines[m.id], m.resting = m, false
	f.inUse++
	f.sched.Join(m.id, Member{Tasks: Train | Evaluate, Name: strconv.Itoa(int(m.id)), Batch: 4, Quota: 8, Speed: guess})
	f.sched.SetOverhead(m.id, m.overhead)
	f.sched.SetReady(m.id, true)
	return m
}

func (f *fleet) add(speed float64) *machine {
	return f.join(&machine{speed: speed, overhead: 2 * time.Millisecond, jitter: 0.02}, speed)
}

func (f *fleet) kill(m *machine) {
	if !m.gone {
		m.gone = true
		f.rest(m, true)
		f.sched.Leave(m.id)
	}
}

func (f *fleet) rest(m *machine, resting bool) {
	if resting && !m.resting {
		f.inUse--
	} else if m.resting && !resting {
		f.inUse++
	}
	m.resting = resting
}

func (f *fleet) overhead(m *machine) time.Duration {
	return m.overhead + time.Duration(f.inUse)*f.trafficCost
}

// freeze stops m for d. The link is found silent after ten seconds.
func (f *fleet) freeze(m *machine, d time.Duration) {
	const noticed = 10 * time.Second
	m.frozenUntil = max(m.frozenUntil, f.now+d)
	if d <= noticed {
		return
	}
	sched := f.sched
	for _, silent := range []bool{true, false} {
		at := map[bool]time.Duration{true: noticed, false: d}[silent]
		f.after(at, func() {
			if !m.gone && f.sched == sched {
				sched.SetSilent(m.id, silent)
			}
		})
	}
}

// restart replaces the coordinator. The open round starts over.
func (f *fleet) restart() {
	old := f.machines
	f.sched, f.machines, f.jobs, f.open = New(f.policy), map[WorkerID]*machine{}, map[*Lease]*job{}, false
	f.inUse = 0
	f.sched.SetMinBatch(f.minBatch)
	for id := range f.lastID + 1 {
		if m := old[id]; m != nil && !m.gone {
			again := *m
			m.gone = true
			f.join(&again, again.speed)
		}
	}
}

// start runs the first job in m's queue, a sample at a time.
func (f *fleet) start(m *machine) {
	j := m.queue[0]
	perSample := seconds((1 + m.jitter*(2*f.rng.Float64()-1)) / m.speed)
	var step func(done int)
	step = func(done int) {
		switch {
		case m.gone:
		case f.now < m.frozenUntil:
			f.after(m.frozenUntil-f.now, func() { step(done) })
		case done < j.lease.Len() && !j.cancelled:
			n := min(j.lease.Len()-done, max(1, j.lease.Len()/8))
			f.after(time.Duration(n)*perSample, func() { step(done + n) })
		default:
			f.answer(m, j, done, f.now-j.started)
		}
	}
	f.after(f.overhead(m)/2, func() { j.started = f.now; step(0) })
}

func (f *fleet) answer(m *machine, j *job, done int, compute time.Duration) {
	report := Report{Lease: j.lease.ID, Samples: done, Compute: compute, Norm: m.norm}
	if done < j.lease.Len() {
		report.Outcome = Cancelled
	} else if m.faulty {
		report.Outcome = Faulty
	}
	f.after(f.overhead(m)/2, func() {
		if m.gone {
			return
		}
		if f.sched.Owed(m.id, j.lease.ID) != j.lease {
			f.tb.Fatalf("lease %d was forgotten before its answer", j.lease.ID)
		}
		f.sched.Report(f.now, report)
		if m.queue = m.queue[1:]; len(m.queue) > 0 {
			f.start(m)
		}
	})
}

func (f *fleet) carryOut(a Action) {
	m, l := f.machines[a.Worker], a.Lease
	switch a.Kind {
	case Grant:
		if m.gone || m.aside || l.Accumulation < 1 || l.Len()/l.Accumulation < f.minBatch {
			f.tb.Fatalf("bad lease %+v", *l)
		}
		j := &job{lease: l, round: f.round}
		f.jobs[l] = j
		if m.queue = append(m.queue, j); len(m.queue) == 1 {
			f.start(m)
		}
	case Commit, Drop:
		j := f.jobs[l]
		if j == nil {
			f.tb.Fatalf("lease %d was settled twice", l.ID)
		}
		delete(f.jobs, l)
		if j.cancelled = a.Kind == Drop; j.cancelled {
			return
		}
		if j.round != f.round || m.faulty {
			f.tb.Fatalf("round %d committed a result of round %d; faulty: %v", f.round, j.round, m.faulty)
		}
		for i := l.Start; i < l.End; i++ {
			f.counts[i]++
		}
		m.samples += l.Len()
		f.commits = append(f.commits, l.Range)
	case StandBy:
		m.standbys++
		m.advised = max(m.advised, a.Shortfall.Batch)
		f.rest(m, true)
		f.sched.SetReady(m.id, false)
	case Wake:
		f.rest(m, false)
		f.after(2*f.overhead(m), func() {
			if !m.gone {
				f.sched.SetReady(m.id, true)
			}
		})
	case Overdue:
		if f.now < m.frozenUntil {
			f.sched.SetSilent(m.id, true)
			sched := f.sched
			f.after(m.frozenUntil-f.now, func() {
				if !m.gone && f.sched == sched {
					sched.SetSilent(m.id, false)
				}
			})
		}
	case SetAside:
		m.aside = true
	case Finish:
		for i, n := range f.counts {
			if n != 1 {
				f.tb.Fatalf("round %d: sample %d counted %d times", f.round, i, n)
			}
		}
		f.open, f.finished, f.ends = false, f.finished+1, append(f.ends, f.now)
	case Fail:
		f.open, f.failed = false, true
	}
}

// run simulates that many more rounds, and returns their mean length.
func (f *fleet) run(rounds int) time.Duration {
	f.tb.Helper()
	start, target := f.now, f.finished+rounds
	for events := 0; ; events++ {
		for _, a := range f.sched.Advance(f.now) {
			f.carryOut(a)
		}
		if f.finished == target || f.failed {
			return (f.now - start) / time.Duration(rounds)
		}
		size := f.batch
		if f.policy == Profile {
			size = f.sched.Quota()
		}
		if !f.open && size > 0 {
			f.open, f.round, f.counts, f.commits = true, f.round+1, make([]int, size), nil
			f.sched.Open(f.now, Work{Task: Train, Samples: size, MaxLease: MaxRound})
			continue
		}
		if events > 1e7 || len(f.agenda) == 0 && f.sched.Alarm() == Never {
			f.tb.Fatalf("stuck in round %d at %v", f.round, f.now)
		}
		f.tick(f.sched.Alarm())
	}
}
