package torch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
)

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// wrapper returns a shell script that stands in for an interpreter.
func wrapper(t *testing.T, commands string) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs a shell")
	}
	return writeFile(t, "python", "#!/bin/sh\n"+commands+"\n")
}

func TestBadOptions(t *testing.T) {
	const script = "testdata/linear.py"
	for want, o := range map[string]Options{
		"either a script or":      {},
		"one built-in model":      {Script: script, MLP: &mlp.Config{}},
		"vocabulary size is 0":    {Llama: &llama.Config{}},
		"missing.py":              {Script: "missing.py"},
		"is a folder":             {Script: "testdata"},
		`unknown device "tpu"`:    {Script: script, Device: "tpu"},
		"-m pip install torch":    {Script: script, Python: "no-such-python"},
		"interpreter at /nowhere": {Script: script, Python: "/nowhere/python"},
	} {
		_, err := Start(t.Context(), o)
		wantError(t, err, want)
	}
}

func TestEnvironmentPicksTheGPUByUUID(t *testing.T) {
	for want, o := range map[string]Options{
		"CUDA_VISIBLE_DEVICES=GPU-1f": {Device: "cuda", GPUUUID: "GPU-1f"},
		"CUDA_VISIBLE_DEVICES=-1":     {Device: "cpu", GPUUUID: "GPU-1f"},
		"":                            {Device: "cuda", GPUUUID: "[N/A]"},
	} {
		if got := strings.Join(o.environment(), " "); got != want {
			t.Errorf("%s %q: got %q, want %q", o.Device, o.GPUUUID, got, want)
		}
	}
}

func TestProbe(t *testing.T) {
	t.Run("no Python at all", func(t *testing.T) {
		err := TryGPU(t.Context(), Options{Device: "cpu", Python: wrapper(t, "echo no such environment >&2; exit 7")})
		wantError(t, err, "not a working Python", "exit status 7", "no such environment", "--python")
	})
	t.Run("no torch", func(t *testing.T) {
		err := TryGPU(t.Context(), Options{Device: "cpu", Python: wrapper(t, "exec "+python(t)+` -S -E "$@"`)})
		wantError(t, err, "No module named 'torch'", "-m pip install")
	})
	t.Run("a noisy wrapper, beside a stray module", func(t *testing.T) {
		t.Chdir(filepath.Dir(writeFile(t, "json.py", "raise SystemExit('imported')")))
		err := TryGPU(t.Context(), Options{Device: "cpu", Python: wrapper(t, "printf 'activating\\nno newline'; "+python(t)+` "$@"`)})
		if err != nil {
			t.Error(err)
		}
	})
}

// A stand-in for torch.cuda shows what the child asks of it, and no more than that.
func TestCUDASetup(t *testing.T) {
	t.Parallel()
	const fake = `
import torch, types
gpu = types.SimpleNamespace(name="Fake", major=%d, total_memory=8 << 30)
torch.cuda.is_available = lambda: gpu.major > 0
torch.cuda.get_device_properties = lambda index: gpu
torch.cuda.set_per_process_memory_fraction = lambda fraction, index: print("fraction", fraction)
torch.cuda.manual_seed = torch.cuda.synchronize = torch.cuda.empty_cache = lambda *args: None
torch.nn.Module.to = lambda self, device: print("moved to", device) or self
build_model, build_dataset, loss = lambda: torch.nn.Linear(1, 1), lambda split: [1], print
`
	printed, log := newLog()
	e := start(t, Options{Script: "testdata/unruly.py", Log: log})
	for major, want := range map[int]string{0: "", 7: "cuda Fake", 8: "cuda Fake bf16"} {
		var opened engine.Description
		open := openRequest{Device: "cpu", Script: writeFile(t, "fake.py", fmt.Sprintf(fake, major)), Budget: 2 << 30}
		if err := e.child.call("open", open, nil, &opened); err != nil {
			t.Fatal(err)
		}
		open.Device = "cuda"
		err := e.explain(e.child.call("open", open, nil, &opened))
		if major == 0 {
			wantError(t, err, "sees no CUDA GPU", "--device cpu")
			continue
		}
		if err != nil || opened.Device != want {
			t.Fatalf("capability %d: got %q and %v, want %q", major, opened.Device, err, want)
		}
		printed.await(t, "fraction 0.25")
		printed.await(t, "moved to cuda:0")
	}
}

func TestStartIsCancelled(t *testing.T) {
	printed, log := newLog()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		printed.await(t, "hanging")
		cancel()
	}()
	o := Options{Script: "testdata/linear.py", Python: wrapper(t, "echo hanging >&2; sleep 600"), Log: log}
	if _, err := Start(ctx, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

// One child loads all the scripts, since each start takes seconds.
func TestLoadingScripts(t *testing.T) {
	t.Parallel()
	const sound = `
import torch
from torch import nn
def build_model(): return nn.Linear(2, 1)
def build_dataset(split): return [torch.ones(2)] * 3
def loss(model, batch): return model(batch).mean()
`
	printed, log := newLog()
	e := start(t, Options{Script: writeFile(t, "torch.py", sound), Log: log}) // named as a module that is already loaded
	open := func(t *testing.T, change string) (opened engine.Description, err error) {
		err = e.child.call("open", openRequest{Device: "cpu", Script: writeFile(t, "script.py", sound+change)}, nil, &opened)
		return opened, e.explain(err)
	}

	for want, change := range map[string]string{
		"SyntaxError":              "def loss(:",
		"No module named 'absent'": "import absent",
		"does not define loss":     "del loss",
		"returned a NoneType":      "def build_model(): pass",
		"returned no samples":      "def build_dataset(split): return []",
		"map-style":                "def build_dataset(split): return iter([1])",
		"ZeroDivisionError":        "def build_dataset(split): return [1 / (split == 'train')]",
		"torch.complex64":          "def build_model(): return nn.Linear(2, 1, dtype=torch.cfloat)",
		"weight has no values":     "def build_model(): return nn.Linear(2, 1, device='meta')",
		"views of the same memory": "def build_model(): m = nn.Linear(2, 3); m.t = nn.Parameter(m.weight.t()); return m",
		"xxx\n...\nxxx":            "raise ValueError('x' * 10**7)",
	} {
		_, err := open(t, change)
		wantError(t, err, want)
		if _, ok := errors.AsType[*ScriptError](err); !ok {
			t.Errorf("%q: got a %T, want a ScriptError", change, err)
		}
	}

	for _, change := range []string{
		"def build_dataset(split): return [1] if split == 'train' else None",
		"def build_dataset(split): return [1] if split == 'train' else []",
		"def build_dataset(split): return {'train': [1]}[split]",
	} {
		if got, err := open(t, change); err != nil || got.TrainSamples != 1 || got.EvalSamples != 0 {
			t.Errorf("%q: got %+v and %v, want no held-out samples", change, got, err)
		}
	}
	printed.await(t, `build_dataset("eval") raised KeyError`)

	if got, err := open(t, "def build_model(): return nn.LazyLinear(5)"); err != nil || got.Layout[0].Len() != 10 {
		t.Errorf("a lazy module: got %v and %v, want a 5 by 2 weight", got.Layout, err)
	}
}
