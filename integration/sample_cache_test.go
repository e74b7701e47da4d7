package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/worker"
)

const (
	noiseRows, noiseColumns = 500, 400
	noiseBytes              = noiseRows * noiseColumns
)

// noiseJob makes 21 passes over a table that cannot be packed, and that is most of what
// crosses the link unless it is kept.
func noiseJob(tb testing.TB) coordinator.Config {
	var table strings.Builder
	random := rand.New(rand.NewPCG(1, 2))
	for row := range noiseRows {
		for range noiseColumns {
			fmt.Fprint(&table, random.IntN(256), ",")
		}
		fmt.Fprintln(&table, []string{"x", "y"}[row%2])
	}
	return coordinator.Config{
		Model: "mlp", Layers: 1, Width: 2, Data: tempFileWith(tb, "noise.csv", table.String()),
		Steps: 48, GlobalBatch: 200, LR: 0.01, Compress: "none", EvalEvery: 8,
	}
}

func TestKeptSamplesSaveBytesAndChangeNoBit(t *testing.T) {
	t.Parallel()
	for _, localSteps := range []int{1, 4} {
		var down []int64
		var models [][]byte
		for _, size := range []int64{-1, 1, noiseBytes / 2, 0} {
			job := noiseJob(t)
			job.LocalSteps, job.Schedule = localSteps, "even"
			h := host(t, job)
			h.join(worker.Config{SampleCache: size})
			down, models = append(down, h.finish().BytesDown), append(models, readFile(t, h.Out, "model", "model.safetensors"))
			if !bytes.Equal(models[len(models)-1], models[0]) || len(h.summary.Counts) > 0 {
				t.Errorf("with %d local steps, a cache of %d bytes left another model, or counts %v", localSteps, size, h.summary.Counts)
			}
		}
		none, tiny, half, whole := down[0], down[1], down[2], down[3]
		if min(none, tiny) < 20*noiseBytes || half > none*2/3 || half < none/2 || whole > 5*noiseBytes/2 {
			t.Errorf("with %d local steps, no cache, a byte, half the table and all of it take %v bytes", localSteps, down)
		}
	}
}

func TestKeptSamplesOutlastALinkAndACoordinator(t *testing.T) {
	t.Parallel()
	job := noiseJob(t)
	job.Steps, job.EvalEvery = endless, 2
	trainTo := func(h *hosted, step int) int64 {
		awaitStep(t, h.Out, step)
		if err := h.stop(); err != nil {
			t.Fatal(err)
		}
		return h.summary.Steps
	}

	faulty := job
	faulty.Listen, faulty.Out = freeAddress(t), t.TempDir()
	router := startProxy(t, faulty.Listen)
	router.cutAt.Store(noiseBytes * 3 / 4) // That is among the samples of the second lease.
	h := host(t, faulty)
	h.join(worker.Config{Coordinator: router.address})
	first := trainTo(h, 5)
	before := router.down.Load()
	last := trainTo(host(t, faulty), int(first)+5)
	const step = 6000 // bytes of a delta and of samples' numbers
	if again := router.down.Load() - before; router.cutAt.Load() != 0 || again > (last-first)*step+noiseBytes/4 {
		t.Errorf("the second coordinator sent %d bytes in %d steps", again, last-first)
	}

	calm := host(t, job)
	calm.join(worker.Config{SampleCache: -1})
	trainTo(calm, int(last))
	want := readMetrics(t, calm.Out)
	for i, got := range readMetrics(t, faulty.Out) {
		if got.Loss != want[i].Loss {
			t.Fatalf("step %d has loss %v, and %v with no cache and no faults", got.Step, got.Loss, want[i].Loss)
		}
	}
}
