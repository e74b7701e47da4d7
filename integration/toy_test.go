package integration

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/store/safetensors"
	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

// A toy is an engine with one tensor of every kind. Each sample pulls the weights
// towards a point of its own, so the result shows which samples were counted.
type toy struct {
	layout engine.Layout
	state  engine.State
	scale  float32       // of the loss
	pace   time.Duration // of a sample's work, which takes no processor

	// If not nil, these run before and after each training task of a lease.
	before func(ctx context.Context) error
	after  func(*toy)

	leases atomic.Int64
}

const toySamples = 1000

func newToy(weights int) *toy {
	t := &toy{scale: 1, pace: 200 * time.Microsecond, layout: engine.Layout{
		{Name: "weight", Shape: []int{2, weights / 2}, DType: engine.F32, Role: engine.Trained, Ties: []string{"tied"}},
		{Name: "unused", Shape: []int{2, 2}, DType: engine.F32, Role: engine.Trained},
		{Name: "frozen", Shape: []int{3}, DType: engine.F32, Role: engine.Frozen},
		{Name: "mean", Shape: []int{1}, DType: engine.F32, Role: engine.Buffer},
		{Name: "count", DType: engine.I64, Role: engine.Buffer},
	}}
	t.state = engine.State{
		Weights: make([]float32, weights+4), Gradient: make([]float32, weights+4),
		Buffers: raw.Bytes(make([]int64, t.layout.Len(engine.Buffer)/8)), Frozen: raw.Bytes([]float32{1, 2, 3}),
	}
	copy(t.state.Weights[weights:], []float32{5, 6, 7, 8})
	return t
}

func (t *toy) Describe() engine.Description {
	return engine.Description{Layout: t.layout, TrainSamples: toySamples, EvalSamples: 50, Device: "toy"}
}
func (t *toy) State() engine.State { return t.state }
func (t *toy) Close() error        { return nil }

func (t *toy) Run(ctx context.Context, task engine.Task) (res engine.Result, err error) {
	leased := task.Finished != nil // the warm-up has nowhere to send a gradient
	if leased {
		if t.leases.Add(1); t.before != nil {
			if err := t.before(ctx); err != nil {
				return res, err
			}
		}
	}
	weights, shift := t.state.Weights[:t.layout[0].Len()], raw.Slice[float32](t.state.Frozen)[0]
	var numbers float32
	if task.Kind == engine.Train {
		clear(t.state.Gradient)
	}
	for _, batch := range task.Batches {
		time.Sleep(time.Duration(len(batch)) * t.pace)
		for _, sample := range batch {
			for i, w := range weights {
				d := w - shift - float32((sample.Number*int64(i%7+3))%17-8)/8
				res.Loss += float64(d*d) / float64(len(weights))
				if task.Kind == engine.Train {
					t.state.Gradient[i] += t.scale * d
				}
			}
			res.Samples, res.Terms, numbers = res.Samples+1, res.Terms+1, numbers+float32(sample.Number)
		}
		if ctx.Err() != nil {
			return res, ctx.Err()
		}
	}
	if res.Untouched = []int{1}; task.Kind == engine.Train {
		raw.Slice[float32](t.state.Buffers)[0] += numbers / float32(res.Samples)
		raw.Slice[int64](t.state.Buffers)[8]++
	}
	if leased && t.after != nil {
		t.after(t)
	}
	return res, nil
}

// With toyCommand, a name, an address and a token as its arguments, the test
// binary is a worker process with a toy of soakToyWeights.
const (
	toyCommand     = "toy-worker"
	soakToyWeights = 200
)

func runToyWorker(name, address, token string) error {
	model := newToy(soakToyWeights)
	model.pace = 3 * time.Millisecond
	return worker.Run(context.Background(), worker.Config{Name: name, Coordinator: address, Token: token, Threads: 1, Model: model, Log: zerolog.New(os.Stderr)})
}

// hang is a hook that makes a toy wait until its lease is cancelled.
func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// A task is a call of Run on its own goroutine, stopped when its test ends.
type task struct {
	tb     testing.TB
	log    transcript
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func startTask(tb testing.TB, name string, run func(context.Context, zerolog.Logger) error) *task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{tb: tb, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.err = run(ctx, zerolog.New(zerolog.ConsoleWriter{Out: &t.log, NoColor: true, TimeFormat: "05.000"}).Level(zerolog.InfoLevel))
	}()
	tb.Cleanup(func() {
		_ = t.stop()
		if text := t.log.String(); tb.Failed() {
			tb.Logf("%s (%v):\n%s", name, t.err, text[max(0, len(text)-5000):])
		}
	})
	return t
}

func (t *task) wait() error {
	t.tb.Helper()
	select {
	case <-t.done:
	case <-time.After(patience):
		t.tb.Fatal("gave up waiting for Run to return")
	}
	return t.err
}

func (t *task) stop() error {
	t.tb.Helper()
	t.cancel()
	return t.wait()
}

// A hosted run has its coordinator in this process.
type hosted struct {
	*task
	coordinator.Invitation
	summary coordinator.Summary
}

// toyJob is the job that toys train, exactly.
func toyJob(steps int64) coordinator.Config {
	return coordinator.Config{Model: "torch", Steps: steps, GlobalBatch: 24, LR: 0.05, Compress: "none"}
}

// endless is more steps than any test lasts.
const endless = 1e6

func host(tb testing.TB, c coordinator.Config) *hosted {
	tb.Helper()
	h, listening := new(hosted), make(chan coordinator.Invitation, 1)
	for field, fallback := range map[*string]string{&c.Out: tb.TempDir(), &c.Listen: "127.0.0.1:0", &c.HTTP: "127.0.0.1:0", &c.Gossip: "off"} {
		if *field == "" {
			*field = fallback
		}
	}
	c.Listening = func(i coordinator.Invitation) { listening <- i }
	h.task = startTask(tb, "coordinator", func(ctx context.Context, log zerolog.Logger) (err error) {
		c.Log = log
		h.summary, err = coordinator.Run(ctx, c)
		return err
	})
	select {
	case h.Invitation = <-listening:
	case <-h.done:
	}
	return h
}

// join starts a worker. Unless c says otherwise, it dials the run with its token.
func (h *hosted) join(c worker.Config) *task {
	if c.Coordinator == "" {
		c.Coordinator = h.Addresses[0]
	}
	if c.Token == "" && c.TokenFile == "" && !c.Insecure {
		c.Token = h.Token
	}
	return startWorker(h.tb, c)
}

func startWorker(tb testing.TB, c worker.Config) *task {
	c.Threads = 1
	return startTask(tb, "worker "+c.Name, func(ctx context.Context, log zerolog.Logger) error {
		c.Log = log
		return worker.Run(ctx, c)
	})
}

func (h *hosted) await(what string, is func(*status.Run) bool) *status.Run {
	h.tb.Helper()
	return awaitStatus(h.tb, h.Links[0], what, is)
}

// awaitSamples waits until the named worker has done more samples than it has now.
func (h *hosted) awaitSamples(name string) {
	h.tb.Helper()
	before := row(h.await("a status", func(*status.Run) bool { return true }), name).Samples
	h.await(name+" to work", func(s *status.Run) bool { return row(s, name).Samples > before })
}

func row(s *status.Run, name string) status.Worker {
	for _, w := range s.Workers {
		if w.Name == name {
			return w
		}
	}
	return status.Worker{}
}

func (h *hosted) control(command status.Command) *status.Run {
	h.tb.Helper()
	client, err := dashboard.NewClient(h.Links[0], h.Token)
	if err != nil {
		h.tb.Fatal(err)
	}
	s, err := client.Control(context.Background(), command)
	if err != nil {
		h.tb.Fatal(err)
	}
	return s
}

// finish waits for the run to end well.
func (h *hosted) finish() coordinator.Summary {
	h.tb.Helper()
	if err := h.wait(); err != nil {
		h.tb.Fatal(err)
	}
	return h.summary
}

// tensor returns the bytes of a tensor of the model that a run left.
func tensor(tb testing.TB, out, name string) []byte {
	tb.Helper()
	file, err := safetensors.Open(filepath.Join(out, "model", "model.safetensors"))
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	t := file.Tensor(name)
	if t == nil {
		tb.Fatalf("the model has no tensor %q", name)
	}
	data := raw.Bytes(make([]int64, t.Size()/8+1))[:t.Size()] // aligned for any type
	if _, err := t.ReadAt(data, 0); err != nil {
		tb.Fatal(err)
	}
	return data
}

func floats(tb testing.TB, out, name string) []float32 {
	tb.Helper()
	return raw.Slice[float32](tensor(tb, out, name))
}

// matchesCalmRun checks that the run trained the model that one undisturbed toy
// trains, which it does only if each sample was counted once.
func (h *hosted) matchesCalmRun(job coordinator.Config) {
	h.tb.Helper()
	h.finish()
	weights := floats(h.tb, h.Out, "weight")
	calm := host(h.tb, coordinator.Config{Model: "torch", Steps: job.Steps, GlobalBatch: job.GlobalBatch, LR: job.LR, Compress: "none"})
	calm.join(worker.Config{Model: newToy(len(weights))})
	if got, want := h.summary, calm.finish(); got.Samples != want.Samples || len(readMetrics(h.tb, h.Out)) != int(job.Steps) {
		h.tb.Errorf("the run has %d samples in %d steps, want %d in %d", got.Samples, got.Steps, want.Samples, want.Steps)
	}
	for i, want := range floats(h.tb, calm.Out, "weight") {
		if !(math.Abs(float64(weights[i]-want)) <= 1e-4) {
			h.tb.Fatalf("weight %d is %v, and %v in a calm run", i, weights[i], want)
		}
	}
}
