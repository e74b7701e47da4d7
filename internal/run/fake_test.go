package run

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// These tests run a real Run and a real store against fake workers, in the simulated
// time of testing/synctest. A sample takes a worker sampleTime, and nothing else takes any.
const (
	sampleTime = 10 * time.Millisecond
	batch      = 10
)

var layout = engine.Layout{{Name: "weight", Shape: []int{4}, DType: engine.F32, Role: engine.Trained}}

// A rig is a run that is training.
type rig struct {
	*testing.T
	*Run
	cancel  context.CancelCauseFunc
	ended   chan struct{}
	outcome Outcome
	err     error
}

func startRun(t *testing.T, goal recipe.Goal, change ...func(*Config)) *rig {
	return startRunIn(t, t.TempDir(), goal, change...)
}

func startRunIn(t *testing.T, out string, goal recipe.Goal, change ...func(*Config)) *rig {
	j, err := job.Open(t.Context(), job.Options{Model: "torch"})
	if err != nil {
		t.Fatal(err)
	}
	folder, err := store.Open(out)
	if err != nil {
		t.Fatal(err)
	}
	exact := new(compress.Codec)
	c := Config{
		Job: j, Store: folder, Policy: schedule.Balanced, MinWorkers: 1, Timeout: 30 * time.Second, EvalSamples: 5, EvalEvery: 1e6,
		Codecs: Codecs{Uplink: exact, Downlink: exact}, RetrySave: t.Context,
		Recipe: recipe.Request{Asked: recipe.Choices{Optimizer: optim.SGD, Goal: goal, LR: 0.1, GlobalBatch: batch}, Defaults: recipe.Choices{GlobalBatch: batch}},
	}
	for _, change := range change {
		change(&c)
	}
	r := &rig{T: t, ended: make(chan struct{})}
	if r.Run, err = Open(c); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	r.cancel = cancel
	go func() {
		defer close(r.ended)
		r.outcome, r.err = r.Train(ctx)
		told, cancel := context.WithCancel(context.Background())
		cancel()
		r.Dismiss(told)
		r.Halt()
		r.Close()
		_ = folder.Close()
	}()
	t.Cleanup(func() {
		cancel(nil)
		<-r.ended
		time.Sleep(time.Hour) // Simulated time stops with the test, and the workers may be asleep.
	})
	return r
}

// after lets time pass, and returns the run's status.
func (r *rig) after(d time.Duration) *status.Run {
	time.Sleep(d)
	return r.Status()
}

func (r *rig) finish() status.Summary {
	r.Helper()
	<-r.ended
	if r.err != nil {
		r.Fatal(r.err)
	}
	return r.outcome.Summary
}

func (r *rig) command(c status.Command) *status.Run {
	r.Helper()
	if err := r.Control(r.Context(), c); err != nil {
		r.Fatal(err)
	}
	return r.Status()
}

// A fakeWorker is a worker and its link in one. It pulses unless it is frozen.
type fakeWorker struct {
	*peer.Worker
	host   *peer.Host
	orders chan peer.Order
	closed chan struct{}
	model  *replica.Map

	head     []int64 // the samples of its head start
	headTime time.Duration
	idleFrom time.Time

	mu                      sync.Mutex
	frozenFrom, frozenUntil time.Time
	answer                  func(*peer.Answered) // It may spoil each answer.
	leases                  []peer.Lease
	lag                     time.Duration     // of each delta and snapshot
	trained                 map[int64][]int64 // the samples of each training lease that has not been dropped
	close                   sync.Once
}

func (r *rig) join(name string, change ...func(*peer.Worker)) *fakeWorker {
	w := &fakeWorker{host: r.Host(), orders: make(chan peer.Order, 1024), closed: make(chan struct{}), trained: make(map[int64][]int64)}
	w.Worker = &peer.Worker{
		Link: w, Name: name, Session: name, Batch: batch, Tasks: schedule.Train | schedule.Evaluate, Fingerprints: true,
		Beat: 2 * time.Second, Pulse: 100 * time.Millisecond,
	}
	for _, change := range change {
		change(w.Worker)
	}
	go w.serve()
	return w
}

func (w *fakeWorker) Vitals() *peer.Vitals { return nil }
func (w *fakeWorker) Close(error)          { w.close.Do(func() { close(w.closed) }) }

func (w *fakeWorker) Send(o peer.Order) {
	switch o := o.(type) {
	case peer.Delta:
		o.Frames.Retain()
	case peer.Progress:
		return
	}
	w.orders <- o
}

func (w *fakeWorker) Quiet() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Now().Before(w.frozenUntil) {
		return time.Since(w.frozenFrom)
	}
	return 0
}

func (w *fakeWorker) freeze(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.frozenFrom, w.frozenUntil = time.Now(), time.Now().Add(d)
}

func (w *fakeWorker) lagBy(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lag = d
}

func (w *fakeWorker) awaitTransfer() {
	w.mu.Lock()
	lag := w.lag
	w.mu.Unlock()
	time.Sleep(lag)
}

func (w *fakeWorker) spoil(answer func(*peer.Answered)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer = answer
}

func (w *fakeWorker) post(e peer.Event) {
	w.mu.Lock()
	thaw := w.frozenUntil
	w.mu.Unlock()
	time.Sleep(time.Until(thaw))
	w.host.Post(w.Worker, e)
}

func (w *fakeWorker) serve() {
	defer w.post(peer.Left{Cause: peer.ErrLeft})
	w.post(peer.Joined{})
	description := engine.Description{Layout: layout, TrainSamples: 1000, EvalSamples: 5}
	w.post(peer.Ready{Ready: handshake.Ready{Engine: description, Batch: w.Batch, Speed: 1 / sampleTime.Seconds(), Step: -1}})
	for {
		select {
		case <-w.closed:
			return
		case order := <-w.orders:
			if _, home := order.(peer.Dismiss); home {
				return
			}
			w.obey(order)
		}
	}
}

func (w *fakeWorker) obey(order peer.Order) {
	switch o := order.(type) {
	case peer.AskForModel:
		state := w.host.Uploads.New()
		_, _ = state.Write(make([]byte, o.Size))
		w.post(peer.Supplied{State: state})
	case peer.Enlist:
		w.model = o.Model
	case peer.Offer:
		w.post(peer.Fetched{})
		w.awaitTransfer()
		w.post(peer.Acked{Replica: wire.Replica{Step: o.Step, Checksum: o.Checksum}})
	case peer.Delta:
		w.awaitTransfer()
		w.post(acknowledge(o))
	case peer.Lease:
		w.post(w.work(o))
	case peer.Settle:
		w.mu.Lock()
		defer w.mu.Unlock()
		if !o.Committed {
			delete(w.trained, o.Lease)
		}
	}
}

func workTime(samples, steps int) time.Duration {
	return time.Duration((float64(samples) + recipe.StepCost*float64(steps)) * float64(sampleTime))
}

// compute takes a lease's time, less what its head start has saved. It returns the lease's
// samples, and the time that they took in all.
func (w *fakeWorker) compute(o peer.Lease) (numbers []int64, took time.Duration) {
	for i := range o.Count {
		numbers = append(numbers, o.Number(i))
	}
	numbers, next := numbers[:o.Count-o.NextSamples], numbers[o.Count-o.NextSamples:]
	took = workTime(len(numbers), len(o.Rates))
	unfinished := max(w.headTime-time.Since(w.idleFrom), 0)
	time.Sleep(took)
	if o.Continues {
		time.Sleep(unfinished)
		numbers, took = slices.Concat(w.head, numbers), took+w.headTime
	}
	if !o.Evaluate {
		w.head, w.headTime, w.idleFrom = next, workTime(len(next), len(o.NextRates)), time.Now()
	}
	return numbers, took
}

func acknowledge(o peer.Delta) peer.Acked {
	defer o.Frames.Release()
	var frames bytes.Buffer
	_ = o.Frames.EachWrite(func(offset int64, length int) error {
		_, err := io.Copy(&frames, io.NewSectionReader(o.Frames, offset, int64(length)))
		return err
	})
	in, end := wire.NewReader(&frames), new(wire.DeltaEnd)
	for t, _, err := in.Next(); err == nil && t != wire.TypeDeltaEnd; {
		t, _, err = in.Next()
	}
	_ = in.Decode(end, handshake.MaxControl)
	return peer.Acked{Replica: wire.Replica{Step: end.Step, Checksum: end.Checksum}}
}

// work gives a loss that falls with the steps.
func (w *fakeWorker) work(o peer.Lease) peer.Answered {
	numbers, took := w.compute(o)
	n := float64(len(numbers))
	e := peer.Answered{Result: wire.Result{
		Ticket: o.Ticket, Samples: len(numbers), Terms: int64(n), Loss: n / float64(o.Step+1), Compute: took,
	}}
	if !o.Evaluate {
		piece, _ := new(compress.Encoder).Append(nil, compress.Codec{}, slices.Repeat([]float32{float32(n)}, layout[0].Len()), 0)
		e.Upload = learner.NewUpload(w.model, w.host.Uploads)
		e.Upload.AddPiece(0, piece)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leases = append(w.leases, o)
	if !o.Evaluate {
		w.trained[o.Lease.Lease] = numbers
	}
	if w.answer != nil {
		w.answer(&e)
	}
	return e
}

func rowOf(s *status.Run, name string) status.Worker {
	return s.Workers[slices.IndexFunc(s.Workers, func(w status.Worker) bool { return w.Name == name })]
}
