package replication

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const modelBytes = 100

// A script drives a State whose replica at step n has the checksum n.
type script struct {
	*testing.T
	*State
	now time.Duration
}

func newScript(t *testing.T, frozen bool) *script {
	return &script{t, New(at(0), modelBytes, frozen), time.Second}
}

func at(step int64) Replica { return Replica{step, uint64(step)} }

func (s *script) step(size int64) {
	s.BeginDelta(s.head()+1, size == modelBytes)
	s.EndDelta(s.now, size, uint64(s.head()))
}

// want supplies a worker, and checks the actions since the last call.
func (s *script) want(id WorkerID, want string) {
	s.Helper()
	s.Supply(s.now, id)
	var got []string
	for _, a := range s.Actions() {
		got = append(got, fmt.Sprint([]string{"frozen", "snapshot", "delta", "free-delta", "free-snapshot"}[a.Kind], ":", a.Step))
	}
	if s.WantsSnapshot() {
		got = append(got, "wanted")
	}
	if strings.Join(got, " ") != want {
		s.Fatalf("got %q, want %q", got, want)
	}
}

func (s *script) fetch(id WorkerID) {
	s.Helper()
	if _, err := s.Fetched(s.now, id, 0); err != nil {
		s.Fatal(err)
	}
}

func (s *script) ack(id WorkerID, has Replica) bool {
	s.Helper()
	_, differs, err := s.Acked(id, has)
	if err != nil {
		s.Fatal(err)
	}
	return differs
}

func TestJoinerGetsFrozenTensorsThenASnapshotThenDeltas(t *testing.T) {
	s := newScript(t, true)
	s.Join(1)
	s.want(1, "frozen:0")
	s.fetch(1)
	s.want(1, "")
	s.Start(1, Replica{Step: NoReplica}, false)
	s.want(1, "wanted")
	s.SetSnapshot(at(0))
	s.want(1, "snapshot:0")
	s.fetch(1)
	if s.Current(1) || s.HasReplica(1) {
		t.Error("it counts as current before its snapshot has arrived")
	}
	s.step(10)
	s.step(10)
	s.want(1, "delta:1 delta:2")
	s.ack(1, at(0))
	if s.Current(1) {
		t.Error("it counts as current with two deltas on their way")
	}
	if s.ack(1, at(1)); !s.Current(1) {
		t.Error("a lease cannot follow the last delta")
	}
}

func TestReturningWorkerKeepsOnlyAReplicaOfThisRun(t *testing.T) {
	s := newScript(t, false)
	s.step(10)
	s.step(10)
	s.Start(1, at(1), false)
	s.want(1, "delta:2")
	s.Start(2, Replica{Step: 1, Checksum: 99}, false)
	s.want(2, "wanted")
}

func TestLogHoldsASnapshotsWorthBesideAnExactDelta(t *testing.T) {
	s := newScript(t, false)
	s.Start(1, at(0), false)
	s.Start(2, at(0), false)
	s.step(40)
	s.step(modelBytes)
	s.step(40)
	s.step(40)
	s.want(1, "free-delta:1 delta:2 delta:3 delta:4") // The exact one stands for those before it.
	s.step(40)
	s.want(2, "free-delta:2 free-delta:3 wanted")
}

func TestDeltaMayCoverSeveralSteps(t *testing.T) {
	s := newScript(t, false)
	for _, step := range []int64{8, 9, 30} {
		s.BeginDelta(step, false)
		s.EndDelta(s.now, 10, uint64(step))
	}
	s.Start(1, at(8), false)
	if lag := s.Lag(1); lag != 2 {
		t.Errorf("it lacks %d deltas, want 2", lag)
	}
	s.want(1, "delta:9 delta:30")
}

func TestReplicaThatDiffersIsReplaced(t *testing.T) {
	s := newScript(t, false)
	s.Start(1, at(0), false)
	s.step(10)
	s.step(10)
	s.want(1, "delta:1 delta:2")
	if !s.ack(1, Replica{1, 99}) || s.ack(1, Replica{2, 99}) || s.Current(1) {
		t.Error("the difference was not reported exactly once, or the worker is still current")
	}
	s.want(1, "wanted")
	if _, _, err := s.Acked(1, at(2)); err == nil {
		t.Error("an acknowledgement of nothing was taken")
	}
}

func TestSlowJoinersShareASnapshotUnderExactDeltas(t *testing.T) {
	s := newScript(t, false)
	s.Start(1, Replica{Step: NoReplica}, false)
	s.SetSnapshot(at(0))
	s.want(1, "snapshot:0")
	s.fetch(1)
	s.step(modelBytes)
	s.Leave(1)
	s.step(modelBytes)
	s.Start(2, Replica{Step: NoReplica}, false)
	s.want(2, "free-delta:1 snapshot:0")
	s.Leave(2)
	s.now += redialTime
	s.step(modelBytes)
	s.want(2, "free-delta:2 free-snapshot:0")
}

func TestWorkerOnDemandGetsFreshSnapshotsAndNoDeltas(t *testing.T) {
	s := newScript(t, false)
	s.Start(1, Replica{Step: NoReplica}, true)
	s.SetSnapshot(at(0))
	s.step(10)
	s.want(1, "")
	s.Ask(1)
	s.want(1, "wanted")
	s.step(10)
	s.SetSnapshot(at(1))
	s.want(1, "snapshot:1")
	s.fetch(1)
	s.ack(1, at(1))
	if s.want(1, ""); !s.Current(1) {
		t.Error("it does not count as holding weights")
	}
}

// A link is a simulated worker and what is on its way to it.
type link struct {
	step    int64
	offered *Action
	queue   []Action
}

// Whatever the order of events, each delta fits the replica that it meets, nothing is sent
// once it has been freed, and every worker ends up current.
func TestRandomFleetsConverge(t *testing.T) {
	for seed := range uint64(300) {
		rng, s := rand.New(rand.NewPCG(seed, 0)), newScript(t, false)
		links, exact, held := map[WorkerID]*link{}, map[int64]bool{}, map[int64]bool{}
		supply := func(id WorkerID) {
			s.Supply(s.now, id)
			for _, a := range s.Actions() {
				switch l := links[a.Worker]; a.Kind {
				case OfferSnapshot:
					l.offered = &a
				case SendDelta:
					if l.queue = append(l.queue, a); !held[a.Step] {
						t.Fatalf("seed %d: delta %d was sent after it was freed", seed, a.Step)
					}
				case FreeDelta:
					delete(held, a.Step)
				}
			}
		}
		deliver := func(id WorkerID) {
			switch l := links[id]; {
			case l.offered != nil:
				s.fetch(id)
				l.queue, l.offered = append(l.queue, *l.offered), nil
			case len(l.queue) > 0:
				a := l.queue[0]
				if a.Kind == SendDelta && !exact[a.Step] && a.Step != l.step+1 {
					t.Fatalf("seed %d: delta %d met a replica at step %d", seed, a.Step, l.step)
				}
				l.step, l.queue = a.Step, l.queue[1:]
				s.ack(id, at(l.step))
			case s.WantsSnapshot():
				s.SetSnapshot(s.model)
			}
			supply(id)
		}
		for range 400 {
			s.now += time.Duration(rng.IntN(1000)) * time.Millisecond
			switch id := WorkerID(rng.IntN(4)); {
			case links[id] == nil || rng.IntN(40) == 0:
				l := &link{step: NoReplica}
				if links[id] != nil {
					l.step = links[id].step
				}
				links[id] = l
				s.Leave(id)
				s.Start(id, at(l.step), false)
			case rng.IntN(3) == 0:
				size := min(5+rng.Int64N(110), modelBytes)
				exact[s.head()+1], held[s.head()+1] = size == modelBytes, true
				s.step(size)
				supply(id)
			default:
				deliver(id)
			}
		}
		for id, l := range links {
			for range 100 {
				deliver(id)
			}
			if !s.Current(id) || l.step != s.model.Step || len(held) > modelBytes/5+1 {
				t.Fatalf("seed %d: a worker ends at step %d of %d, with %d deltas held", seed, l.step, s.model.Step, len(held))
			}
		}
	}
}
