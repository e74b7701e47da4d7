// Package worker lends a machine to a coordinator.
//
// A worker holds a replica of the weights, a gradient and activations, and
// nothing that is worth saving. Three loops, one inside the other, drive it:
//
//	worker.go    one run after another, with a member for each device
//	member.go    one link after another, keeping the model between them
//	session.go   one frame after another, with one task at a time beside that
//
// A session has three kinds of business, and a file for each:
//
//	join.go      learns the job, and has the model built
//	fetch.go     takes in frozen weights and snapshots
//	lease.go     starts, answers and settles leases; work.go has each kind's work
//
// The other files are parts that own their state, and know nothing of sessions:
//
//	access.go    the token or the approval, which applicant.go asks for
//	route.go     where the coordinator is now
//	machine.go   the hardware, and the devices that are worth using
//	memory.go    how a job fits the memory budget
//	model.go     the engine, which warmup.go times
//	replica.go   the weights, which snapshots and deltas move
//	frozen.go    a built-in model's frozen weights, in the cache or in memory
//	quantize.go  the same in 8 bits
//	cache.go     the samples that are kept for later epochs
//	upload.go    a gradient, sent while the backward pass goes on
//	local.go     local steps, and their optimizer
//	residual.go  what lossy codecs have left unsent
//	record.go    the run's id and epoch, and the samples done
//	sender.go    the link's writing end, and the pulse
package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/profile"
)

// Under Stay, the pauses before looking for the next run.
const (
	afterRun     = time.Second
	afterRefusal = 30 * time.Second
)

// Run works until the run ends or ctx does, and returns nil for both. It waits
// for a coordinator, an approval or a token file that is not there yet, and dials again
// whenever the link is lost.
func Run(ctx context.Context, config Config) error {
	c, err := config.check()
	if err != nil {
		return err
	}
	for {
		err := join(ctx, c)
		c.PrivateLink = nil
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, errAskAgain) {
			c.Log.Warn().Msg(err.Error())
			continue
		}
		if !c.Stay || isTokenError(err) {
			return err
		}
		pause := afterRun
		if err != nil {
			c.Log.Error().Msg(err.Error())
			pause = afterRefusal
		}
		c.Log.Info().Msg("staying for the next run")
		if !sleep(ctx, pause) {
			return nil
		}
	}
}

// join takes part in one run. The machine is examined anew for each, since what
// is free changes.
func join(ctx context.Context, c Config) error {
	access, err := gainAccess(ctx, c)
	if err != nil {
		return err
	}
	m := newMachine(c, profile.Detect(ctx))
	devices, err := m.devices(ctx, torch.TryGPU)
	for _, warning := range m.warnings {
		c.Log.Warn().Msg(warning)
	}
	if err != nil {
		return err
	}

	// A member that fails leaves the others to carry on.
	var members errgroup.Group
	for i, d := range devices {
		name := c.Name
		if len(devices) > 1 {
			name = fmt.Sprintf("%.56s-gpu%d", c.Name, i)
		}
		member := newMember(c, access, m, d, name)
		members.Go(func() error { return member.run(ctx) })
		c.PrivateLink = nil // It serves one member.
	}
	return members.Wait()
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
