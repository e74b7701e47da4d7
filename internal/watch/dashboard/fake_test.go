package dashboard

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
)

const (
	testToken = "the-join-token"

	// hostileName tries to leave an HTML element, a label, a table's cell and a terminal's line.
	hostileName = "</script><img src=x onerror=\"throw 1\">\"} 1\n\t\x1b[2J\xff{{status}}"
)

// fakeRun is a Source that pauses and resumes, and cannot save.
type fakeRun struct{ atomic.Pointer[status.Run] }

func newFakeRun(run *status.Run) *fakeRun {
	f := new(fakeRun)
	f.Store(run)
	return f
}

func (f *fakeRun) Status() *status.Run { return f.Load() }

func (f *fakeRun) Control(_ context.Context, c status.Command) error {
	if c == status.Checkpoint {
		return errors.New("the disk is full")
	}
	f.become(map[status.Command]status.State{status.Pause: status.Paused, status.Resume: status.Training, status.Stop: status.Stopped}[c])
	return nil
}

func (f *fakeRun) become(state status.State) {
	run := *f.Load()
	run.State = state
	f.Store(&run)
}

// serve listens at address on loopback, with the rules for loopback or for any other network.
func serve(tb testing.TB, src Source, address string, loopback bool) (bound string, stop func()) {
	tb.Helper()
	ln, err := net.Listen("tcp", address)
	if err != nil {
		tb.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- Serve(ctx, ln, Handler(src, Options{Token: testToken, ViewKey: ViewKey(testToken), Loopback: loopback}))
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			tb.Error(err)
		}
	})
	tb.Cleanup(stop)
	return ln.Addr().String(), stop
}

// madeUpRun has every field filled, three quarters of the way through its steps.
func madeUpRun(workers int, steps int64) *status.Run {
	random := rand.New(rand.NewPCG(1, 2))
	run := &status.Run{
		State: status.Training, Model: "llama-small", Data: "texts/book.txt", Out: "runs/book", Parameters: 885_888,
		Schedule: "balanced", Compress: "auto", Downlink: "lowbit", GlobalBatch: 16 * workers,
		Step: steps * 3 / 4, Steps: steps, Samples: 48_000, Loss: 1.8125, LearningRate: 4e-4, SamplesPerSecond: 212,
		TrainSeconds: 400, SecondsLeft: 134, CheckpointStep: steps / 2,
		Traffic: status.Traffic{Up: 260e6, Down: 250e6, Coded: 500e6, Plain: 20e9},
		Counts:  map[string]int64{"stale_gradient": 2},
		Events:  []status.Event{{Seconds: 1, Text: "pi-0 joined"}, {Seconds: 90, Step: 120, Warning: true, Text: "pi-1 fell silent; its samples went to the others"}},
		Heat:    status.Heat{Columns: 16},
	}
	points := min(run.Step, 1024)
	for i := range points {
		step, loss := (i+1)*run.Step/points, 1.7+3.8/(1+float64(i)/20)
		elapsed := status.Elapsed{Seconds: 400 * float64(step) / float64(run.Step), Samples: 64 * step}
		run.Curve = append(run.Curve, status.Point{Elapsed: elapsed, Step: step, Loss: loss + 0.04*random.NormFloat64(), SamplesPerSecond: 210 + 9*random.NormFloat64()})
		if i%50 == 49 {
			run.Evaluations = append(run.Evaluations, status.Evaluation{Step: step, Loss: loss + 0.08, Elapsed: elapsed, Metrics: map[string]float64{"bleu": 40 / loss}})
			run.Best = &run.Evaluations[len(run.Evaluations)-1]
		}
	}
	run.First, run.Speedup = &status.Evaluation{Loss: 5.55}, &status.Speedup{Times: 3.14, Than: "pi-0"}
	run.Confusion = &status.Confusion{Step: 700, Classes: []string{"cat", "dog", "fox"}, Counts: [][]int64{{90, 10, 0}, {5, 45, 0}, {0, 0, 0}}}
	run.Writings = []status.Writing{{Prompt: "ROMEO:", Text: "x9;qq"}, {Step: 700, Prompt: "ROMEO:", Text: "\nWhat light is this?"}}
	for i := range workers {
		run.Workers = append(run.Workers, status.Worker{
			Name: fmt.Sprint("pi-", i), Address: fmt.Sprint("192.0.2.", i), Protocol: 2, State: status.Working, Profile: "rpi4-4g", Device: "cpu",
			Hardware:  status.Hardware{Name: "Raspberry Pi 4 Model B Rev 1.4", Arch: "arm64", Cores: 4, MemoryBytes: 3.9e9},
			BatchSize: 64, BatchInUse: 8, AccumulationSteps: 2, Codec: "lowbit", Samples: 3200 * int64(i+1), Share: 1 / float64(workers), SamplesPerSecond: 60 + 9*random.Float64(),
			UpBytesPerSecond: 2.5e6, DownBytesPerSecond: 5e6, MemoryUsedBytes: 40 << 20, Celsius: 55 + 20*random.Float64(),
		})
	}
	for i := range int64(8) {
		round := status.Round{Step: run.Step - 7 + i, Seconds: 0.32, OptimizerSeconds: 0.02}
		for _, w := range run.Workers {
			round.Lanes = append(round.Lanes, status.Lane{Worker: w.Name, Samples: 16, Download: 0.02, Compute: 0.2 + 0.04*random.Float64(), Upload: 0.04})
		}
		run.Rounds = append(run.Rounds, round)
	}
	for i := range 36 {
		run.Heat.Tensors = append(run.Heat.Tensors, fmt.Sprintf("model.layers.%d.part%d.weight", i/9, i%9))
		run.Heat.Tiers = append(run.Heat.Tiers, 1)
		for range run.Heat.Columns {
			run.Heat.Updates = append(run.Heat.Updates, run.Step)
			run.Heat.Change = append(run.Heat.Change, float32(1e-4*math.Exp(math.Sin(float64(i))+0.3*random.NormFloat64())))
		}
	}
	return run
}

// hostileRun has hostileName wherever a string from outside can be.
func hostileRun() *status.Run {
	run := madeUpRun(2, 100)
	w := &run.Workers[0]
	run.Asking, run.Result = []status.Request{{Code: "1234-5678", Name: hostileName}}, &status.Result{Model: hostileName, Next: []string{hostileName}}
	run.Writings[0].Prompt, run.Writings[0].Text, run.Evaluations[0].Metrics[hostileName] = hostileName, hostileName, 1
	for _, s := range []*string{&run.Model, &run.Data, &run.Out, &run.Reason, &run.Events[0].Text, &run.Heat.Tensors[0], &run.Confusion.Classes[0], &run.Rounds[7].Lanes[0].Worker,
		&w.Name, &w.Reason, &w.Profile, &w.Device, &w.Hardware.Name, &w.Hardware.GPUName} {
		*s = hostileName
	}
	w.State = status.Silent
	run.Counts[hostileName] = 1
	return run
}
