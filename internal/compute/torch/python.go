package torch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const installPython = "install Python 3.9 or later and run `python3 -m pip install torch`, " +
	"or name an interpreter that has torch with --python"

// A system is what the search for Python must know of the operating system.
type system struct {
	goos     string
	appleBin string // the folder of macOS's own commands
}

var thisSystem = system{goos: runtime.GOOS, appleBin: "/usr/bin"}

// findPython returns the path of the interpreter called name, or of the usual one.
// It looks past a stub, to any real interpreter that is later in PATH.
func (s system) findPython(name string) (string, error) {
	names := []string{"python3", "python"}
	switch {
	case name != "":
		names = []string{name}
	case s.goos == "windows": // where python.org's installer makes no python3
		names = []string{"python", "py", "python3"}
	}
	var stub string
	for _, name := range names {
		for _, path := range commands(name) {
			if !s.isStub(path) {
				return path, nil
			}
			stub = fmt.Sprintf(" (%s only offers to install one)", path)
		}
	}
	return "", fmt.Errorf("found no Python interpreter at %s%s: %s", strings.Join(names, " or "), stub, installPython)
}

// commands returns every program that name could mean, in the order of PATH.
func commands(name string) (paths []string) {
	candidates := []string{name}
	if filepath.Base(name) == name {
		candidates = nil
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if filepath.IsAbs(dir) { // like exec.LookPath, never run what lies in the working directory
				candidates = append(candidates, filepath.Join(dir, name))
			}
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// isStub reports whether path is a placeholder that the system ships in Python's place.
func (s system) isStub(path string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	switch dir := filepath.Dir(path); {
	case s.goos == "darwin" && dir == s.appleBin:
		// Without the developer tools, running it opens a dialog. xcode-select does not.
		tools, err := exec.CommandContext(ctx, filepath.Join(dir, "xcode-select"), "--print-path").Output()
		if err == nil {
			_, err = os.Stat(strings.TrimSpace(string(tools)))
		}
		return err != nil
	case s.goos == "windows" && strings.EqualFold(filepath.Base(dir), "WindowsApps"):
		// The Store's real Python has the same path. Given an argument, the stub fails and opens nothing.
		return exec.CommandContext(ctx, path, "--version").Run() != nil
	}
	return false
}
