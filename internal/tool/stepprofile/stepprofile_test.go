package stepprofile

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/optrace"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/compute/synthetic"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/profile"
)

func quick(tb testing.TB, model job.Options) Options {
	tb.Helper()
	spec, err := job.Shape(model)
	if err != nil {
		tb.Fatal(err)
	}
	return Options{Spec: spec, Time: time.Millisecond, Threads: 2, GlobalBatch: 3, Batch: 2, Codec: compress.Codec{Kind: compress.LowBit}, PromptTokens: 9, Tokens: 4}
}

// run returns a report that has passed the checks which every report must.
func run(t *testing.T, o Options) *Report {
	t.Helper()
	r, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	if r.Total.Seconds <= 0 || r.Total.Share > 1.001 {
		t.Errorf("the operations take %g s of a step's %g", r.Total.Seconds, r.StepSeconds)
	}
	if len(r.Caches) == 0 {
		t.Error("no cache was measured")
	}
	for _, rows := range [][]Row{r.Operations, r.Layers, r.Categories} {
		var seconds, flops float64
		for _, row := range rows {
			seconds, flops = seconds+row.Seconds, flops+row.FLOPs
		}
		if !near(seconds, r.Total.Seconds, 1e-9) || !near(flops, r.Total.FLOPs, 1e-9) {
			t.Errorf("%v add up to %g s and %g FLOPs, not to %+v", names(rows), seconds, flops, r.Total)
		}
	}
	var text, svg strings.Builder
	_, err = json.Marshal(r)
	if err := errors.Join(err, r.WriteText(&text), r.WriteSVG(&svg)); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(text.String(), r.Operations[0].Name) || strings.Contains(text.String()+svg.String(), "NaN") {
		t.Errorf("%s\n%s", &text, &svg)
	}
	return r
}

func near(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*b }

func names(rows []Row) []string {
	var all []string
	for _, row := range rows {
		all = append(all, row.Name)
	}
	return all
}

func wantRows(t *testing.T, rows []Row, want ...string) {
	t.Helper()
	for _, name := range want {
		if !slices.Contains(names(rows), name) {
			t.Errorf("no %q among %q", name, names(rows))
		}
	}
}

func TestTraining(t *testing.T) {
	for _, c := range []struct {
		model      job.Options
		categories []string
	}{
		{job.Options{Model: "llama-tiny"}, []string{attention, feedForward, norm, tokenize, trainingCategory}},
		{job.Options{Model: "llama-tiny", LoRARank: 4}, []string{attention, feedForward, trainingCategory}},
		{job.Options{Model: "mlp"}, []string{feedForward, trainingCategory}},
	} {
		o := quick(t, c.model)
		r := run(t, o)
		wantRows(t, r.Categories, c.categories...)
		wantRows(t, r.Operations, "encode gradient", "adamw", "apply delta")
		wantRows(t, r.Layers, "layer 0", "layer 1", "outside the layers")
		// The engine's count is from its own loops, and this one from the layout.
		if flops, _ := roofline.TrainingWork(o.Spec, o.GlobalBatch); !near(r.Total.FLOPs, flops, 0.35) && o.Spec.Llama != nil {
			t.Errorf("%+v: %g FLOPs in a step, want about %g", c.model, r.Total.FLOPs, flops)
		}
		if !near(r.SamplesPerSecond*r.StepSeconds, 3, 1e-9) {
			t.Errorf("%g samples/s at %g s a step", r.SamplesPerSecond, r.StepSeconds)
		}
	}
}

func TestUpdateMovesTheWorkerAgainstItsGradient(t *testing.T) {
	const n = compress.MaxPiece + 100
	layout := engine.Layout{{Name: "w", Shape: []int{n}, DType: engine.F32, Role: engine.Trained}}
	for kind := range compress.LowBit + 1 {
		state := engine.State{Weights: make([]float32, n), Gradient: slices.Repeat([]float32{1}, n)}
		if err := newUpdate(layout, state, compress.Codec{Kind: kind}, nil).apply(1); err != nil {
			t.Fatal(err)
		}
		if slices.Max(state.Weights) > 0 || slices.Min(state.Weights[compress.MaxPiece:]) == 0 {
			t.Errorf("%s: the weights are from %g to %g", kind, slices.Min(state.Weights), slices.Max(state.Weights))
		}
	}
}

func TestGeneration(t *testing.T) {
	o := quick(t, job.Options{Model: "llama-tiny"})
	o.Generate = true
	r := run(t, o)
	wantRows(t, r.Categories, attention, feedForward, norm, tokenize, serving)
	wantRows(t, r.Operations, "prefill tokenize", "decode pick token")
	if !near(9/r.PrefillTokensPerSecond+4/r.DecodeTokensPerSecond, r.StepSeconds, 1e-6) {
		t.Errorf("prefill at %g and decode at %g do not make %g s", r.PrefillTokensPerSecond, r.DecodeTokensPerSecond, r.StepSeconds)
	}
}

func TestTorch(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Python")
	}
	o := quick(t, job.Options{Model: "llama-tiny", LoRARank: 4})
	o.Torch, o.Device, o.Python = true, "cpu", testenv.Python(t)
	r := run(t, o)
	if wantRows(t, r.Operations, torchOp, "adamw"); r.Engine != "torch" {
		t.Errorf("the engine is %s", r.Engine)
	}
}

func TestGPUWorkIsJudgedByTheGPUsPeaks(t *testing.T) {
	plan := profile.SafeUse(profile.Hardware{GPUs: []profile.GPU{{Name: "NVIDIA H100", Device: "cuda", FreeBytes: 7e10}}})
	if _, err := chooseGPU("mps", plan); err == nil {
		t.Error("a machine with no such GPU offers one")
	}
	gpu, err := chooseGPU("cuda", plan)
	if err != nil {
		t.Fatal(err)
	}
	r := &Report{Peaks: roofline.GPUPeaks(gpu.Name), CPUPeaks: roofline.Peaks{GFLOPS: 100, GBPS: 10}}
	r.tabulate([]optrace.Record{
		{Op: torchOp, Layer: optrace.NoLayer, Category: other, Time: 2 * time.Second, FLOPs: 51200e9, Bytes: 1e9},
		{Op: "adamw", Layer: optrace.NoLayer, Category: trainingCategory, Time: time.Second, FLOPs: 1e9, Bytes: 8e9},
	}, 1, 3*time.Second)
	if r.Operations[0].Efficiency != 0.5 || r.Operations[1].Efficiency != 0.8 {
		t.Errorf("got %+v", r.Operations)
	}
}

func TestOperationsAreJudgedByTheCacheThatHoldsThem(t *testing.T) {
	peaks := roofline.Peaks{GFLOPS: 100, GBPS: 10}
	r := &Report{Peaks: peaks, CPUPeaks: peaks, Threads: 2, Mode: generation, Parameters: 1e8, Weights: engine.F32}
	r.Caches = roofline.Caches{{Bytes: 16e3, GBPS: 100}, {Bytes: 256e3, GBPS: 40}, {Bytes: 4e6, GBPS: 10}}
	r.tabulate([]optrace.Record{
		{Op: "tiny", Calls: 1e7, Time: time.Second, Bytes: 50e9},
		{Op: "small", Calls: 1e4, Time: time.Second, Bytes: 20e9},
		{Op: "large", Calls: 10, Time: time.Second, Bytes: 5e9},
		{Op: "decode q_proj", Calls: 1e4, Time: time.Second, Bytes: 5e9}, // small, but the model is large
	}, 1, 4*time.Second)
	for _, row := range append(r.Operations, r.Total) {
		if !near(row.Efficiency, 0.5, 1e-9) {
			t.Errorf("%s has an efficiency of %g under %g GB/s, want 0.5", row.Name, row.Efficiency, row.PeakGBPS)
		}
	}
}

func TestOperationsLastUntilTheSlowestThreadEnds(t *testing.T) {
	got := spreadWaiting([]optrace.Record{
		{Op: "product", Category: optrace.MatMul, Time: 3 * time.Second},
		{Op: "norm", Category: optrace.Norm, Time: time.Second},
		{Op: "wait", Category: optrace.Waiting, Time: 4 * time.Second},
		{Op: "adamw", Category: trainingCategory, Time: time.Second},
	})
	if len(got) != 3 || got[0].Time != 6*time.Second || got[1].Time != 2*time.Second || got[2].Time != time.Second {
		t.Errorf("got %+v", got)
	}

	// The engine must tell waiting from work.
	s := session{Options: quick(t, job.Options{Model: "llama-tiny"})}
	s.Batch = 32
	trace := optrace.New()
	e, err := s.newEngine(t.Context(), trace)
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if _, err := e.Run(t.Context(), engine.Task{Kind: engine.Train, Batches: []engine.Batch{synthetic.Samples(s.Spec, s.Batch)}}); err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(trace.Records(), func(r optrace.Record) bool { return r.Category == optrace.Waiting }) {
		t.Error("a step on two threads has no time of waiting")
	}
}

func TestTooLargeIsRefusedBeforeAllocating(t *testing.T) {
	s := session{Options: quick(t, job.Options{Model: "llama-medium"}), report: &Report{Parameters: 1e7}}
	s.plan = profile.SafeUse(profile.Hardware{MemoryBytes: 1 << 30, FreeBytes: 30 << 20})
	for _, err := range []error{s.train(t.Context()), s.generate(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "the memory budget is 21 MiB") {
			t.Errorf("got %v", err)
		}
	}
}

func TestInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	o := quick(t, job.Options{Model: "llama-tiny"})
	for _, o.Generate = range []bool{false, true} {
		if _, err := Run(ctx, o); err == nil || !strings.Contains(err.Error(), "interrupted") {
			t.Errorf("got %v", err)
		}
	}
}

func TestSVGKeepsNamesAsText(t *testing.T) {
	const name = `</text><script>alert("&")</script>`
	r := &Report{Model: name + "\x00", Peaks: roofline.Peaks{GFLOPS: 100, GBPS: 10}}
	r.CPUPeaks = r.Peaks
	r.tabulate([]optrace.Record{{Op: "x", Category: other, Time: time.Second, FLOPs: 1e9, Bytes: 1e9}}, 1, time.Second)
	var svg, text strings.Builder
	if err := r.WriteSVG(&svg); err != nil {
		t.Fatal(err)
	}
	for d := xml.NewDecoder(strings.NewReader(svg.String())); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		}
	}
	if !strings.Contains(text.String(), name) {
		t.Errorf("the name is not text in:\n%s", &svg)
	}
}

// BenchmarkAccounting reports the share of a step's time that its operations explain.
func BenchmarkAccounting(b *testing.B) {
	for _, model := range []string{"llama-tiny", "llama-small", "mlp"} {
		b.Run(model, func(b *testing.B) {
			o := quick(b, job.Options{Model: model})
			o.GlobalBatch, o.Batch, o.Threads, o.Time = 0, 0, 0, time.Second
			for b.Loop() {
				r, err := Run(b.Context(), o)
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(r.Total.Share, "operations/step")
			}
		})
	}
}

func TestTokenizerThatDropsThePrompt(t *testing.T) {
	o := quick(t, job.Options{Model: "llama-tiny"})
	o.Generate, o.Tokenizer = true, filepath.Join(t.TempDir(), "tokenizer.json")
	if err := os.WriteFile(o.Tokenizer, []byte(`{"model": {"type": "BPE", "vocab": {"0": 0, "1": 1}, "merges": []}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), "no tokens for") {
		t.Errorf("got %v", err)
	}
}

func TestAPeakThatIsPassedIsDoubted(t *testing.T) {
	for gflops, want := range map[float64]bool{8: true, 12: false} {
		peaks := roofline.Peaks{GFLOPS: gflops, GBPS: 10, Source: roofline.Measured}
		r := &Report{Peaks: peaks, CPUPeaks: peaks}
		r.tabulate([]optrace.Record{{Op: "product", Time: time.Second, FLOPs: 10e9, Bytes: 5e9}}, 1, time.Second)
		if r.passesPeak() != want || (r.Total.efficiency() == "?") != want {
			t.Errorf("10 GFLOP/s under a peak of %g: doubted is not %v", gflops, want)
		}
	}
}
