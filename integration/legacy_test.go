package integration

import (
	"math"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
	"github.com/swarm/swarm/worker"
)

// A legacyWorker speaks protocol version 1, a frame at a time.
type legacyWorker struct {
	tb   testing.TB
	id   string
	conn net.Conn
	in   *wire.Reader
	out  *wire.Writer

	ack     wire.RegisterAck
	meta    wire.WeightsMeta
	weights []float32
	orders  []wire.Type // that came unasked
}

func dialLegacy(tb testing.TB, address string, m wire.Register) *legacyWorker {
	tb.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = conn.Close() })
	w := &legacyWorker{tb: tb, id: m.ID, conn: conn, in: wire.NewReader(conn), out: wire.NewWriter(conn)}
	w.send(&m)
	return w
}

// joinLegacy registers with profile rpi3, so each gradient stands for batch x 100
// samples, and fetches the weights.
func joinLegacy(tb testing.TB, address, id string, batch uint32) *legacyWorker {
	tb.Helper()
	w := dialLegacy(tb, address, wire.Register{ID: id, Version: wire.Version1, SuggestedBatch: batch})
	w.expect(&w.ack)
	if w.fetch(); len(w.orders) > 0 {
		tb.Fatalf("%v came before the first weights", w.orders)
	}
	return w
}

func (w *legacyWorker) send(m wire.Message) {
	w.tb.Helper()
	if err := w.out.Send(m); err != nil {
		w.tb.Fatal(err)
	}
}

// expect reads up to a frame of m's type, noting the orders on the way.
func (w *legacyWorker) expect(m wire.Message) {
	w.tb.Helper()
	_ = w.conn.SetDeadline(time.Now().Add(patience))
	for {
		t, _, err := w.in.Next()
		if err == nil && t == m.Type() {
			if err = w.in.Decode(m, wire.MaxPayload); err == nil {
				return
			}
		}
		if err != nil || t < wire.TypeStart || t > wire.TypeStatusRequest || m.Type() == wire.TypeWeights {
			w.tb.Fatalf("%s wanted %v and got %v, %v", w.id, m.Type(), t, err)
		}
		w.orders = append(w.orders, t)
	}
}

func (w *legacyWorker) awaitOrder(t wire.Type) {
	w.tb.Helper()
	if !slices.Contains(w.orders, t) {
		w.expect(wire.Empty(t))
	}
}

func (w *legacyWorker) fetch() {
	w.tb.Helper()
	w.send(wire.Empty(wire.TypeWeightsReq))
	w.expect(&w.meta)
	w.weights = w.weights[:0]
	for _, t := range w.meta.Tensors {
		var m wire.Weights
		values := make([]float32, t.Elements)
		if w.expect(&m); copy(raw.Bytes(values), m.Data) != len(m.Data) || len(m.Data) != 4*len(values) {
			w.tb.Fatalf("%s has %d bytes for %d values", t.Name, len(m.Data), t.Elements)
		}
		w.weights = append(w.weights, values...)
	}
}

// gradients returns a message in which every value is the same.
func (w *legacyWorker) gradients(kind compress.Kind, value float32) *wire.Gradients {
	w.tb.Helper()
	m := &wire.Gradients{ID: w.id, Tensors: uint32(len(w.meta.Tensors)), Compression: uint32(kind), UncompressedBytes: uint32(4 * len(w.weights))}
	for _, t := range w.meta.Tensors {
		values := slices.Repeat([]float32{value}, int(t.Elements))
		if kind == compress.None { // the encoder would refuse NaN
			m.Data = append(m.Data, raw.Bytes(values)...)
			continue
		}
		var err error
		if m.Data, err = compress.AppendV1(m.Data, compress.Codec{Kind: kind, Ratio: 1}, values); err != nil {
			w.tb.Fatal(err)
		}
	}
	return m
}

func (w *legacyWorker) upload(m *wire.Gradients) {
	w.tb.Helper()
	w.send(m)
	w.expect(wire.Empty(wire.TypeGradientsAck))
}

func legacyJob(steps int64, batch int) coordinator.Config {
	job := llamaJob(steps)
	job.Insecure, job.GlobalBatch, job.Optimizer, job.LR = true, batch, "sgd", 1
	return job
}

func TestLegacyGradientsAreWeightedBySamples(t *testing.T) {
	t.Parallel()
	for kind := range compress.QSGD + 1 {
		job := legacyJob(2, 400)
		job.MinWorkers = 2
		h := host(t, job)
		small, large := joinLegacy(t, h.Addresses[0], "small", 1), joinLegacy(t, h.Addresses[0], "large", 3)
		if a := large.ack; !a.Accepted || a.Batch != 3 || a.Accumulation != 100 || a.Shard == small.ack.Shard || a.Shard >= a.TotalShards {
			t.Fatalf("the acknowledgements are %+v and %+v", small.ack, a)
		}
		small.awaitOrder(wire.TypeStart)
		before, rate := slices.Clone(small.weights), small.meta.LearningRate
		small.upload(small.gradients(kind, 1.0/128))
		large.upload(large.gradients(kind, -1.0/256))

		small.fetch()
		want := -rate * (100.0/128 - 300.0/256) / 400
		for i, w := range small.weights {
			if got := w - before[i]; small.meta.GlobalStep != 1 || math.Abs(float64(got-want)) > 1e-6 {
				t.Fatalf("%v: at step %d weight %d has moved by %v, want %v", kind, small.meta.GlobalStep, i, got, want)
			}
		}
	}
}

func TestLegacyWorkersLife(t *testing.T) {
	t.Parallel()
	h := host(t, legacyJob(2, 100))
	w := joinLegacy(t, h.Addresses[0], "old", 1)
	w.send(&wire.Heartbeat{ID: w.id, Loss: 3, SamplesPerSecond: 7})
	w.expect(wire.Empty(wire.TypeHeartbeatAck))
	w.send(wire.Empty(0x2F)) // unknown

	w.awaitOrder(wire.TypeStart)
	good := w.gradients(compress.None, 1e-3)
	w.upload(good)
	w.upload(good) // stale
	w.awaitOrder(wire.TypeSync)
	w.fetch()
	w.upload(w.gradients(compress.None, float32(math.NaN())))
	w.upload(&wire.Gradients{ID: w.id, Tensors: good.Tensors, Data: good.Data[4:]})

	for command, order := range map[status.Command]wire.Type{status.Checkpoint: wire.TypeCheckpoint, status.Pause: wire.TypePause} {
		h.control(command)
		w.awaitOrder(order)
	}
	h.control(status.Resume)
	w.awaitOrder(wire.TypeResume)
	w.awaitOrder(wire.TypeStatusRequest)
	w.send(&wire.Status{ID: w.id, Loss: 2.5, MemoryMB: 40, Training: true})
	h.await("its status", func(s *status.Run) bool { return row(s, "old").MemoryUsedBytes == 40<<20 })

	w.upload(good)
	w.awaitOrder(wire.TypeShutdown)
	s := h.finish()
	for _, count := range []string{"stale_gradient", "non_finite_gradient", "malformed_gradient", "unknown_frame"} {
		if s.Counts[count] != 1 {
			t.Errorf("counts are %v, want one %s", s.Counts, count)
		}
	}
	if lines := readMetrics(t, h.Out); s.Samples != 200 || s.EvalLoss == nil || lines[1].Loss != 2.5 {
		t.Errorf("the run ended as %+v with %+v", s, lines)
	}
}

func TestLegacyRefusals(t *testing.T) {
	t.Parallel()
	job := legacyJob(endless, 100)
	job.MaxWorkers = 2
	h := host(t, job)
	refused := func(address string, m wire.Register, code wire.Code, word string) {
		var got wire.Error
		if dialLegacy(t, address, m).expect(&got); got.Code != code || len(got.Tail) > 0 {
			t.Errorf("%+v is refused with %+v, want code %d", m, got, code)
		}
		wantError(t, &got, word)
	}
	first := joinLegacy(t, h.Addresses[0], "a", 1)
	refused(h.Addresses[0], wire.Register{ID: "a", Version: 1}, wire.CodeDuplicateID, "already")
	refused(h.Addresses[0], wire.Register{ID: "b", Version: 9}, wire.CodeRefused, "version 9")
	second := joinLegacy(t, h.Addresses[0], "b", 1)
	refused(h.Addresses[0], wire.Register{ID: "c", Version: 1}, wire.CodeTooManyWorkers, "limit")
	refused(host(t, llamaJob(1)).Addresses[0], wire.Register{ID: "d", Version: 1}, wire.CodeRefused, "--insecure")

	first.send(wire.Empty(wire.TypeDeregister))
	h.log.await(t, "a left")
	if third := joinLegacy(t, h.Addresses[0], "c", 1); third.ack.Shard == second.ack.Shard {
		t.Error("two live workers share a shard")
	}
}

func TestLegacyOutlierBesideLeases(t *testing.T) {
	t.Parallel()
	job := legacyJob(endless, 8)
	job.MaxStaleness, job.LR, job.Optimizer = endless, 1e-3, "adamw"
	h := host(t, job)
	h.join(worker.Config{Name: "new"})
	h.awaitSamples("new")
	w := joinLegacy(t, h.Addresses[0], "old", 1)
	w.upload(w.gradients(compress.None, 1e-3))
	h.await("its gradient to count", func(s *status.Run) bool { return row(s, "old").Samples == 100 })
	for n := range int64(3) {
		w.upload(w.gradients(compress.None, 1e3))
		h.await("a refusal", func(s *status.Run) bool { return s.Counts["outlier_gradient"] == n+1 })
	}
	h.await("it to be set aside", func(s *status.Run) bool {
		return row(s, "old").State == status.SetAside && row(s, "old").Samples == 100
	})
}

func TestLegacyWorkerCannotSpoilAnothersRun(t *testing.T) {
	t.Parallel()
	job := legacyJob(endless, 8)
	job.MaxStaleness, job.LR, job.Optimizer, job.MinWorkers = endless, 1e-3, "adamw", 2
	h := host(t, job)
	w := joinLegacy(t, h.Addresses[0], "old", 1)
	w.send(&wire.Heartbeat{ID: w.id, Loss: 1e4})
	w.expect(wire.Empty(wire.TypeHeartbeatAck))
	w.upload(w.gradients(compress.None, 1e-9))
	h.join(worker.Config{Name: "new"})
	h.await("both to count", func(s *status.Run) bool { return row(s, "old").Samples > 0 && s.Step > 3 })

	// Set aside, it gets another chance when it starts again.
	for range 3 {
		w.upload(w.gradients(compress.None, float32(math.Inf(1))))
	}
	w.send(wire.Empty(wire.TypeDeregister))
	h.log.await(t, "old is set aside(?s:.*)old left")
	w = joinLegacy(t, h.Addresses[0], "old", 1)
	w.upload(w.gradients(compress.None, 1e-3))
	h.await("it to count again", func(s *status.Run) bool { return row(s, "old").Samples == 200 })
	if _ = h.stop(); h.summary.Counts["outlier_gradient"] > 0 || readMetrics(t, h.Out)[0].Loss > 6 {
		t.Errorf("counts are %v, and the first step is %+v", h.summary.Counts, readMetrics(t, h.Out)[0])
	}
}
