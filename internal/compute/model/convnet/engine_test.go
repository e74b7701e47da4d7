package convnet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/testing/testenv"
)

var (
	small   = Config{Height: 28, Width: 28, Channels: 1, Mean: 70, Std: 90, Filters: []int{32, 64, 128}, Hidden: []int{128}, Classes: 10}
	photos  = Config{Height: 64, Width: 64, Channels: 3, Mean: 120, Std: 60, Filters: []int{32, 64, 128, 128}, Averaged: true, Classes: 5}
	awkward = Config{Height: 9, Width: 13, Channels: 3, Mean: 100, Std: 50, Filters: []int{16, 48, 16}, Hidden: []int{19, 7}, Classes: 3, Smoothing: 0.1}
)

// randomBatch returns pictures of noise whose top rows are blank, so that pooling meets ties.
func randomBatch(c Config, n int) engine.Batch {
	rng := rand.New(rand.NewPCG(1, 2))
	batch := make(engine.Batch, n)
	for i := range batch {
		batch[i] = engine.Sample{Number: int64(i), Label: rng.Int32N(int32(c.Classes)), Bytes: make([]byte, c.Inputs())}
		for k := c.Inputs() / 3; k < c.Inputs(); k++ {
			batch[i].Bytes[k] = byte(rng.Uint32())
		}
	}
	return batch
}

func newEngine(t testing.TB, c Config, o Options) *Engine {
	t.Helper()
	e, err := New(c, o)
	if err != nil {
		t.Fatal(err)
	}
	weights := e.State().Weights
	c.Init(weights, 1)
	for i := range weights {
		weights[i] = 2*weights[i] + 0.003*float32(i%7-3) // The biases are then not zero.
	}
	return e
}

func train(t *testing.T, e *Engine, seed uint64, batch engine.Batch) (engine.Result, []float32) {
	t.Helper()
	r, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{batch}, Seed: seed})
	if err != nil {
		t.Fatal(err)
	}
	return r, slices.Clone(e.State().Gradient)
}

// distance returns the norm of the difference, as a share of want's.
func distance(got, want []float32) float64 {
	difference := slices.Clone(got)
	kernel.Axpy(difference, -1, want)
	return math.Sqrt(kernel.SumSquares(difference) / kernel.SumSquares(want))
}

func TestAgreesWithPyTorch(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts PyTorch")
	}
	python := testenv.Python(t)
	sliver := Config{Height: 1, Width: 5, Channels: 1, Std: 100, Filters: []int{80, 16, 16, 16}, Averaged: true, Classes: 2}
	for name, c := range map[string]Config{"small": small, "photos": photos, "awkward": awkward, "sliver": sliver} {
		batch := randomBatch(c, min(2*passSamples+5, 1+12000/c.Inputs()))
		var pictures, labels []int
		for _, s := range batch {
			labels = append(labels, int(s.Label))
			for _, b := range s.Bytes {
				pictures = append(pictures, int(b))
			}
		}
		request, _ := json.Marshal(map[string]any{"config": c, "layout": c.Layout(), "weights": newEngine(t, c, Options{}).State().Weights, "pictures": pictures, "labels": labels})
		reference := exec.Command(python, "testdata/reference.py")
		reference.Stdin, reference.Stderr = bytes.NewReader(request), os.Stderr
		answer, err := reference.Output()
		var want struct {
			Logits, Gradient []float32
			Loss             float64
		}
		if err != nil || json.Unmarshal(answer, &want) != nil {
			t.Fatalf("PyTorch gave %.100q, %v", answer, err)
		}
		for _, set := range kernel.Names() {
			t.Run(name+"/"+set, func(t *testing.T) {
				defer kernel.Use(set)()
				e := newEngine(t, c, Options{Threads: 2, Batch: 64})
				r, gradient := train(t, e, 0, batch)
				if d := distance(e.Logits(batch), want.Logits); !(d < 1e-4) || math.Abs(r.Loss-want.Loss) > 1e-4*want.Loss {
					t.Errorf("the logits are off by %g, and the loss is %v for %v", d, r.Loss, want.Loss)
				}
				for i, span := range c.Layout().Spans() {
					if d := distance(gradient[span.Start:span.End], want.Gradient[span.Start:span.End]); !(d < 1e-4) {
						t.Errorf("the gradient of %s is off by %g", c.Layout()[i].Name, d)
					}
				}
			})
		}
	}
}

func TestTheGradientIsTheSlopeOfTheLoss(t *testing.T) {
	for _, c := range []Config{awkward, {Height: 6, Width: 5, Channels: 1, Mean: 100, Std: 50, Filters: []int{32, 16}, Averaged: true, Classes: 4}} {
		c.Augment = Augment{Shift: 0.2, Zoom: 0.2, Mirror: true}
		e, batch := newEngine(t, c, Options{Batch: 8}), randomBatch(c, 9)
		_, gradient := train(t, e, 5, batch)
		for i, span := range c.Layout().Spans() {
			const h = 2e-3
			weights, direction := e.State().Weights[span.Start:span.End], gradient[span.Start:span.End]
			norm := math.Sqrt(kernel.SumSquares(direction))
			move := func(by float64) float64 {
				kernel.Axpy(weights, float32(by/norm), direction)
				r, _ := train(t, e, 5, batch)
				return r.Loss
			}
			if slope := (move(h) - move(-2*h)) / (2 * h); !(math.Abs(slope-norm) < 0.03*norm) {
				t.Errorf("%s: the loss rises by %v along a gradient of norm %v", c.Layout()[i].Name, slope, norm)
			}
			move(h)
		}
	}
}

func TestASampleCountsTheSameWhoeverComputesIt(t *testing.T) {
	c := awkward
	c.Augment = Augment{Shift: 0.2, Zoom: 0.2, Mirror: true}
	batch := randomBatch(c, 2*passSamples+5)
	whole := newEngine(t, c, Options{Batch: 64})
	_, want := train(t, whole, 7, batch)
	if _, other := train(t, whole, 8, batch); distance(other, want) < 0.01 {
		t.Error("another seed varies the pictures in the same way")
	}
	if plain := newEngine(t, awkward, Options{Batch: 64}); !slices.Equal(whole.Logits(batch), plain.Logits(batch)) {
		t.Error("pictures are varied outside training")
	}

	for i := range batch[:10] { // A worker may be given either form.
		batch[i].Features = make([]float32, c.Inputs())
		kernel.WidenBytes(batch[i].Features, batch[i].Bytes)
		batch[i].Bytes = nil
	}
	for _, o := range []Options{{Batch: 1}, {Threads: 3, Batch: 1}, {Threads: 4, Batch: 30}} {
		e, sum := newEngine(t, c, o), make([]float32, len(want))
		for _, part := range []engine.Batch{batch[20:], batch[:2], nil, batch[2:20]} {
			_, gradient := train(t, e, 7, part)
			kernel.Axpy(sum, 1, gradient)
		}
		if d := distance(sum, want); !(d < 1e-5) {
			t.Errorf("%+v: the parts' gradients add up to one that is off by %g", o, d)
		}
	}
}

func TestViewsStayWithinTheirAugment(t *testing.T) {
	v, shifts, mirrored := view{make([]int, 20), make([]int, 40)}, map[int]bool{}, 0
	for number := range int64(200) {
		v.draw(Augment{Shift: 0.1, Mirror: true}, 1, number)
		shifts[v.rows[10]-10] = true
		if v.columns[0] > v.columns[39] {
			mirrored++
		}
	}
	if len(shifts) != 5 || !shifts[-2] || !shifts[2] || mirrored < 70 || mirrored > 130 {
		t.Errorf("rows are shifted by %v, and %d of 200 views are mirrored", shifts, mirrored)
	}
}

func TestBadConfigsAndSamplesAreRefused(t *testing.T) {
	for i, spoil := range []func(*Config){
		func(c *Config) { c.Height = 0 },
		func(c *Config) { c.Width = MaxSide + 1 },
		func(c *Config) { c.Channels = 2 },
		func(c *Config) { c.Filters = nil },
		func(c *Config) { c.Filters = []int{24} },
		func(c *Config) { c.Hidden = []int{-1} },
		func(c *Config) { c.Hidden = []int{maxWidth, maxWidth} },
		func(c *Config) { c.Height, c.Width, c.Filters, c.Averaged = MaxSide, MaxSide, []int{MaxFilters}, true },
		func(c *Config) { c.Classes = 1 },
		func(c *Config) { c.Std = 0 },
		func(c *Config) { c.Augment.Zoom = math.NaN() },
	} {
		c := awkward
		spoil(&c)
		if _, err := New(c, Options{}); err == nil {
			t.Errorf("case %d was accepted: %+v", i, c)
		}
	}
	e, picture := newEngine(t, awkward, Options{}), make([]byte, awkward.Inputs())
	for _, s := range []engine.Sample{{Bytes: picture[1:]}, {Bytes: picture, Label: 3}, {Bytes: picture, Label: -1}} {
		if _, err := e.Run(t.Context(), engine.Task{Batches: []engine.Batch{{s}}}); err == nil {
			t.Errorf("a sample of %d bytes with label %d was accepted", len(s.Bytes), s.Label)
		}
	}
}

func BenchmarkStep(b *testing.B) {
	for _, c := range []Config{small, photos} {
		b.Run(fmt.Sprintf("convnet/%dx%d", c.Width, c.Height), func(b *testing.B) {
			e, task := newEngine(b, c, Options{Threads: 1, Batch: 64}), engine.Task{Batches: []engine.Batch{randomBatch(c, 64)}}
			b.ReportAllocs()
			for b.Loop() {
				task.Version++
				if _, err := e.Run(b.Context(), task); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(64*float64(b.N)/b.Elapsed().Seconds(), "samples/s")
		})
	}
}
