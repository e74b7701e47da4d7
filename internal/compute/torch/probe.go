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

// An installation is what the child knows of its PyTorch.
type installation struct {
	Version string `json:"version"`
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
func (c *child) probe() (installation, error) {
	if err := c.greet(); err != nil {
		return installation{}, fmt.Errorf("%s is not a working Python (%w): %s", c.python, err, installPython)
	}
	var info installation
	err := c.call("probe", nil, nil, &info)
	if f, ok := errors.AsType[*failure](err); ok {
		err = errors.New(status.PrintableLines(f.Summary))
	}
	if err != nil {
		return installation{}, fmt.Errorf("%s cannot use PyTorch (%w): run `%[1]s -m pip install --upgrade torch` "+
			"(GPU builds: https://pytorch.org/get-started), or name another interpreter with --python", c.python, err)
	}
	return info, nil
}
