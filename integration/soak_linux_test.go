package integration

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

var soakTime = flag.Duration("soak", 8*time.Second, "how long each soak lasts")

const (
	soakWorkers = 4
	soakBatch   = 24
)

func TestSoak(t *testing.T) {
	t.Setenv("GOMAXPROCS", "2") // Go adds goroutines and memory for each core, in its own time
	t.Run("toy", soakToy)
	t.Run("llama", soakLlama)
	t.Run("pair", soakPair)
}

func soakToy(t *testing.T) {
	t.Parallel()
	wantCalmToy(t, runSoak(t, []string{"--model", "torch", "--optimizer", "sgd", "--lr", "0.5", "--compress", "none"},
		func(name, address, token string) *exec.Cmd {
			return exec.Command(os.Args[0], toyCommand, name, address, token)
		}))
}

// wantCalmToy compares the steps of a run of toy workers with those of a calm one.
//
// A toy's loss depends on the step's samples and on every gradient before, and
// under SGD rounding errors fade. So equal losses mean equal samples throughout.
func wantCalmToy(t *testing.T, lines []rundir.Line) {
	job := coordinator.Config{Model: "torch", Optimizer: "sgd", LR: 0.5, Steps: endless, GlobalBatch: soakBatch, Compress: "none", EvalEvery: endless}
	calm, model := host(t, job), newToy(soakToyWeights)
	model.pace = 0
	calm.join(worker.Config{Model: model})
	for step := 0; step < len(lines); { // so that patience is for a stall, not for the whole run
		step = min(step+1000, len(lines))
		calm.await("the calm run", func(s *status.Run) bool { return s.Step >= int64(step) })
	}
	_ = calm.stop()
	worst := 0.0
	for i, want := range readMetrics(t, calm.Out)[:len(lines)] {
		if worst = max(worst, math.Abs(lines[i].Loss-want.Loss)); !(worst <= 1e-5) {
			t.Fatalf("step %d has loss %v, and %v in calm", want.Step, lines[i].Loss, want.Loss)
		}
	}
	t.Logf("every step's loss is within %.1e of a calm run's", worst)
}

// The native engine, and deltas that a returning worker has to catch up on.
func soakLlama(t *testing.T) {
	t.Parallel()
	runSoak(t, []string{"--demo", "--layers", "1", "--context", "32", "--compress", "lowbit"}, func(name, address, token string) *exec.Cmd {
		return exec.Command(binary(t), "worker", "--name", name, "--coordinator", address, "--token", token, "--threads", "1")
	})
}

// A soak is a run under endless faults. Worker 0 is never killed, so that what it
// leaks adds up.
type soak struct {
	*testing.T
	random *rand.Rand
	pace   time.Duration // from one fault to the next, on average
	faults map[string]int

	job       []string
	run       *run
	command   func(name, address, token string) *exec.Cmd
	workers   [soakWorkers]*process
	routers   [soakWorkers]*proxy
	out, port string
}

// runSoak checks that nothing grows and that the counts add up, and returns the
// steps. The coordinator is restarted only in the first half, so that its own
// leaks have the second to show in.
func runSoak(t *testing.T, job []string, command func(name, address, token string) *exec.Cmd) []rundir.Line {
	s := &soak{
		T: t, random: rand.New(rand.NewPCG(1, 2)), pace: min(*soakTime/20, 3*time.Second), faults: make(map[string]int),
		job: job, command: command, out: t.TempDir(), port: freeAddress(t),
	}
	s.startCoordinator()
	for i := range s.workers {
		s.routers[i] = startProxy(t, s.port)
		s.startWorker(i)
	}
	someFaults := []func(int){s.kill, s.freeze, s.partition}
	allFaults := append(slices.Clone(someFaults), s.restart)

	s.endure(0.1, allFaults)
	veteran := usageOf(s.workers[0])
	s.endure(0.4, allFaults)
	s.run.command("pause") // only an idle goroutine is sure to be listed
	youngGoroutines := s.run.lastGoroutines()
	s.startCoordinator()
	s.endure(0.1, someFaults)
	eventually(t, "as many checkpoints as are kept", func() bool { return len(checkpoints(t, s.out)) >= 3 })
	young, disk := usageOf(s.run.process), diskMiB(t, s.out)
	s.endure(0.4, someFaults)

	s.compare("the coordinator", young, usageOf(s.run.process))
	s.compare("worker 0", veteran, usageOf(s.workers[0]))
	s.flat("MiB on disk", disk, diskMiB(t, s.out), 2) // a checkpoint may be on its way
	s.kill(1)
	s.settle()
	s.run.command("pause")
	s.flat("goroutines, from a new worker to worker 0", float64(s.workers[1].lastGoroutines()), float64(s.workers[0].lastGoroutines()), 8)
	s.flat("goroutines, from a new coordinator to the last", float64(youngGoroutines), float64(s.run.lastGoroutines()), 8)
	return s.finish()
}

func (s *soak) startCoordinator() {
	s.run = startCoordinator(s.T, s.out, slices.Concat(s.job, []string{
		"--listen", s.port, "--steps", fmt.Sprint(int(endless)), "--global-batch", fmt.Sprint(soakBatch),
		"--checkpoint-every", "50", "--eval-every", "500", "--eval-samples", "32", "--heartbeat-timeout", max(s.pace, time.Second).String(),
	})...)
}

func (s *soak) startWorker(i int) {
	s.workers[i] = startCommand(s.T, s.command(fmt.Sprint("worker-", i), s.routers[i].address, s.run.token))
}

// endure inflicts faults for that share of the soak, and lets the fleet recover.
func (s *soak) endure(share float64, faults []func(worker int)) {
	for end := time.Now().Add(time.Duration(share * float64(*soakTime))); time.Now().Before(end); {
		s.linger(0.5)
		faults[s.random.IntN(len(faults))](s.random.IntN(soakWorkers))
	}
	s.settle()
}

// linger waits for a random time, of that many paces on average.
func (s *soak) linger(paces float64) {
	time.Sleep(time.Duration(2 * paces * s.random.Float64() * float64(s.pace)))
}

// settle waits until every worker is back, and steps are being taken.
func (s *soak) settle() {
	s.Helper()
	before := s.run.await("a status", func(*status.Run) bool { return true })
	s.run.await("the fleet to recover", func(now *status.Run) bool {
		return now.Step > before.Step && len(now.Workers)-now.Count(status.Gone) == soakWorkers && now.Count(status.Working)+now.Count(status.Standby) == soakWorkers
	})
}

func (s *soak) kill(i int) {
	i = max(i, 1)
	s.faults["kills"]++
	s.workers[i].kill()
	s.linger(0.25)
	s.startWorker(i)
}

func (s *soak) freeze(i int) {
	s.faults["freezes"]++
	s.workers[i].signal(syscall.SIGSTOP)
	s.linger(0.75)
	s.workers[i].signal(syscall.SIGCONT)
}

func (s *soak) partition(i int) {
	s.faults["partitions"]++
	router := s.routers[i]
	router.frozen.Lock()
	defer router.frozen.Unlock()
	s.linger(0.75)
	if s.random.IntN(2) == 0 { // it has forgotten its links meanwhile
		router.epoch.Add(1)
	}
}

func (s *soak) restart(int) {
	s.faults["restarts"]++
	s.run.signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[s.random.IntN(2)])
	s.run.exitCode()
	s.linger(0.25)
	s.startCoordinator()
}

type usage struct{ mib, descriptors float64 }

func usageOf(p *process) usage { return usage{p.residentMiB(), float64(p.descriptors())} }

func (s *soak) compare(who string, early, late usage) {
	s.Helper()
	s.flat("MiB of "+who, early.mib, late.mib, 8)
	s.flat("descriptors of "+who, early.descriptors, late.descriptors, 6)
}

func (s *soak) flat(what string, early, late, slack float64) {
	s.Helper()
	if s.Logf("%s: %.4g, then %.4g", what, early, late); late > early+slack {
		s.Errorf("%s grew by more than %v", what, slack)
	}
}

// finish stops the run, and checks its books.
func (s *soak) finish() []rundir.Line {
	s.startCoordinator()
	s.startWorker(0)
	s.startWorker(1)
	s.settle()
	s.run.command("stop")
	s.run.succeeds()

	s.Logf("through %v", s.faults)
	return checkBooks(s.T, s.out)
}

// checkBooks checks that a soak's samples add up, and returns its steps.
func checkBooks(t *testing.T, out string) []rundir.Line {
	summary, lines := readSummary(t, out), readMetrics(t, out)
	var credited int64
	for _, w := range summary.Workers {
		credited += w.Samples
	}
	want := soakBatch * int64(len(lines))
	if summary.Samples != want || credited != want || summary.Resyncs > 0 || slices.ContainsFunc(lines, func(l rundir.Line) bool { return l.Samples != soakBatch }) {
		t.Errorf("%d steps should have %d samples; the workers have %d, and the run is %+v", len(lines), want, credited, summary)
	}
	t.Logf("%d steps and %d workers' rows; counts: %v", len(lines), len(summary.Workers), summary.Counts)
	return lines
}
