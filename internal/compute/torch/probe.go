package torch

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/watch/status"
)

// Info describes an installation of PyTorch.
type Info struct {
	Version string `json:"version"`
	CUDA    bool   `json:"cuda"` // it can use a CUDA GPU of this machine
	MPS     bool   `json:"mps"`  // it can use Apple's GPU
}

// Probe imports torch in the interpreter that [Options.Python] would name. If
// that fails, the error says what to install. It takes a second or more.
func Probe(ctx context.Context, python string) (Info, error) {
	child, err := startChild(python, nil, nil, zerolog.Nop())
	if err != nil {
		return Info{}, err
	}
	defer child.stop(0)
	defer context.AfterFunc(ctx, child.kill)()
	info, err := child.probe()
	if err != nil && ctx.Err() != nil {
		return Info{}, ctx.Err()
	}
	return info, err
}

// probe is the first exchange with every child.
func (c *child) probe() (Info, error) {
	if err := c.greet(); err != nil {
		return Info{}, fmt.Errorf("%s is not a working Python (%w): %s", c.python, err, installPython)
	}
	var info Info
	err := c.call("probe", nil, nil, &info)
	if f, ok := errors.AsType[*failure](err); ok {
		err = errors.New(status.PrintableLines(f.Summary))
	}
	if err != nil {
		return Info{}, fmt.Errorf("%s cannot use PyTorch (%w): run `%[1]s -m pip install --upgrade torch` "+
			"(GPU builds: https://pytorch.org/get-started), or name another interpreter with --python", c.python, err)
	}
	return info, nil
}

const installPython = "install Python 3.9 or later and run `python3 -m pip install torch`, " +
	"or name an interpreter that has torch with --python"

// findPython returns the path of the interpreter called name, or of the usual one.
func findPython(name string) (string, error) {
	names := []string{"python3", "python"}
	switch {
	case name != "":
		names = []string{name}
	case runtime.GOOS == "windows": // where python3 is a shortcut to the app store
		names = []string{"python", "py"}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("found no Python interpreter at %s: %s", strings.Join(names, " or "), installPython)
}
