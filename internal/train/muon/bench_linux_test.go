package muon

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/llama"
)

func byteModel(layers, width, heads, feedForward, context int) llama.Config {
	return llama.Config{
		Vocab: 256, Width: width, FeedForward: feedForward, Layers: layers, Heads: heads, KVHeads: heads,
		HeadDim: width / heads, Context: context, NormEps: 1e-5, RopeTheta: 1e4, Tied: true,
	}
}

var presets = []struct {
	name   string
	config llama.Config
	batch  int
}{
	{"llama-tiny", byteModel(2, 64, 4, 176, 64), 32},
	{"llama-small", byteModel(4, 128, 4, 352, 64), 32},
	{"llama-medium", byteModel(6, 384, 6, 1024, 256), 4},
}

// hiddenMatrices returns every matrix of a tied model but its embedding.
func hiddenMatrices(layout engine.Layout, weights, gradient []float32) []Tensor {
	var tensors []Tensor
	for i, span := range layout.Spans() {
		if shape := layout[i].Shape; i > 0 && len(shape) == 2 {
			momentum := make([]float32, layout[i].Len())
			tensors = append(tensors, Tensor{weights[span.Start:span.End], momentum, gradient[span.Start:span.End], shape[0], shape[1]})
		}
	}
	return tensors
}

// processorTime returns how long the calling thread computes in work.
func processorTime(b *testing.B, work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	now := func() time.Duration {
		var ts unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &ts); err != nil {
			b.Fatal(err)
		}
		return time.Duration(ts.Nano())
	}
	start := now()
	work()
	return now() - start
}

// BenchmarkStep gives the processor time of a step on all of a model's hidden
// matrices, on one thread, in samples' worth of the native engine. Each step
// follows the engine's task, as it does in training.
func BenchmarkStep(b *testing.B) {
	for _, preset := range presets {
		b.Run(preset.name, func(b *testing.B) {
			c, rng := preset.config, rand.New(rand.NewPCG(1, 2))
			e, err := llama.New(c, llama.Options{Threads: 1, Batch: preset.batch})
			if err != nil {
				b.Fatal(err)
			}
			c.Init(e.State().Weights, 1)
			task := engine.Task{Batches: []engine.Batch{make(engine.Batch, preset.batch)}}
			for i := range task.Batches[0] {
				for range c.Context + 1 {
					task.Batches[0][i].Tokens = append(task.Batches[0][i].Tokens, rng.Int32N(int32(c.Vocab)))
				}
			}
			tensors := hiddenMatrices(c.Layout(), e.State().Weights, e.State().Gradient)
			m, plain := New(1), newPlainMuon(c.Width, c.FeedForward)
			s := Settings{Rate: 1e-5, GradScale: 1, Momentum: 0.9, WeightDecay: 0.1}
			rational := s
			rational.Method = Rational
			forms := []struct {
				name string
				step func()
				time time.Duration
			}{
				{name: "plain", step: func() { plain.stepAll(tensors, s) }},
				{name: "newton-schulz", step: func() { m.StepAll(tensors, s) }},
				{name: "rational", step: func() { m.StepAll(tensors, rational) }},
			}
			var engineTime time.Duration
			for b.Loop() {
				for i := range forms {
					task.Version++
					engineTime += processorTime(b, func() { _, err = e.Run(b.Context(), task) })
					if err != nil {
						b.Fatal(err)
					}
					forms[i].time += processorTime(b, forms[i].step)
				}
			}
			sample := engineTime.Seconds() / float64(b.N*len(forms)*preset.batch)
			b.ReportMetric(1000*sample, "ms/sample")
			for _, form := range forms {
				b.ReportMetric(form.time.Seconds()/float64(b.N)/sample, "samples/"+form.name)
			}
		})
	}
}

// plainMuon is Muon as it is usually written, with three whole products a pass, on
// the same kernels.
type plainMuon struct {
	team          *kernel.Team
	x, next, a, z kernel.Matrix
}

func newPlainMuon(short, long int) *plainMuon {
	matrix := func(cols int) kernel.Matrix {
		stride := kernel.Stride(cols)
		return kernel.Matrix{Data: kernel.Floats(short * stride), Rows: short, Cols: cols, RowStride: stride, ColStride: 1}
	}
	return &plainMuon{kernel.NewTeam(1), matrix(long), matrix(long), matrix(short), matrix(short)}
}

func (p *plainMuon) stepAll(tensors []Tensor, s Settings) {
	p.team.Run(1, func(t *kernel.Thread) {
		for _, tensor := range tensors {
			p.step(t, tensor, s)
		}
	})
}

func (p *plainMuon) step(t *kernel.Thread, tensor Tensor, s Settings) {
	kernel.Nesterov(tensor.Momentum, tensor.Gradient, float32(s.GradScale), float32(s.Momentum), stateFloor)
	kernel.Rescale(tensor.Gradient, float32(1/math.Sqrt(kernel.SumSquares(tensor.Gradient))), 0)
	turn := func(m kernel.Matrix) kernel.Matrix {
		if tensor.Rows > tensor.Cols {
			return m.T()
		}
		return m
	}
	direction, long := kernel.Dense(tensor.Gradient, tensor.Rows, tensor.Cols), max(tensor.Rows, tensor.Cols)
	x, next := p.x.Block(0, 0, tensor.side(), long), p.next.Block(0, 0, tensor.side(), long)
	kernel.Copy(x, turn(direction))
	for range passes {
		t.MatMul(p.a, x, x.T(), kernel.Set)
		t.MatMul(p.z, p.a, p.a, kernel.Set)
		for i := range p.z.Rows {
			kernel.Rescale(p.z.Row(i), quintic, 0)
			kernel.Axpy(p.z.Row(i), cubic, p.a.Row(i))
			p.z.Row(i)[i] += linear
		}
		t.MatMul(next, p.z, x, kernel.Set)
		x, next = next, x
	}
	kernel.Copy(direction, turn(x))
	kernel.Rescale(tensor.Weights, float32(1-s.Rate*s.WeightDecay), 0)
	kernel.Axpy(tensor.Weights, float32(-s.Rate*updateRMS*math.Sqrt(float64(long))), tensor.Gradient)
	clear(tensor.Gradient)
}

// BenchmarkMatrix gives the wall time of a step on one matrix.
func BenchmarkMatrix(b *testing.B) {
	for _, shape := range [][2]int{{128, 128}, {352, 128}, {128, 352}, {192, 192}, {384, 384}, {1024, 384}, {384, 1024}, {1024, 1024}} {
		for _, threads := range []int{1, 2} {
			b.Run(fmt.Sprintf("%dx%d/threads=%d", shape[0], shape[1], threads), func(b *testing.B) {
				rows, cols := shape[0], shape[1]
				m, source := New(threads), normals(rand.New(rand.NewPCG(1, 2)), rows, cols)
				weights, momentum, gradient := kernel.Floats(rows*cols), kernel.Floats(rows*cols), kernel.Floats(rows*cols)
				for b.Loop() {
					copy(gradient, source)
					m.Step(weights, momentum, gradient, rows, cols, Settings{Rate: 0.01, GradScale: 1, Momentum: 0.9, WeightDecay: 0.1})
				}
			})
		}
	}
}
