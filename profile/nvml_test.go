//go:build linux && cgo

package profile

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestNVML runs the real binding against fake libraries. A process can load
// only one, so each case runs again in a child that finds its fake.
func TestNVML(t *testing.T) {
	for _, c := range []struct {
		variant, problem string
		gpus             []GPU
	}{
		{variant: "CURRENT", problem: "GPU 2: it has fallen off the bus", gpus: []GPU{
			{UUID: "GPU-0", Name: "NVIDIA H100", Device: "cuda", MemoryBytes: 80 * gib, FreeBytes: 60 * gib, Load: 0.5, Celsius: 66, Busy: true},
			{UUID: "GPU-1", Name: "NVIDIA GB10", Device: "cuda", Shared: true, FreeBytes: 100 * gib, Load: 0.5, Celsius: 66},
		}},
		{variant: "OLD", gpus: []GPU{
			{UUID: "GPU-0", Name: "NVIDIA H100", Device: "cuda", MemoryBytes: 80 * gib, FreeBytes: 60 * gib},
			{UUID: "GPU-1", Name: "NVIDIA GB10", Device: "cuda", Shared: true, FreeBytes: 100 * gib},
		}},
		{variant: "MISMATCH", problem: "reboot"},
		{variant: "HANG", problem: "in time"},
	} {
		t.Run(c.variant, func(t *testing.T) {
			if os.Getenv("FAKE_NVML") == "" {
				rerunWithFake(t, c.variant)
				return
			}
			ctx := t.Context()
			if c.variant == "HANG" {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 50*time.Millisecond)
				defer cancel()
			}
			h := server.hardware()
			h.addNVIDIA(ctx)
			if !slices.Equal(h.GPUs, c.gpus) || !strings.Contains(h.GPUProblem, c.problem) || c.problem == "" && h.GPUProblem != "" {
				t.Errorf("got %+v, %q", h.GPUs, h.GPUProblem)
			}
			if gpu, err := pollGPU(ctx, "GPU-1"); (err == nil) != (c.gpus != nil) || err == nil && gpu.Load != c.gpus[1].Load {
				t.Errorf("polling gave %+v, %v", gpu, err)
			}
		})
	}
}

func rerunWithFake(t *testing.T, variant string) {
	if _, err := exec.LookPath("gcc"); err != nil {
		t.Skip("building a fake NVML needs gcc")
	}
	dir := t.TempDir()
	gcc := exec.Command("gcc", "-shared", "-fPIC", "-D"+variant, "-o", filepath.Join(dir, "libnvidia-ml.so.1"), "testdata/nvml.c")
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, out)
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^TestNVML$/^"+variant+"$")
	child.Env = []string{"FAKE_NVML=1", "LD_LIBRARY_PATH=" + dir}
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("%v\n%s", err, out)
	}
}
