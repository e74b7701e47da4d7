package torch

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Shell scripts stand in for each system's commands.
func TestStubsAreNotTakenForPython(t *testing.T) {
	command := func(dir, name, commands string) string {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Rename(wrapper(t, commands), path)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for _, c := range []struct{ goos, dir, python, judge, absent, present string }{
		{"darwin", "bin", "python3", "xcode-select", "exit 2", "echo /"},
		{"darwin", "bin", "python3", "xcode-select", "echo /no/such/tools", "echo /"},
		{"windows", "WindowsApps", "python", "python", "echo Python was not found >&2; exit 49", "echo Python 3.12.1"},
	} {
		first, later := filepath.Join(t.TempDir(), c.dir), t.TempDir()
		t.Setenv("PATH", strings.Join([]string{first, later}, string(filepath.ListSeparator)))
		s, dialog := system{goos: c.goos, appleBin: first}, filepath.Join(later, "dialog")
		stub := command(first, c.python, ": >"+dialog)
		command(first, c.judge, c.absent)
		for _, name := range []string{"", stub} {
			_, err := s.findPython(name)
			wantError(t, err, "found no Python", stub+" only offers to install one")
		}
		installed := command(later, c.python, "")
		if got, err := s.findPython(""); got != installed {
			t.Errorf("%s: got %q and %v, want the one later in PATH", c.goos, got, err)
		}
		command(first, c.judge, c.present)
		if got, err := s.findPython(""); got != stub {
			t.Errorf("%s: got %q and %v, want the system's own, which now works", c.goos, got, err)
		}
		if _, err := os.Stat(dialog); err == nil {
			t.Errorf("%s: the stub was run", c.goos)
		}
	}
}

// A stand-in for the first kernel fails as CUDA does on a GPU that PyTorch was not built for.
func TestTryGPU(t *testing.T) {
	t.Parallel()
	site := writeFile(t, "sitecustomize.py", `import os, torch
def ones(*size, device, real=torch.ones):
    if os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-old":
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging ...")
    return real(*size)
torch.cuda.is_available, torch.ones = lambda: True, ones
`)
	o := Options{Python: wrapper(t, "PYTHONPATH="+filepath.Dir(site)+" exec "+python(t)+` "$@"`), Device: "cuda", GPUUUID: "GPU-new"}
	if err := TryGPU(t.Context(), o); err != nil {
		t.Error(err)
	}
	o.GPUUUID = "GPU-old"
	wantError(t, TryGPU(t.Context(), o), "no kernel image is available for execution on the device)", "install a build that suits")
}

func TestReserveCountsAgainstTheBudget(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux enforces a budget on the CPU")
	}
	_, err := Start(t.Context(), Options{
		Python: python(t), Script: "testdata/unruly.py", MemoryBudget: 1 << 30, ReservePerWeight: 1 << 30 / 40, BudgetAdvice: "lift the limit",
	})
	wantError(t, err, "the memory budget is 1024 MiB: lift the limit")
}
