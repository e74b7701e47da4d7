package doctor

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

const gib int64 = 1 << 30

func machine(free int64, gpus ...profile.GPU) profile.Hardware {
	return profile.Hardware{Name: "Box", OS: "linux", Arch: "amd64", Cores: 8, FastCores: 8, MemoryBytes: 32 * gib, FreeBytes: free, GPUs: gpus}
}

var peaks = roofline.Peaks{GFLOPS: 100, GBPS: 20, Source: roofline.Measured}

func shape(t *testing.T, o job.Options) *modelspec.Spec {
	t.Helper()
	s, err := job.Shape(o)
	if err != nil {
		t.Fatal(err)
	}
	return &s
}

// show checks that both forms of the report can be written, and returns them.
func show(t *testing.T, r *Report) (text string, fields map[string]any) {
	t.Helper()
	var b strings.Builder
	if err := r.WriteText(&b); err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(r)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	if err != nil {
		t.Fatal(err)
	}
	return b.String(), fields
}

func root(t *testing.T, files map[string]string) string {
	t.Helper()
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAnotherMachine(t *testing.T) {
	core := "\nFeatures: fp asimd\nCPU implementer: 0x41\nCPU architecture: 8\nCPU part: 0xd0b\n"
	dir := root(t, map[string]string{
		"proc/cpuinfo":           "processor: 0" + core + "processor: 1" + core + "processor: 2" + core + "processor: 3" + core,
		"proc/meminfo":           "MemTotal: 4143104 kB\nMemAvailable: 3000000 kB\n",
		"proc/device-tree/model": "Raspberry Pi 5 Model B Rev 1.0\x00",
	})
	text, fields := show(t, Examine(t.Context(), Options{Root: dir, Speed: 10}))
	for key, want := range map[string]any{
		"profile": "rpi4-4g", "batch_size": 8.0, "accumulation_steps": 50.0, "cores": 4.0, "threads": 4.0,
		"memory_bytes": 4143104.0 * 1024, "name": "Raspberry Pi 5 Model B Rev 1.0", "arch": "arm64", "device": "cpu",
	} {
		if fields[key] != want {
			t.Errorf("%s is %v, want %v", key, fields[key], want)
		}
	}
	if gpus, ok := fields["gpus"].([]any); !ok || len(gpus) != 0 {
		t.Errorf("gpus is %v, want an empty list", fields["gpus"])
	}
	for _, want := range []string{"Cortex-A76", "8 x 50", "100 GB/s (a guess)", fields["hardware_id"].(string)} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestEmptyAndGarbledRoots(t *testing.T) {
	for _, files := range []map[string]string{{}, {"proc/cpuinfo": "\x00\xff:\x1b[2J", "proc/meminfo": "MemTotal: lots", "sys": "a file"}} {
		text, fields := show(t, Examine(t.Context(), Options{Root: root(t, files), Speed: 10, Model: shape(t, job.Options{})}))
		if fields["profile"] != "unknown" || fields["name"] != "unknown" || fields["threads"] != 1.0 || !strings.Contains(text, "--max-memory") {
			t.Errorf("%q gives:\n%s", files, text)
		}
	}
}

func TestThisMachineIsMeasured(t *testing.T) {
	r := Examine(t.Context(), Options{Speed: 10, Model: shape(t, job.Options{Model: "mlp"})})
	if r.CPU.GFLOPS <= 0 || r.CPU.GBPS <= 0 || r.CPU.Source == roofline.Guess || r.Model.SamplesPerSecond <= 0 {
		t.Errorf("peaks %+v, model %+v", r.CPU, r.Model)
	}
}

func TestLargestIsTheLastThatFits(t *testing.T) {
	for _, free := range []int64{gib / 4, gib, 2 * gib} {
		h := machine(free)
		plan, r := profile.SafeUse(h), advise(h, peaks, Options{Speed: 10})
		for _, c := range []struct {
			got    *Shape
			family func(int) (modelspec.Spec, error)
		}{{r.LargestTrained, trained}, {r.LargestFineTuned, fineTuned}} {
			for more, want := range []bool{true, false} {
				least := modelspec.EngineOptions{Batch: 1, Threads: plan.Threads, MemoryBudget: 1, MayRound: true}
				s, err := c.family(c.got.Heads + more)
				if ok := err == nil && plan.Fits(s.WorkerMemory(least), s.FrozenBytes(true)); ok != want {
					t.Errorf("with %d bytes free, %d heads more than %+v: fits is %t", free, more, c.got, ok)
				}
			}
		}
		if r.LargestFineTuned.Parameters < r.LargestTrained.Parameters {
			t.Errorf("fine-tuning allows %+v, less than training's %+v", r.LargestFineTuned, r.LargestTrained)
		}
	}
	if text, _ := show(t, advise(machine(1<<20), peaks, Options{Speed: 10})); !strings.Contains(text, "none fits") {
		t.Errorf("with a megabyte free:\n%s", text)
	}
}

func TestGeneration(t *testing.T) {
	g := advise(machine(8*gib), peaks, Options{Speed: 10}).Generation
	if g.LargestBytes != 2e9 || g.LimitedBy != "bandwidth" || g.Precisions[0] != (Precision{32, 5, 5e8}) || g.Precisions[1] != (Precision{16, 10, 1e9}) {
		t.Errorf("20 GB/s at 10 tokens/s: %+v", g)
	}
	if g := advise(machine(gib), peaks, Options{Speed: 1e-300}).Generation; g.LargestBytes != gib || g.LimitedBy != "memory" {
		t.Errorf("with 1 GiB free: %+v", g)
	}
}

func TestFit(t *testing.T) {
	small := shape(t, job.Options{Model: "llama-small"})
	f := advise(machine(8*gib), peaks, Options{Speed: 10, Model: small}).Model
	if !f.Fits || f.BatchSize != 128 || f.WorkerBytes != small.WorkerMemory(modelspec.EngineOptions{Batch: 128, Threads: 6}) || f.GPU != nil {
		t.Errorf("got %+v", f)
	}
	if want := 20e9 / float64(4*f.Parameters); math.Abs(f.Generation[0].TokensPerSecond-want) > 1e-6 {
		t.Errorf("generation is %+v, want %g tokens/s", f.Generation[0], want)
	}

	big := shape(t, job.Options{Model: "llama-medium", Width: 1536, Heads: 12, Layers: 12})
	gpu := profile.GPU{Name: "NVIDIA GeForce RTX 4090", Device: "cuda", MemoryBytes: 24 * gib, FreeBytes: 23 * gib}
	r := advise(machine(2*gib, gpu), peaks, Options{Speed: 10, Model: big})
	if text, _ := show(t, r); r.Model.Fits || !r.Model.FitsWithLoRA || r.Model.GPU.Fits || !strings.Contains(text, "--lora-rank 8 would fit") {
		t.Errorf("with 2 GiB free:\n%s", text)
	}
	if big.Llama.LoRA != nil {
		t.Error("the caller's model was changed")
	}
	r = advise(machine(30*gib, gpu), peaks, Options{Speed: 10, Model: big})
	if text, _ := show(t, r); r.Device != "cuda" || !r.Model.GPU.Fits || !strings.Contains(text, "82,580 GFLOP/s") {
		t.Errorf("with 30 GiB free:\n%s", text)
	}
}

func TestNamesStayText(t *testing.T) {
	s := shape(t, job.Options{})
	s.Name = "evil\x1b[2J\nname"
	if text, _ := show(t, advise(machine(gib), peaks, Options{Speed: 10, Model: s})); strings.Contains(text, "\x1b") || strings.Contains(text, "\nname") {
		t.Errorf("%q", text)
	}
}
