package integration

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

// onLease makes a toy call do at the start of its nth lease.
func onLease(t *toy, n int64, do func(context.Context) error) *toy {
	t.before = func(ctx context.Context) error {
		if t.leases.Load() == n {
			return do(ctx)
		}
		return nil
	}
	return t
}

func TestFleetTrainsWhatOneMachineWouldAndLeaksNothing(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("run", func(t *testing.T) {
		job := toyJob(30)
		job.MinWorkers, job.Gossip = 4, ":0"
		h := host(t, job)
		var workers []*task
		for _, profile := range []string{"rpi3", "rpi4-4g", "laptop-mid", "server"} {
			workers = append(workers, h.join(worker.Config{Name: profile, Profile: profile, Model: newToy(40000)})) // three pieces
		}
		h.matchesCalmRun(job)
		for i, w := range workers {
			if err := w.wait(); err != nil {
				t.Errorf("worker %d: %v", i, err)
			}
		}
	})
	eventually(t, "every goroutine to end", func() bool { return goleak.Find(before) == nil })
}

func TestStuckWorkerDoesNotHoldUpTheRound(t *testing.T) {
	t.Parallel()
	job := toyJob(40)
	job.MinWorkers, job.HeartbeatTimeout = 2, time.Hour
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	h.join(worker.Config{Name: "steady", Model: newToy(8)})
	h.join(worker.Config{Name: "frozen", Coordinator: router.address, Model: onLease(newToy(8), 1, func(ctx context.Context) error {
		router.epoch.Add(1)
		return hang(ctx)
	})})
	h.matchesCalmRun(job)
}

func TestLeavingWorkerLosesItsLeaseUnderEverySchedule(t *testing.T) {
	t.Parallel()
	for _, schedule := range []string{"balanced", "even", "profile"} {
		job := toyJob(6)
		job.MinWorkers, job.Schedule, job.HeartbeatTimeout = 2, schedule, time.Hour
		if schedule == "profile" {
			job.GlobalBatch = 0
		}
		h := host(t, job)
		busy := make(chan struct{})
		h.join(worker.Config{Name: "steady", Profile: "rpi3", Model: newToy(8)})
		leaver := h.join(worker.Config{Name: "leaver", Profile: "rpi4-2g", Model: onLease(newToy(8), 1, func(ctx context.Context) error {
			close(busy)
			return hang(ctx)
		})})
		<-busy
		if err := leaver.stop(); err != nil {
			t.Fatal(err)
		}
		if schedule != "profile" {
			h.matchesCalmRun(job)
		} else if got := h.finish().Samples; got != 600+5*200 {
			t.Errorf("under profile the run has %d samples, want both quotas once and then one", got)
		}
	}
}

func TestLongStepAndLongUploadAreNotSilence(t *testing.T) {
	t.Parallel()
	job := toyJob(2)
	job.HeartbeatTimeout, job.GlobalBatch = 2*time.Second, 2 // A busy machine may stall for a second.
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	const weights = 30000
	slow := onLease(newToy(weights), 1, func(context.Context) error {
		time.Sleep(2 * job.HeartbeatTimeout)
		router.rate.Store(int64(4 * weights / (2 * job.HeartbeatTimeout).Seconds()))
		return nil
	})
	h.join(worker.Config{Name: "slow", Coordinator: router.address, Model: slow})
	awaitStep(t, h.Out, 1)
	router.rate.Store(0)
	if h.finish(); slow.leases.Load() != 2 || strings.Contains(h.log.String(), "lost slow") {
		t.Errorf("two steps took %d leases", slow.leases.Load())
	}
}

func TestLinkDroppedInSilence(t *testing.T) {
	t.Parallel()
	job := toyJob(10)
	job.HeartbeatTimeout = time.Second
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	w := h.join(worker.Config{Name: "pi", Coordinator: router.address, Model: onLease(newToy(8), 4, func(context.Context) error {
		router.epoch.Add(1)
		return nil
	})})
	h.matchesCalmRun(job)
	if !strings.Contains(w.log.String(), "nothing arrived") || len(h.summary.Workers) != 1 {
		t.Errorf("the worker did not notice, or came back as another: %+v", h.summary.Workers)
	}
}

func TestSleeperWakesAndCatchesUp(t *testing.T) {
	t.Parallel()
	job := toyJob(endless)
	job.MinWorkers = 2
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	asleep := make(chan struct{})
	h.join(worker.Config{Name: "desktop", Model: newToy(8)})
	h.join(worker.Config{Name: "laptop", Coordinator: router.address, Model: onLease(newToy(8), 1, func(context.Context) error {
		router.frozen.Lock()
		close(asleep)
		return nil
	})})
	<-asleep
	slept := h.await("rounds without the laptop", func(s *status.Run) bool { return s.Step > 20 })
	router.frozen.Unlock()
	h.awaitSamples("laptop")
	end := h.control(status.Stop)
	if s := h.finish(); row(slept, "laptop").Samples != 0 || s.Samples != 24*end.Step || s.Resyncs != 0 {
		t.Errorf("the laptop had %d samples while asleep; %d samples in %d steps; %d resyncs", row(slept, "laptop").Samples, s.Samples, end.Step, s.Resyncs)
	}
}

func TestWorkerWaitsForCoordinatorAndToken(t *testing.T) {
	t.Parallel()
	job := toyJob(3)
	job.Listen, job.Out = freeAddress(t), filepath.Join(t.TempDir(), "run")
	w := startWorker(t, worker.Config{Coordinator: job.Listen, TokenFile: filepath.Join(job.Out, "join-token"), Model: newToy(8)})
	w.log.await(t, "waiting: there is no join token")
	host(t, job).finish()
	if err := w.wait(); err != nil {
		t.Error(err)
	}
	if info, err := os.Stat(filepath.Join(job.Out, "join-token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("join-token: %v, %v", info, err)
	}
}

func TestSnapshotResumesWhereItsLinkFailed(t *testing.T) {
	t.Parallel()
	const weights = 500_000
	job := toyJob(1)
	job.MinWorkers, job.GlobalBatch = 3, 2
	h := host(t, job)
	h.join(worker.Config{Name: "first", Model: newToy(weights)})
	h.log.await(t, "supplied the model")
	router := startProxy(t, h.Addresses[0])
	router.cutAt.Store(3 * weights)
	h.join(worker.Config{Name: "second", Coordinator: router.address, Model: newToy(weights)})
	h.await("both to hold the weights", func(s *status.Run) bool { return s.Count(status.Idle) == 2 })
	if got := router.down.Load(); router.cutAt.Load() != 0 || got > 4*weights*11/10 {
		t.Errorf("a snapshot of %d bytes, cut once, took %d", 4*weights, got)
	}
}

// The proxy can only be slower than it is told, so the first snapshot shows a slow link on
// any machine. Package autocodec tests the later choices, in simulated time.
func TestAutoCodecsStartFromTheLink(t *testing.T) {
	t.Parallel()
	job := toyJob(1)
	job.Compress, job.GlobalBatch = "auto", 4
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	router.rate.Store(200e3)
	h.join(worker.Config{Name: "far", Coordinator: router.address, Model: newToy(100_000)})
	h.finish()
	if first := readMetrics(t, h.Out)[0]; first.GradientBytes > 20e3 || first.DeltaBytes > 20e3 {
		t.Errorf("at 1.6 Mbit/s, a first step of 100,000 weights is %+v", first)
	}
}

func TestWorkerBehindASlowLinkStandsByAndTakesOver(t *testing.T) {
	t.Parallel()
	h := host(t, toyJob(endless))
	near := h.join(worker.Config{Name: "near", Model: newToy(10000)})
	awaitStep(t, h.Out, 1)
	router := startProxy(t, h.Addresses[0])
	router.rate.Store(100e3)
	far := h.join(worker.Config{Name: "far", Coordinator: router.address, Model: newToy(10000)})
	far.log.await(t, "far stands by: .*--global-batch")

	var once sync.Once
	h.await("the far worker to be needed", func(s *status.Run) bool {
		once.Do(func() { _ = near.stop() })
		return row(s, "far").Samples > 0
	})
}
