package torch

import (
	"bytes"
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
)

func TestScript(t *testing.T) {
	t.Parallel()
	t.Run("aliased", func(t *testing.T) { testLinear(t, Options{}) })
	t.Run("copied, as on a GPU", func(t *testing.T) { testLinear(t, Options{alwaysCopy: true}) })
}

func testLinear(t *testing.T, o Options) {
	printed, log := newLog()
	o.Script, o.Log = "testdata/linear.py", log
	e := start(t, o)
	state := e.State()
	printed.await(t, "loading \uFFFD[31mred")

	t.Run("description", func(t *testing.T) {
		d := e.Describe()
		err := d.Layout.Match(engine.Layout{
			{Name: "weight", Shape: []int{1}, DType: engine.F32, Role: engine.Trained, Ties: []string{"twin"}},
			{Name: "coarse", Shape: []int{1}, DType: engine.F32, Role: engine.Trained},
			{Name: "fixed", Shape: []int{1}, DType: engine.F16, Role: engine.Frozen},
			{Name: "rare", DType: engine.F32, Role: engine.Trained},
			{Name: "masked", Shape: []int{2}, DType: engine.F32, Role: engine.Trained},
			{Name: "offset", DType: engine.F64, Role: engine.Buffer},
			{Name: "seen", DType: engine.I64, Role: engine.Buffer},
			{Name: "expanded", Shape: []int{3}, DType: engine.Bool, Role: engine.Buffer},
			{Name: "table.weight", Shape: []int{10, 1}, DType: engine.F32, Role: engine.Trained, Ties: []string{"copy.weight"}},
			{Name: "norm.running_mean", Shape: []int{1}, DType: engine.F32, Role: engine.Buffer},
			{Name: "norm.running_var", Shape: []int{1}, DType: engine.F32, Role: engine.Buffer},
			{Name: "norm.num_batches_tracked", DType: engine.I64, Role: engine.Buffer},
		})
		if err != nil {
			t.Fatal(err)
		}
		if d.TrainSamples != 10 || d.EvalSamples != 4 || d.MinBatch != 2 {
			t.Errorf("got %d and %d samples and MinBatch %d, want 10, 4 and 2", d.TrainSamples, d.EvalSamples, d.MinBatch)
		}
		if !slices.Equal(state.Weights[:5], []float32{2, 3, 1, 1, 1}) || !bytes.Equal(state.Frozen, []byte{0, 0x45}) {
			t.Errorf("initial weights %v and frozen bytes %x are not the script's", state.Weights, state.Frozen)
		}
	})

	t.Run("training gives sums", func(t *testing.T) {
		for i := range state.Gradient {
			state.Gradient[i] = 99
		}
		r := run(t, e, task(engine.Train, []int64{0, 2}, []int64{1, 2, 3})) // x adds up to 13
		if r.Samples != 5 || r.Terms != 5 || !near(r.Loss, 19*13) {
			t.Errorf("got %+v, want 5 samples and a loss of %d", r, 19*13)
		}
		want := []float32{26, 13, 0, 0, 0, 2, 2, 4, 2, 0, 0, 0, 0, 0, 0}
		if !slices.Equal(state.Gradient, want) {
			t.Errorf("got gradient %v, want %v", state.Gradient, want)
		}
		if want := []int{indexOf(e, "rare"), indexOf(e, "masked")}; !slices.Equal(r.Untouched, want) {
			t.Errorf("got untouched tensors %v, want %v", r.Untouched, want)
		}
		mean, batches, seen := *buffer[float32](e, "norm.running_mean"), *buffer[int64](e, "norm.num_batches_tracked"), *buffer[int64](e, "seen")
		if mean != 2 || batches != 2 || seen != 1<<60+5 {
			t.Errorf("got running mean %v, %d batches and %d seen; want 2, 2 and 2^60+5", mean, batches, seen)
		}
	})

	t.Run("a zero gradient still counts as touched", func(t *testing.T) {
		r := run(t, e, task(engine.Train, []int64{7, 0}))
		if want := []int{indexOf(e, "masked")}; !slices.Equal(r.Untouched, want) {
			t.Errorf("got untouched tensors %v, want %v", r.Untouched, want)
		}
	})

	t.Run("the caller's writes take effect", func(t *testing.T) {
		next := task(engine.Train, []int64{0, 1}) // x adds up to 3
		want := 19.0 * 3
		for _, change := range []struct {
			write func()
			adds  float64
		}{
			{func() { part(e, state.Weights, "weight")[0] = 4 }, 2 * 2 * 3},
			{func() { part(e, state.Weights, "coarse")[0] = 4 }, 1 * 3},
			{func() { raw.Slice[uint16](state.Frozen)[0] = 0x4800 }, 3 * 3}, // 8 in place of 5
			{func() { *buffer[float64](e, "offset") = 9 }, 2 * 3},
			{func() { part(e, state.Weights, "table.weight")[1] = 10 }, 2 * 10},
		} {
			change.write()
			next.Version++
			want += change.adds
			if r := run(t, e, next); !near(r.Loss, want) {
				t.Fatalf("version %d: got loss %v, want %v", next.Version, r.Loss, want)
			}
		}
		if got := part(e, state.Weights, "masked"); !slices.Equal(got, []float32{1, 1}) {
			t.Errorf("the script's write to its weights reached the worker's: %v", got)
		}
	})

	t.Run("evaluation changes nothing", func(t *testing.T) {
		gradient, buffers := slices.Clone(state.Gradient), slices.Clone(state.Buffers)
		r := run(t, e, task(engine.Evaluate, []int64{3}))
		if r.Samples != 1 || !near(r.Loss, 29*4) || r.Classified != 0 {
			t.Errorf("got %+v, want one unclassified sample with loss %d", r, 29*4)
		}
		if !slices.Equal(gradient, state.Gradient) || !bytes.Equal(buffers, state.Buffers) {
			t.Error("the gradient or the buffers changed")
		}
		seen := *buffer[int64](e, "seen")
		run(t, e, task(engine.Train, []int64{0, 1}))
		if got := *buffer[int64](e, "seen") - seen; got != 2 {
			t.Errorf("the next training task counted %d samples, want 2", got)
		}
	})

	t.Run("a sample out of range", func(t *testing.T) {
		_, err := e.Run(t.Context(), task(engine.Evaluate, []int64{4}))
		wantError(t, err, "sample 4", `"eval"`)
	})
}
