package torch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// TryGPU has PyTorch compute on the device that o names, and returns why it cannot.
// A build of PyTorch sees a GPU that is too old or too new for it, and fails only
// at its first kernel. Of o, only Python, Device and GPUUUID are used.
func TryGPU(ctx context.Context, o Options) error {
	child, err := startChild(o.Python, o.environment(), nil, zerolog.Nop())
	if err != nil {
		return err
	}
	defer child.stop(0)
	defer context.AfterFunc(ctx, child.kill)()
	info, err := child.probe()
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	err = child.call("try", o.Device, nil, new(struct{}))
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if f, ok := errors.AsType[*failure](err); ok {
		cause, _, _ := strings.Cut(f.Summary, "\n") // CUDA adds lines of advice on debugging
		err = errors.New(status.Printable(cause))
	}
	return fmt.Errorf("PyTorch %s cannot compute on it (%w); install a build that suits this GPU and its driver, from https://pytorch.org/get-started", info.Version, err)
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
