//go:build unix

package profile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// fakeSMI makes a shell script the only nvidia-smi.
func fakeSMI(t *testing.T, gpus, apps string) {
	t.Helper()
	driverTurn <- struct{}{}
	_, err := askNVML(false)
	<-driverTurn
	if !errors.Is(err, errNoDriver) {
		t.Skip("a real driver answers before nvidia-smi")
	}
	dir := t.TempDir()
	script := "#!/bin/sh\ncase $1 in\n--query-gpu=*) " + gpus + ";;\n*) " + apps + ";;\nesac\n"
	if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("CUDA_VISIBLE_DEVICES", "") // restored afterwards
	os.Unsetenv("CUDA_VISIBLE_DEVICES")
}

const twoGPUs = `echo 'GPU-aa, NVIDIA GeForce RTX 4090, 24564, 20000, 37, 61'; echo 'GPU-bb, Quadro, old, 4096, 4000, [Not Supported], [N/A]'`

func TestSMI(t *testing.T) {
	fakeSMI(t, "echo 'WARNING: infoROM is corrupted'; "+twoGPUs+"; exit 14", "echo 'GPU-aa, 4242'")
	h := server.hardware()
	h.addNVIDIA(t.Context())
	want := []GPU{
		{UUID: "GPU-aa", Name: "NVIDIA GeForce RTX 4090", Device: "cuda", MemoryBytes: 24564 * mib, FreeBytes: 20000 * mib, Load: 0.37, Celsius: 61, Busy: true},
		{UUID: "GPU-bb", Name: "Quadro, old", Device: "cuda", MemoryBytes: 4096 * mib, FreeBytes: 4000 * mib},
	}
	if !slices.Equal(h.GPUs, want) || !strings.Contains(h.GPUProblem, "infoROM is corrupted") {
		t.Errorf("got %+v, %q", h.GPUs, h.GPUProblem)
	}
	if load := ReadLoad(t.Context(), "GPU-aa"); load.GPULoad != 0.37 || load.Celsius < 61 || load.GPUProblem != "" {
		t.Errorf("the load is %+v", load)
	}
	if load := ReadLoad(t.Context(), "GPU-gone"); !strings.Contains(load.GPUProblem, "infoROM is corrupted") {
		t.Errorf("the load of a lost GPU is %+v", load)
	}
}

func TestBrokenSMI(t *testing.T) {
	for problem, script := range map[string]string{
		"version mismatch": "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18",
		"cannot open":      "echo 'libnvidia-ml.so: cannot open' >&2; exit 127",
		"No devices":       "echo 'No devices were found'",
		"exit status 9":    "exit 9",
		"nvidia-smi: y":    "exec yes",
	} {
		fakeSMI(t, script, "exit 1")
		h := server.hardware()
		h.addNVIDIA(t.Context())
		if len(h.GPUs) != 0 || !strings.Contains(h.GPUProblem, problem) || !slices.Contains(SafeUse(h).Warnings, h.GPUProblem) {
			t.Errorf("%s: got %+v, %q", problem, h.GPUs, h.GPUProblem)
		}
	}
}

var jetson = files{
	"proc/cpuinfo": cpuinfo(0, 6, arm64Core("0xd42")), "proc/meminfo": meminfo(7*gib, 5*gib),
	"proc/device-tree/model":               "NVIDIA Jetson Orin Nano Developer Kit\x00",
	"sys/devices/platform/gpu.0/load":      "250\n",
	"sys/class/thermal/thermal_zone1/type": "gpu-thermal\n", "sys/class/thermal/thermal_zone1/temp": "45000\n",
}

func TestJetson(t *testing.T) {
	for kind, c := range map[string]struct{ script, name string }{
		"no figures":     {"echo 'ab12, Orin (nvgpu), [N/A], [N/A], [N/A], [N/A]'", "Orin (nvgpu)"},
		"RAM as its own": {"echo 'ab12, Orin (nvgpu), 7168, 6000, [N/A], [N/A]'", "Orin (nvgpu)"},
		"no answer":      {"exit 1", "NVIDIA Tegra"},
	} {
		fakeSMI(t, c.script, "echo '[N/A], [N/A]'")
		h := jetson.hardware()
		h.addNVIDIA(t.Context())
		p := SafeUse(h)
		if len(h.GPUs) != 1 || len(p.TrainGPUs) != 1 {
			t.Fatalf("%s: got %+v", kind, h.GPUs)
		}
		g := h.GPUs[0]
		if g.Name != c.name || !g.Shared || g.Busy || g.Load != 0.25 || g.Celsius != 45 {
			t.Errorf("%s: got %+v", kind, g)
		}
		if h.MemoryBytes+g.MemoryBytes != 7*gib || g.Budget() != p.MemoryBudget {
			t.Errorf("%s: shared memory is not counted once: %+v", kind, h)
		}
	}
}

func TestWithheldMemoryIsNotShared(t *testing.T) {
	fakeSMI(t, "echo 'GPU-aa, NVIDIA A100, [Insufficient Permissions], [Insufficient Permissions], [N/A], 30'", "true")
	h := server.hardware()
	h.addNVIDIA(t.Context())
	if len(h.GPUs) != 1 || h.GPUs[0].Shared || SafeUse(h).TrainGPUs != nil || len(SafeUse(h).Warnings) != 1 {
		t.Errorf("got %+v", h.GPUs)
	}
}

func TestHangingSMI(t *testing.T) {
	// The second leaves a child behind that holds the output open.
	for _, hang := range []string{"exec sleep 600", "trap '' TERM; sleep 2; sleep 600"} {
		fakeSMI(t, hang, hang)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		h := jetson.hardware()
		h.addNVIDIA(ctx)
		cancel()
		if len(h.GPUs) != 1 || !strings.Contains(h.GPUProblem, "in time") {
			t.Errorf("%s: got %+v, %q", hang, h.GPUs, h.GPUProblem)
		}
	}
}

func TestVisibleDevices(t *testing.T) {
	fakeSMI(t, twoGPUs, "true")
	for list, want := range map[string]string{"": "", "-1": "", "1": "GPU-bb", "1,0": "GPU-bbGPU-aa", "GPU-b": "GPU-bb", "0,7,1": "GPU-aa"} {
		t.Setenv("CUDA_VISIBLE_DEVICES", list)
		h := server.hardware()
		h.addNVIDIA(t.Context())
		var got strings.Builder
		for _, g := range h.GPUs {
			got.WriteString(g.UUID)
		}
		if got.String() != want {
			t.Errorf("%q shows %q, want %q", list, &got, want)
		}
	}
}

func TestRootOfWrongKindsOfFile(t *testing.T) {
	root := t.TempDir()
	err := errors.Join(
		os.MkdirAll(filepath.Join(root, "proc/self/cgroup"), 0o755),
		syscall.Mkfifo(filepath.Join(root, "proc/cpuinfo"), 0o644),
		os.Symlink("/dev/zero", filepath.Join(root, "proc/meminfo")),
	)
	if err != nil {
		t.Fatal(err)
	}
	if h := DetectRoot(t.Context(), root); h.Cores != 0 || h.MemoryBytes != 0 || SafeUse(h).Profile != Unknown {
		t.Errorf("got %+v", h)
	}
}
