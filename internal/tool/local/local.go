// Package local runs a coordinator and worker processes on one machine.
package local

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/run"
	"github.com/swarm/swarm/internal/transport/link"
)

// workerGrace is how long workers get to end by themselves once the run has.
const workerGrace = 10 * time.Second

// Config describes a run on loopback.
type Config struct {
	Run coordinator.Config

	// Workers has each worker's own flags. It is started as "swarm worker" with
	// those, a way to the coordinator, and Env.
	Workers [][]string
	Env     []string
	Stderr  io.Writer
}

// Run trains as [coordinator.Run] does, once all the workers are ready. A worker
// that exits before the run has started ends it, as does the last one later.
func Run(parent context.Context, c Config) (coordinator.Summary, error) {
	self, err := os.Executable()
	if err != nil {
		return coordinator.Summary{}, err
	}
	// Workers leave when this pipe closes, so none outlives even a SIGKILL here.
	lifeline, held, err := os.Pipe()
	if err != nil {
		return coordinator.Summary{}, err
	}
	defer lifeline.Close()

	ctx, giveUp := context.WithCancelCause(parent)
	defer giveUp(nil)
	f := &fleet{giveUp: giveUp, alive: len(c.Workers)}
	killCtx, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()

	config, announce := c.Run, c.Run.Listening
	config.Listen, config.MinWorkers = "127.0.0.1:0", len(c.Workers)
	config.Started = f.start
	farEnds := make([]*os.File, len(c.Workers)) // A worker that has none dials with TLS.
	for i := range farEnds {
		if near, far, err := link.Pair(); err == nil {
			defer near.Close()
			defer far.Close()
			config.PrivateLinks, farEnds[i] = append(config.PrivateLinks, near), far
		}
	}
	config.Listening = func(invitation coordinator.Invitation) {
		announce(invitation)
		for i, flags := range c.Workers {
			cmd := exec.CommandContext(killCtx, self, slices.Concat([]string{"worker", "--coordinator", invitation.Addresses[0], "--lifeline"}, flags)...)
			cmd.Env = append(slices.Clip(c.Env), "SWARM_TOKEN="+invitation.Token) // not where ps shows it
			cmd.Stdin, cmd.Stderr = lifeline, c.Stderr
			f.running.Go(func() { f.exited(runWorker(cmd, farEnds[i])) })
		}
	}
	summary, err := coordinator.Run(ctx, config)

	_ = held.Close()
	defer time.AfterFunc(workerGrace, kill).Stop()
	f.running.Wait()
	return summary, err
}

// runWorker runs a worker's process to its end. If farEnd is not nil, it hands that over, so
// that the link closes when the process dies.
func runWorker(cmd *exec.Cmd, farEnd *os.File) error {
	if farEnd == nil {
		return cmd.Run()
	}
	cmd.Args, cmd.ExtraFiles = append(cmd.Args, "--link-fd=3"), []*os.File{farEnd}
	err := cmd.Start()
	_ = farEnd.Close()
	if err != nil {
		return err
	}
	return cmd.Wait()
}

// A fleet watches the worker processes.
type fleet struct {
	running sync.WaitGroup
	giveUp  context.CancelCauseFunc

	mu      sync.Mutex
	alive   int
	started bool
}

func (f *fleet) start() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = true
}

func (f *fleet) exited(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.alive--
	switch {
	case f.alive > 0 && f.started:
	case err == nil: // A worker that was told to stop has exited 0, and the run stops with it.
		f.giveUp(nil)
	default:
		f.giveUp(run.Abort{Err: fmt.Errorf("the run cannot go on without a worker that has failed (%w); its reason is above", err)})
	}
}
