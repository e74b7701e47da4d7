package worker

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/profile"
)

func TestDevices(t *testing.T) {
	old := profile.GPU{UUID: "GPU-old", Name: "GTX 1060", Device: "cuda", MemoryBytes: 6 << 30, FreeBytes: 6 << 30}
	sound := profile.GPU{UUID: "GPU-sound", Name: "RTX 4090", Device: "cuda", MemoryBytes: 24 << 30, FreeBytes: 24 << 30}
	try := func(_ context.Context, o torch.Options) error {
		if o.GPUUUID == old.UUID {
			return errors.New("no kernel image is available")
		}
		return nil
	}
	const unused = "the GPU (GTX 1060) is unused: no kernel image"
	cpu := device{kind: "cpu", threads: 4}
	on := func(gpu profile.GPU, budget int64) device {
		return device{torch: true, kind: "cuda", gpu: gpu, gpuBudget: budget, threads: 4}
	}
	for name, c := range map[string]struct {
		config Config
		gpus   []profile.GPU
		want   device // zero for a refusal
		says   string
	}{
		"too old":                     {Config{}, []profile.GPU{old}, cpu, unused},
		"too old, with a script":      {Config{Script: "a.py"}, []profile.GPU{old}, device{torch: true, kind: "cpu", threads: 4}, unused},
		"too old, beside a sound one": {Config{}, []profile.GPU{old, sound}, on(sound, sound.Budget()), unused},
		"too old, and asked for":      {Config{Device: "cuda"}, []profile.GPU{old}, device{}, "leave out --device cuda"},
		"not wanted":                  {Config{Device: "cpu"}, []profile.GPU{sound}, cpu, ""},
		"capped":                      {Config{MaxMemory: 1 << 30}, []profile.GPU{sound}, on(sound, 1<<30), ""},
		"capped above what it has":    {Config{MaxMemory: 1 << 40}, []profile.GPU{sound}, on(sound, sound.Budget()), ""},
		"undetected, and capped":      {Config{Device: "cuda", MaxMemory: 1 << 30}, nil, on(profile.GPU{Name: "cuda", Device: "cuda"}, 1<<30), ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.Threads = 4
			m := newMachine(c.config, profile.Hardware{Cores: 8, MemoryBytes: 32 << 30, FreeBytes: 32 << 30, GPUs: c.gpus})
			devices, err := m.devices(t.Context(), try)
			if c.want == (device{}) {
				wantText(t, err, unused, c.says)
				return
			}
			if err != nil || len(devices) != 1 || devices[0] != c.want {
				t.Errorf("got %+v and %v, want %+v", devices, err, c.want)
			}
			wantText(t, m.warnings, c.says)
		})
	}
}

func TestMaxMemoryHidesOnlyTheWarningThatAsksForIt(t *testing.T) {
	m := newMachine(Config{MaxMemory: 1 << 30}, profile.Hardware{GPUProblem: "the driver gave no figures"})
	if len(m.warnings) != 1 || m.warnings[0] != "the driver gave no figures" {
		t.Errorf("the warnings are %q", m.warnings)
	}
}

func TestMaxMemoryCannotLiftAUlimit(t *testing.T) {
	h := profile.Hardware{MemoryBytes: 8 << 30, FreeBytes: 8 << 30}
	h.Limits.Data = profile.Allowance{Bytes: 200 << 20, FreeBytes: 100 << 20}
	m := newMachine(Config{MaxMemory: 1 << 30}, h)
	if m.plan.MemoryBudget > 100<<20 || !strings.Contains(strings.Join(m.warnings, ";"), "ulimit -d") {
		t.Errorf("the budget is %d, with the warnings %q", m.plan.MemoryBudget, m.warnings)
	}
}
