package integration

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

func wantError(tb testing.TB, err error, words ...string) {
	tb.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			tb.Errorf("the error is %v; want one with %q", err, word)
		}
	}
}

func TestRestartedWorkerKeepsOneRow(t *testing.T) {
	t.Parallel()
	h := host(t, toyJob(endless))
	for range 10 {
		w := h.join(worker.Config{Name: "pi", Model: newToy(8)})
		h.awaitSamples("pi")
		_ = w.stop()
		h.await("the run to wait", func(s *status.Run) bool {
			return s.State == status.Waiting && strings.Contains(s.Reason, "no workers")
		})
	}
	if _ = h.stop(); len(h.summary.Workers) != 1 || h.summary.Workers[0].Samples != h.summary.Samples {
		t.Errorf("workers: %+v of %d samples", h.summary.Workers, h.summary.Samples)
	}
}

func TestClonesAreSeparateMembers(t *testing.T) {
	t.Parallel()
	job := toyJob(20)
	job.MinWorkers, job.Schedule = 2, "even"
	h := host(t, job)
	h.join(worker.Config{Name: "raspberrypi", Model: newToy(8)})
	h.log.await(t, "waiting for workers: 1 of 2 ready")
	h.join(worker.Config{Name: "raspberrypi", Model: newToy(8)})
	h.matchesCalmRun(job)
	if w := h.summary.Workers; len(w) != 2 || w[1].Name != "raspberrypi-2" || w[0].Samples != 240 || w[1].Samples != 240 {
		t.Errorf("workers: %+v", w)
	}
}

func TestJoinerGetsTheFirstWorkersFrozenTensors(t *testing.T) {
	t.Parallel()
	job := toyJob(20)
	job.MinWorkers, job.Schedule = 2, "even"
	h := host(t, job)
	h.join(worker.Config{Name: "first", Model: newToy(8)})
	h.log.await(t, "first supplied the model")
	other := newToy(8)
	clear(other.state.Frozen)
	other.state.Weights[0] = 9
	h.join(worker.Config{Name: "second", Model: other})
	h.matchesCalmRun(job)
}

func TestProfileScheduleIsTheTable(t *testing.T) {
	t.Parallel()
	job := toyJob(2)
	job.MinWorkers, job.Schedule, job.GlobalBatch = 3, "profile", 0
	h := host(t, job)
	h.join(worker.Config{Name: "a", Profile: "rpi3", Model: newToy(8)})
	h.join(worker.Config{Name: "b", Profile: "laptop-mid", Model: newToy(8)})
	h.join(worker.Config{Name: "c", Profile: "server", BatchSize: 10, Model: newToy(8)})
	got := h.finish().Workers
	slices.SortFunc(got, func(a, b coordinator.WorkerSummary) int { return strings.Compare(a.Name, b.Name) })
	want := []coordinator.WorkerSummary{
		{Name: "a", Profile: "rpi3", Samples: 400, BatchSize: 2, AccumulationSteps: 100},
		{Name: "b", Profile: "laptop-mid", Samples: 1600, BatchSize: 32, AccumulationSteps: 25},
		{Name: "c", Profile: "server", Samples: 100, BatchSize: 10, AccumulationSteps: 5},
	}
	if !slices.Equal(got, want) {
		t.Errorf("workers: %+v, want %+v", got, want)
	}
}

func TestWorkersThatDoNotBelongAreRefused(t *testing.T) {
	t.Parallel()
	job := toyJob(endless)
	job.MaxWorkers = 2
	h := host(t, job)
	h.join(worker.Config{Name: "good", Model: newToy(8)})
	h.awaitSamples("good")
	for _, c := range []struct {
		worker.Config
		words []string
	}{
		{worker.Config{Model: newToy(8), Token: link.NewIdentity().Token().String(), Stay: true}, []string{"wrong join token"}},
		{worker.Config{Model: newToy(8), Token: h.Token[:len(h.Token)-8] + "aaaaaaaa"}, []string{"wrong join token"}},
		{worker.Config{Model: newToy(8), Token: h.Token[:30]}, []string{"not a join token"}},
		{worker.Config{Model: newToy(8), Insecure: true}, []string{"join token", "--token"}},
		{worker.Config{Model: newToy(10)}, []string{"not the run's", "[2 5]", "[2 4]"}},
		{worker.Config{}, []string{"--script"}},
	} {
		wantError(t, h.join(c.Config).wait(), c.words...)
	}
	h.await("the refused to be gone", func(s *status.Run) bool { return len(s.Workers)-s.Count(status.Gone) == 1 })
	h.join(worker.Config{Name: "second", Model: newToy(8)})
	h.log.await(t, "second joined")
	wantError(t, h.join(worker.Config{Model: newToy(8)}).wait(), "limit of 2 workers", "--max-workers")
	h.awaitSamples("good")
}

func TestRebootedWorkerRegainsItsPlaceInAFullRun(t *testing.T) {
	t.Parallel()
	job := toyJob(endless)
	job.MaxWorkers, job.HeartbeatTimeout = 1, 6*time.Second
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	first := h.join(worker.Config{Name: "pi", Coordinator: router.address, Model: newToy(8)})
	h.awaitSamples("pi")
	router.epoch.Add(1)
	_ = first.stop()
	h.log.await(t, "pi has gone silent")
	h.join(worker.Config{Name: "pi", Model: newToy(8)})
	h.awaitSamples("pi")
}

func TestJobTooLargeForAWorkerIsRefusedThere(t *testing.T) {
	t.Parallel()
	h := host(t, llamaJob(2))
	wantError(t, h.join(worker.Config{Name: "tiny", MaxMemory: 3 << 20}).wait(), "needs at least", "3.0 MiB")
	h.log.await(t, "lost tiny: .*needs at least")
	wantError(t, h.join(worker.Config{Data: "doc.go"}).wait(), "doc.go")
	wantError(t, h.join(worker.Config{Data: "toy_test.go"}).wait(), "not the job's")
	h.join(worker.Config{Name: "roomy"})
	h.finish()
}

func TestIdleStrangersDoNotKeepAWorkerOut(t *testing.T) {
	t.Parallel()
	h := host(t, toyJob(3))
	for i := range 600 {
		conn, err := net.Dial("tcp", h.Addresses[0])
		if err != nil {
			t.Skipf("this system allows only %d sockets: %v", i, err)
		}
		defer conn.Close()
		if i%100 == 0 {
			_, _ = conn.Write([]byte("GET / HTTP/1.0\r\n\r\n"))
		}
	}
	h.join(worker.Config{Model: newToy(8)})
	if s := h.finish(); s.Counts["refused_link"] < 6 {
		t.Errorf("counts: %v", s.Counts)
	}
}

func TestStayingWorkerJoinsTheNextRun(t *testing.T) {
	t.Parallel()
	job := toyJob(2)
	job.Listen, job.Identity = freeAddress(t), t.TempDir()+"/identity"
	first := host(t, job)
	first.join(worker.Config{Stay: true, Model: newToy(8)})
	first.finish()
	job.Seed++
	if second := host(t, job); second.Token != first.Token || second.finish().Steps != 2 {
		t.Error("the second run has another token, or did not finish")
	}
}

func TestProbe(t *testing.T) {
	t.Parallel()
	h := host(t, toyJob(1))
	router := startProxy(t, h.Addresses[0])
	router.rate.Store(400e3)
	got, err := link.Probe(t.Context(), router.address, h.Token)
	if err != nil || got.RoundTrip <= 0 || min(got.UpBytesPerSecond, got.DownBytesPerSecond) <= 0 || max(got.UpBytesPerSecond, got.DownBytesPerSecond) > 800e3 {
		t.Errorf("a link of 400 kB/s measures %+v, %v", got, err)
	}
	if _, err := link.Probe(t.Context(), h.Addresses[0], link.NewIdentity().Token().String()); !errors.Is(err, link.ErrWrongToken) {
		t.Errorf("with another token: %v", err)
	}
}

func TestGossipListsTheFleetAndFindsAMovedCoordinator(t *testing.T) {
	t.Parallel()
	job := toyJob(endless)
	job.Out, job.Gossip, job.MinWorkers = t.TempDir(), ":0", 2
	h := host(t, job)
	h.join(worker.Config{Name: "a", Profile: "rpi3", Model: newToy(8)})
	h.join(worker.Config{Name: "b", Model: newToy(8)})
	s := h.await("a step", func(s *status.Run) bool { return s.Step > 0 })
	for _, through := range []string{h.Addresses[0], row(s, "b").Gossip} {
		eventually(t, "the fleet to be listed through "+through, func() bool {
			m, err := gossip.List(t.Context(), through, h.Token)
			return err == nil && len(m) == 3 && m[0].Role == gossip.Coordinator && m[1].Name == "a" && m[1].Profile == "rpi3"
		})
	}
	_, err := gossip.List(t.Context(), row(s, "b").Gossip, link.NewIdentity().Token().String())
	wantError(t, err, "token")

	_ = h.stop()
	moved := host(t, job)
	if moved.Addresses[0] == h.Addresses[0] {
		t.Skip("the system handed out the same port again")
	}
	moved.await("both workers", func(s *status.Run) bool { return s.Count(status.Gone) == 0 && s.Step > h.summary.Steps })
}

func TestGossipedDeathHastensTheReLease(t *testing.T) {
	t.Parallel()
	job := toyJob(1)
	job.Schedule, job.MinWorkers, job.Gossip, job.HeartbeatTimeout = "even", 2, ":0", 45*time.Second
	h := host(t, job)
	router := startProxy(t, h.Addresses[0])
	busy := make(chan struct{})
	h.join(worker.Config{Name: "steady", Model: newToy(8)})
	victim := h.join(worker.Config{Name: "victim", Coordinator: router.address, Model: onLease(newToy(8), 1, func(ctx context.Context) error {
		router.epoch.Add(1)
		close(busy)
		return hang(ctx)
	})})
	<-busy
	eventually(t, "the victim to be in the gossip", func() bool {
		m, _ := gossip.List(t.Context(), h.Addresses[0], h.Token)
		return len(m) == 3
	})
	_ = victim.stop()
	if s := h.finish(); s.Counts["gossiped_death"] != 1 {
		t.Errorf("counts: %v", s.Counts)
	}
}
