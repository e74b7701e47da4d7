package torch

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
)

// What testdata/unruly.py does when a batch begins with this sample.
const (
	plain int64 = iota
	raises
	exits
	chatters
	random
	notANumber
	returnsVector
	autoencodes
	slow
	greedy
	insatiable
	stuck
	crashes
)

func TestUnrulyScript(t *testing.T) {
	t.Parallel()
	printed, log := newLog()
	e := start(t, Options{Script: "testdata/unruly.py", Log: log, MemoryBudget: 1 << 30})
	passes := buffer[int64](e, "passes")
	healthy := task(engine.Train, []int64{plain, 15})
	want := run(t, e, healthy)
	wantGradient := slices.Clone(e.State().Gradient)

	// Each case leaves the engine as good as new.
	check := func(name string, f func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			f(t)
			if got := run(t, e, healthy); got.Loss != want.Loss || !slices.Equal(e.State().Gradient, wantGradient) {
				t.Errorf("afterwards the loss is %v, not %v, or the gradient differs", got.Loss, want.Loss)
			}
		})
	}
	fail := func(t *testing.T, mode int64) string {
		before := *passes
		_, err := e.Run(t.Context(), task(engine.Train, []int64{plain}, []int64{mode}))
		script, ok := errors.AsType[*ScriptError](err)
		if !ok || errors.Is(err, ErrExited) {
			t.Fatalf("got %v, want a ScriptError from a living engine", err)
		}
		if *passes != before {
			t.Error("the failed task changed a buffer")
		}
		return script.Traceback
	}

	check("an exception", func(t *testing.T) {
		text := fail(t, raises)
		wantError(t, errors.New(text), "unruly.py", "in loss", "in helper", "ValueError: bad \uFFFD[0m sample")
		if strings.Contains(text, "swarm_child") {
			t.Errorf("the traceback shows the child's frames:\n%s", text)
		}
	})
	check("sys.exit", func(t *testing.T) { wantError(t, errors.New(fail(t, exits)), "SystemExit: giving up") })
	check("a loss that is no scalar", func(t *testing.T) {
		wantError(t, errors.New(fail(t, returnsVector)), "shape [1, 20]", "mean loss")
	})
	check("a loss that is no number", func(t *testing.T) {
		if r := run(t, e, task(engine.Train, []int64{notANumber})); !math.IsNaN(r.Loss) {
			t.Errorf("got loss %v, want NaN", r.Loss)
		}
	})
	check("printing and reading", func(t *testing.T) {
		if r := run(t, e, task(engine.Train, []int64{chatters})); r.Samples != 1 {
			t.Errorf("got %+v, want one sample", r)
		}
		for _, line := range []string{`{"body"`, "raw \uFFFD bytes", "from a subprocess", "read '' and b''"} {
			printed.await(t, line)
		}
	})
	check("the seed decides what is random", func(t *testing.T) {
		loss := func(seed uint64) [2]float64 {
			noisy := task(engine.Train, []int64{random})
			noisy.Seed = seed
			return [2]float64{run(t, e, noisy).Loss, float64(e.State().Gradient[0])}
		}
		if a, b, again := loss(math.MaxUint64), loss(2), loss(math.MaxUint64); a != again || a[0] == b[0] || a[1] == b[1] {
			t.Errorf("two seeds gave %v and %v, and the first again %v", a, b, again)
		}
	})
	check("accuracy", func(t *testing.T) {
		if r := run(t, e, task(engine.Evaluate, []int64{15, 14, 15}, []int64{15, 16})); r.Classified != 5 || r.Correct != 3 {
			t.Errorf("got %d of %d, want 3 of 5", r.Correct, r.Classified)
		}
		if r := run(t, e, task(engine.Evaluate, []int64{autoencodes, 15})); r.Classified != 0 {
			t.Errorf("a loss that ignores the labels classified %d samples", r.Classified)
		}
	})
	check("cancellation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			printed.await(t, "slow")
			cancel()
		}()
		r, err := e.Run(ctx, task(engine.Train, slices.Repeat([][]int64{{slow, plain}}, 900)...))
		if !errors.Is(err, context.Canceled) || r.Samples < 2 || r.Samples%2 != 0 {
			t.Errorf("got %+v and %v, want some whole micro-batches and context.Canceled", r, err)
		}
	})
	check("the memory budget holds", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("the CPU's budget is enforced on Linux")
		}
		_, err := e.Run(t.Context(), task(engine.Train, []int64{insatiable, plain, plain}))
		wantError(t, err, "out of memory even in micro-batches of 1", "torch.empty(3 << 30")
	})
	check("out of memory halves the micro-batch", func(t *testing.T) {
		want := run(t, e, task(engine.Train, []int64{plain, plain}, []int64{greedy, greedy}, []int64{greedy, greedy},
			[]int64{greedy, greedy}, []int64{greedy, greedy}))
		gradient, before := slices.Clone(e.State().Gradient), *passes
		got := run(t, e, task(engine.Train, []int64{plain, plain}, slices.Repeat([]int64{greedy}, 8)))
		if want.MaxBatch != 0 || got.MaxBatch != 2 || got.Samples != 10 || *passes-before != 5 {
			t.Errorf("got %+v in %d passes, want 10 samples in 5, and MaxBatch 2", got, *passes-before)
		}
		if got.Loss != want.Loss || !slices.Equal(gradient, e.State().Gradient) {
			t.Error("the failed attempts left something in the loss or the gradient")
		}
	})

	t.Run("a crash", func(t *testing.T) {
		for range 2 {
			_, err := e.Run(t.Context(), task(engine.Train, []int64{crashes}))
			if !errors.Is(err, ErrExited) {
				t.Fatalf("got %v, want ErrExited", err)
			}
			wantError(t, err, "Segmentation fault", "unruly.py")
		}
		if *passes == 0 {
			t.Error("the State went with the child")
		}
	})
}

func TestStuckScriptIsEndedAfterCancellation(t *testing.T) {
	t.Parallel()
	printed, log := newLog()
	e := start(t, Options{Script: "testdata/unruly.py", Log: log})
	e.patience = 0
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		printed.await(t, "stuck")
		cancel()
	}()
	if _, err := e.Run(ctx, task(engine.Train, []int64{stuck})); !errors.Is(err, ErrExited) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want both ErrExited and context.Canceled", err)
	}
}
