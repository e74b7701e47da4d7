package plan

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/watch/status"
)

// liveWorker is one of 100 samples/s, whose link has carried so many bits a second.
func liveWorker(name, address string, bits float64) status.Worker {
	return status.Worker{
		Name: name, Address: address, Protocol: 2, State: status.Working, Profile: "laptop-mid", BatchSize: 32,
		Samples: 1000, SamplesPerSecond: 100, DownBytesPerSecond: bits / 8, UpBytesPerSecond: bits / 8,
		Hardware: status.Hardware{Cores: 2, MemoryBytes: 8 << 30, FreeBytes: 6 << 30},
	}
}

func liveRun(workers ...status.Worker) *status.Run {
	return &status.Run{State: status.Training, Model: "llama-small", Parameters: 836_736, Optimizer: "adamw", LocalSteps: 1, GlobalBatch: 256, Workers: workers}
}

func onLive(t testing.TB, job coordinator.Config, link string, live *status.Run) Options {
	o := on(t, job, "", link)
	o.Live = live
	return o
}

func TestLiveSpeedsAreUsed(t *testing.T) {
	fresh, gone, silent := liveWorker("fresh", "", 1e9), liveWorker("gone", "", 1e9), liveWorker("silent", "", 1e9)
	fresh.Samples, gone.State, silent.State = 0, status.Gone, status.Silent
	r, words := mustMake(t, onLive(t, synchronous(256), "", liveRun(liveWorker("a\x1b[2J", "", 1e9), fresh, gone, silent)))
	near(t, "the training time", r.TrainSeconds, 300*256/200, 0.08)
	if len(r.Workers) != 2 || r.Workers[0].SpeedSource != Measured || r.Workers[1].SpeedSource != WarmUp || strings.Contains(words, "\x1b") {
		t.Errorf("the workers are %+v", r.Workers)
	}
	says(t, words, "1 worker of the live run", "rough guess")
}

func TestLiveSpeedsAreScaledToAnotherModel(t *testing.T) {
	job := coordinator.Config{Model: "llama-medium", Steps: 10}
	live, _ := mustMake(t, onLive(t, job, "", liveRun(liveWorker("a", "", 1e9))))
	small, _ := mustMake(t, on(t, coordinator.Config{Steps: 10}, "laptop", ""))
	medium, _ := mustMake(t, on(t, job, "laptop", ""))
	near(t, "the speed", live.Workers[0].SamplesPerSecond, 100*medium.Workers[0].SamplesPerSecond/small.Workers[0].SamplesPerSecond, 1e-6)
	if source := live.Workers[0].SpeedSource; source != Scaled {
		t.Errorf("the speed is called %s", source)
	}
}

func TestLiveLinks(t *testing.T) {
	const here, there = "127.0.0.1:1", "192.0.2.1:1"
	for name, c := range map[string]struct {
		link   string
		a, b   status.Worker
		direct []bool
		own    []float64 // in bytes per second
	}{
		"as measured":          {"", liveWorker("a", here, 8e9), liveWorker("b", there, 8e6), []bool{false, false}, []float64{1e9, 1e6}},
		"one on loopback":      {"20mbit", liveWorker("a", here, 8e9), liveWorker("b", there, 8e9), []bool{true, false}, []float64{loopback.Down, 0}},
		"one outruns the link": {"20mbit", liveWorker("a", there, 8e9), liveWorker("b", there, 19e6), []bool{true, false}, []float64{loopback.Down, 0}},
		"what if":              {"20mbit", liveWorker("a", here, 8e9), liveWorker("b", here, 8e9), []bool{false, false}, []float64{0, 0}},
	} {
		p, err := newPlanner(t.Context(), onLive(t, synchronous(32), c.link, liveRun(c.a, c.b)))
		if err != nil {
			t.Fatal(err)
		}
		for i, m := range p.fleet().Machines {
			if m.Direct != c.direct[i] || m.Link.Down != c.own[i] {
				t.Errorf("%s: worker %d has the link %+v, and Direct is %v", name, i, m.Link, m.Direct)
			}
		}
	}
}

func TestLiveScript(t *testing.T) {
	live := liveRun(liveWorker("a", "", 1e9))
	live.Model, live.Parameters = "torch", 1000
	r, words := mustMake(t, onLive(t, synchronous(200), "", live))
	near(t, "the training time", r.TrainSeconds, 300*200/100, 0.03)
	says(t, words, "torch would take", "only the script knows")
}

func TestLiveRefusals(t *testing.T) {
	worker := liveWorker("a", "", 1e9)
	folder, resized := liveRun(worker), liveRun(worker)
	folder.Model, resized.Parameters = "../../etc", 1234
	for want, live := range map[string]*status.Run{
		"no worker whose speed":  liveRun(),
		"up to 512":              liveRun(slices.Repeat([]status.Worker{worker}, 513)...),
		"folder as --model":      folder,
		"cannot be scaled to th": resized,
	} {
		if _, err := Make(t.Context(), onLive(t, synchronous(32), "", live)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever a coordinator says, the answer is a refusal or a plan of finite figures.
func FuzzLiveStatus(f *testing.F) {
	for _, extreme := range []float64{1, -1, 1e-300, 1e300} {
		w := liveWorker("a", "[::1]:1", 1e6*extreme)
		w.Share, w.BatchSize, w.Hardware = extreme, 1<<31-1, status.Hardware{Cores: 1<<31 - 1, MemoryBytes: 1<<63 - 1, FreeBytes: -1}
		live := liveRun(w, liveWorker("b", "", 1e6))
		live.Rounds = []status.Round{{OptimizerSeconds: extreme}}
		data, _ := json.Marshal(live)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var live status.Run
		if json.Unmarshal(data, &live) != nil {
			return
		}
		r, err := Make(t.Context(), onLive(t, coordinator.Config{Steps: 3, LR: 1e-3}, "", &live))
		if err != nil {
			if strings.Contains(err.Error(), "a fault in swarm") {
				t.Error(err)
			}
			return
		}
		if words := written(t, r); r.Forecast != nil && (r.Steps != 3 || r.TrainSeconds <= 0) {
			t.Error(words)
		}
	})
}
