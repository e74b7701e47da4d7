package integration

import (
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
)

// A pair is two coordinators' machines with one identity and one job.
type pair struct {
	*lan
	job   []string
	token string
	hosts [2]*machine
	runs  map[*machine]*run
}

// newPair starts the first coordinator, and has the second follow it.
func newPair(tb testing.TB, job ...string) *pair {
	p := &pair{lan: newLAN(tb), job: job, runs: make(map[*machine]*run)}
	p.hosts = [2]*machine{p.machine("first"), p.machine("second")}
	identity, err := link.LoadIdentity(p.hosts[0].identity())
	if err == nil {
		err = os.WriteFile(p.hosts[1].identity(), readFile(tb, p.hosts[0].identity()), 0o600)
	}
	if err != nil {
		tb.Fatal(err)
	}
	p.token = identity.Token().String()
	p.start(p.hosts[0])
	p.start(p.hosts[1], "--follow", p.hosts[0].ip)
	return p
}

func (m *machine) identity() string { return filepath.Join(m.home, "identity") }

func (p *pair) start(m *machine, args ...string) {
	p.tb.Helper()
	p.runs[m] = m.coordinate(slices.Concat(p.job, []string{"--identity", m.identity()}, args)...)
}

// lose kills a coordinator, and removes its folder.
func (p *pair) lose(m *machine) {
	p.runs[m].kill()
	if err := os.RemoveAll(m.out); err != nil {
		p.tb.Fatal(err)
	}
}

// awaitCopy waits until m trains, and its follower holds a step that is later than now.
func (m *machine) awaitCopy() {
	m.tb.Helper()
	step := m.await(m.name+" to train", func(s *status.Run) bool { return s.State == status.Training }).Step
	m.await(m.name+"'s follower to keep up", func(s *status.Run) bool { return s.Follower != nil && s.Follower.Connected && s.Follower.Step > step })
}

func TestFollowerFinishesTheRunOfALostCoordinator(t *testing.T) {
	t.Parallel()
	const steps, batch = 1500, 16
	for name, recipe := range map[string][]string{"synchronous": nil, "local steps": {"--local-steps", "4"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := slices.Concat(recipe, []string{
				"--demo", "--layers", "1", "--width", "16", "--context", "16", "--steps", "1500", "--global-batch", "16", "--lr", "1e-3",
				"--min-workers", "2", "--compress", "none", "--schedule", "even", "--heartbeat-timeout", "9s",
			})
			p := newPair(t, job...)
			first, second := p.hosts[0], p.hosts[1]
			p.runs[second].output.await(t, "following the coordinator")
			shell(t, "tc -n %s qdisc add dev eth0 root tbf rate 4mbit burst 16kb latency 200ms", first.netns) // so that the run lasts
			workers := []*process{
				p.machine("pi").swarm("worker", "--coordinator", first.ip, "--token", p.token, "--gossip", "off", "--discovery", "off"),
				p.machine("pi").swarm("worker", "--token", p.token),
			}

			lost := first.await("a copy", func(s *status.Run) bool { return s.Follower.Step >= 20 })
			first.plug("island")
			p.lose(first)
			for _, process := range append(workers, p.runs[second].process) {
				process.succeeds()
			}

			calm := p.machine("calm")
			r := calm.coordinate(job...)
			for range workers {
				calm.swarm("worker", "--coordinator", "127.0.0.1", "--token", r.token)
			}
			r.succeeds()
			got, want := readSummary(t, second.out), readSummary(t, calm.out)
			if lost.Step >= steps || got.State != "finished" || got.Samples != steps*batch || len(readMetrics(t, second.out)) != steps || math.Abs(*got.EvalLoss-*want.EvalLoss) > 0.02 {
				t.Errorf("after a loss at step %d, the run ends at loss %v as %+v; in calm it ends at %v", lost.Step, *got.EvalLoss, got, *want.EvalLoss)
			}
			if len(got.Workers) != 2 || got.Workers[0].Samples+got.Workers[1].Samples != got.Samples {
				t.Errorf("the workers are %+v", got.Workers)
			}
			t.Logf("the loss is %.4f, and %.4f in calm", *got.EvalLoss, *want.EvalLoss)
		})
	}
}

func fileContents(tb testing.TB, pattern string) map[string]bool {
	paths, _ := filepath.Glob(pattern)
	contents := make(map[string]bool)
	for _, path := range paths {
		contents[string(readFile(tb, path))] = true
	}
	return contents
}

func TestCoordinatorThatWasCutOffStandsDownAndKeepsItsCheckpoints(t *testing.T) {
	t.Parallel()
	p := newPair(t, append([]string{"--heartbeat-timeout", "6s"}, slowJob...)...)
	first, second := p.hosts[0], p.hosts[1]
	first.toy(first.ip, p.token)
	p.machine("pi").toy(first.ip, p.token)
	first.awaitSamples("pi")
	first.awaitCopy()

	first.plug("island")
	second.awaitSamples("pi")
	first.awaitSamples("first")
	first.control("pause").succeeds()
	first.control("checkpoint").succeeds()
	own := fileContents(t, filepath.Join(first.out, "checkpoints", "*.ckpt"))

	first.plug("switch")
	p.runs[first].output.await(t, "standing down.*in epoch 1000, and this one at step [0-9]+ in epoch 1;")
	second.awaitSamples("first")
	second.awaitCopy()
	second.control("stop").succeeds()
	p.runs[second].succeeds()
	p.runs[first].succeeds()

	if kept := fileContents(t, filepath.Join(first.out, "checkpoints", "*.ckpt.epoch-1")); len(own) == 0 || !maps.Equal(kept, own) {
		t.Errorf("the first had %d checkpoints of its own, and keeps %d, or they differ", len(own), len(kept))
	}
	for _, name := range []string{"model/model.safetensors", "metrics.jsonl"} {
		if !slices.Equal(readFile(t, first.out, name), readFile(t, second.out, name)) {
			t.Errorf("the two folders' %s differ", name)
		}
	}
	wantCalmToy(t, readMetrics(t, second.out))
}

// The workers stay with the first, so the second's epoch never begins.
func TestFollowerThatWasCutOffAloneGivesWayAgain(t *testing.T) {
	t.Parallel()
	p := newPair(t, append([]string{"--heartbeat-timeout", "6s"}, slowJob...)...)
	first, second := p.hosts[0], p.hosts[1]
	p.machine("pi").toy(first.ip, p.token)
	first.awaitCopy()

	second.plug("island")
	second.await("a takeover", func(s *status.Run) bool { return s.State == status.Waiting })
	p.runs[second].signal(syscall.SIGTERM) // Nor does the save on its way out begin it.
	p.runs[second].succeeds()
	p.start(second)
	second.plug("switch")
	p.runs[second].output.await(t, "standing down")
	first.awaitCopy()
	if said := p.runs[first].output.String(); strings.Contains(said, "standing down") {
		t.Errorf("the first says\n%s", said)
	}
}

func TestWorkersStayWithTheirRunWhenItsCoordinatorBeginsAnew(t *testing.T) {
	t.Parallel()
	p := newPair(t, append([]string{"--heartbeat-timeout", "9s"}, slowJob...)...)
	first, second := p.hosts[0], p.hosts[1]
	p.machine("pi").toy(first.ip, p.token)
	first.awaitCopy()
	p.lose(first)
	p.start(first) // as a supervisor would, on an empty disk
	second.await("a takeover", func(s *status.Run) bool { return s.State == status.Training })
	if s := first.status(); len(s.Workers) > 0 {
		t.Errorf("the new run has taken %+v", s.Workers)
	}
}

func TestApprovedWorkerGoesOnWithTheFollower(t *testing.T) {
	t.Parallel()
	p := newPair(t, append([]string{"--heartbeat-timeout", "9s"}, endlessJob...)...)
	first, second, pi := p.hosts[0], p.hosts[1], p.machine("pi")
	worker := pi.swarm("worker")
	worker.output.await(t, codePattern)
	first.control("approve", "--all").succeeds()
	first.awaitCopy()
	worker.kill()
	p.lose(first)
	pi.swarm("worker", "--coordinator", first.ip)
	second.await("a takeover", func(s *status.Run) bool { return s.State == status.Waiting || s.State == status.Training })
	if s := second.awaitSamples("pi"); len(s.Workers) != 1 {
		t.Errorf("the workers are %+v", s.Workers)
	}
}

// soakPair has two coordinators hand one run back and forth. Each fault comes at least once,
// however short the soak.
func soakPair(t *testing.T) {
	t.Parallel()
	p := newPair(t, append([]string{"--heartbeat-timeout", "3s", "--checkpoint-every", "50"}, slowJob...)...)
	random, counts := rand.New(rand.NewPCG(3, 4)), make(map[string]int)
	workers := []*machine{p.machine("pi"), p.machine("pi"), p.machine("pi")}
	for _, w := range workers {
		w.toy(p.hosts[0].ip, p.token)
	}
	// settle waits until one coordinator trains with every worker, and the other keeps up.
	settle := func() (leader, follower *machine) {
		eventuallyEvery(t, "the pair to settle", 100*time.Millisecond, func() bool {
			leader, follower = follower, leader
			if leader == nil {
				leader, follower = p.hosts[0], p.hosts[1]
			}
			s := leader.status()
			return s.Count(status.Working)+s.Count(status.Standby) == len(workers) && s.Follower != nil && s.Follower.Connected && s.Follower.Step > 0
		})
		return leader, follower
	}
	tookOver := func(m *machine) {
		m.await(m.name+" to take over", func(s *status.Run) bool { return s.State != status.Following })
	}
	trainsOn := func(m *machine) {
		tookOver(m)
		step := m.status().Step
		m.await(m.name+" to train", func(s *status.Run) bool { return s.Step > step })
	}

	faults := map[string]func(leader, follower *machine){
		"lost machines": func(leader, follower *machine) {
			p.lose(leader)
			trainsOn(follower)
			p.start(leader, "--follow", follower.ip)
		},
		"returns after a takeover": func(leader, follower *machine) {
			p.runs[leader].kill()
			trainsOn(follower)
			p.start(leader)
		},
		"quick restarts": func(leader, follower *machine) {
			victim := []*machine{leader, follower}[random.IntN(2)]
			p.runs[victim].signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[random.IntN(2)])
			p.runs[victim].exitCode()
			p.start(victim)
		},
		"freezes": func(leader, follower *machine) {
			p.runs[leader].signal(syscall.SIGSTOP)
			trainsOn(follower)
			p.runs[leader].signal(syscall.SIGCONT)
		},
		"partitions": func(leader, follower *machine) {
			islanders := []*machine{[]*machine{leader, follower}[random.IntN(2)], workers[random.IntN(len(workers))]}
			for _, m := range islanders {
				m.plug("island")
			}
			trainsOn(follower)
			for _, m := range islanders {
				m.plug("switch")
			}
		},
	}
	for began := time.Now(); len(counts) == 0 || time.Since(began) < *soakTime; {
		for _, name := range slices.Sorted(maps.Keys(faults)) {
			faults[name](settle())
			counts[name]++
		}
	}

	leader, follower := settle()
	leader.control("stop").succeeds()
	p.runs[leader].succeeds()
	p.runs[follower].succeeds()
	lines := checkBooks(t, leader.out)
	if rows := readSummary(t, leader.out).Workers; len(rows) != len(workers) || !slices.Equal(readFile(t, leader.out, "metrics.jsonl"), readFile(t, follower.out, "metrics.jsonl")) {
		t.Errorf("the two folders' metrics differ, or the workers are not three: %+v", rows)
	}
	t.Logf("through %v", counts)
	wantCalmToy(t, lines)
}
