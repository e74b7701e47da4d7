// Package worker lends a machine to a coordinator.
//
// A worker holds a replica of the weights, a gradient and activations, and
// nothing that is worth saving. Its parts, from the outside in:
//
//	worker.go   examines the machine, and starts a member for each device
//	member.go   dials, and dials again, keeping the engine and the replica
//	register.go opens a link, and learns the job
//	session.go  one link: reads frames, and runs one task at a time beside that
//	replica.go  takes snapshots and deltas
//	lease.go    computes a gradient
//	upload.go   sends it while the backward pass goes on
package worker

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

// Under Stay, the pauses before looking for the next run.
const (
	afterRun     = time.Second
	afterRefusal = 30 * time.Second
)

// Run works until the run ends or ctx does, and returns nil for both. It waits
// for a coordinator or a token file that is not there yet, and dials again
// whenever the link is lost.
func Run(ctx context.Context, config Config) error {
	c, err := config.check()
	if err != nil {
		return err
	}
	for {
		err := join(ctx, c)
		if ctx.Err() != nil {
			return nil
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

// A machine is what a worker's members share.
type machine struct {
	Config
	hardware profile.Hardware
	plan     profile.Plan // with the flags applied
	warnings []string     // for the coordinator too
}

// join takes part in one run. The machine is examined anew for each, since what
// is free changes.
func join(ctx context.Context, c Config) error {
	m := &machine{Config: c, hardware: profile.Detect(ctx)}
	m.plan = profile.SafeUse(m.hardware)
	m.applyFlags()
	devices := m.devices(ctx)
	for _, warning := range m.warnings {
		c.Log.Warn().Msg(warning)
	}

	// A member that fails leaves the others to carry on.
	var members errgroup.Group
	for i, d := range devices {
		mem := &member{machine: m, device: d, name: c.Name, id: rand.Text(), threads: max(1, m.plan.Threads/len(devices))}
		if len(devices) > 1 {
			mem.name = fmt.Sprintf("%.56s-gpu%d", c.Name, i)
		}
		members.Go(func() error { return mem.run(ctx) })
	}
	return members.Wait()
}

func (m *machine) applyFlags() {
	p := &m.plan
	if m.Profile != "" {
		played, _ := profile.Parse(m.Profile) // it has been checked
		p.Profile, p.ProfileReason = played, fmt.Sprintf("played, by --profile; this machine would be %v", p.Profile)
	}
	if m.Threads > 0 {
		p.Threads, p.ThreadsReason = m.Threads, "by --threads"
	}
	if m.MaxMemory > 0 {
		p.MemoryBudget, p.MappedBudget = m.MaxMemory, m.MaxMemory
	} else {
		m.warnings = append(m.warnings, p.Warnings...)
	}
	m.Log.Info().Msgf("%s has profile %v (%s) and %d training threads (%s)", status.Printable(m.Name), p.Profile, p.ProfileReason, p.Threads, p.ThreadsReason)
}

func (m *machine) describeHardware() status.Hardware {
	h := m.hardware
	s := status.Hardware{ID: h.ID(), Name: h.Name, Arch: h.Arch, Cores: h.Cores, MemoryBytes: h.MemoryBytes, FreeBytes: h.FreeBytes, GPUs: len(h.GPUs)}
	for _, gpu := range slices.Backward(h.GPUs) {
		s.GPUName, s.GPUMemoryBytes = gpu.Name, s.GPUMemoryBytes+gpu.MemoryBytes
	}
	return s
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
