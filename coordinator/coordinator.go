// Package coordinator runs a training job on whatever workers join it.
//
// One goroutine owns the run's state (run.go). Each link has a goroutine that
// reads and checks what arrives (receive.go, legacy.go) and one that writes
// (outbox.go); they reach the owner only by posting functions to it. A step is:
//
//	round.go   open a round, and carry out what the scheduler decides
//	lease.go   send leases
//	result.go  check their results, and add those that commit
//	step.go    when the round is covered, update the model and record the step
//	feed.go    bring each worker's replica to the new step
package coordinator

import (
	"context"
	"errors"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/console"
)

// Run trains until the job is done, a stop command comes, or ctx ends. In each
// case it saves a checkpoint and the model, and returns no error. Workers are
// sent home in the first two; when ctx ends they wait for the run to resume.
func Run(ctx context.Context, config Config) (Summary, error) {
	s, err := config.check()
	if err != nil {
		return Summary{}, err
	}
	options := s.jobOptions()
	options.Progress = console.Task(s.Terminal, s.Log, "reading the data")
	j, err := job.Open(ctx, options)
	if _, ok := errors.AsType[*job.OptionError](err); ok {
		err = configErrorf("%w", err)
	}
	if err != nil {
		return Summary{}, err
	}
	defer j.Close()
	if err := j.CheckOut(s.Out); err != nil {
		return Summary{}, configErrorf("%w", err)
	}

	// A second coordinator should hear of the folder before the port, and a busy
	// port should leave no new folder behind.
	listeners, listenErr := listen(ctx, s)
	defer listeners.close()
	if listenErr != nil && s.Out == "" {
		return Summary{}, listenErr
	}
	dir, err := rundir.Open(s.Out)
	if err != nil {
		return Summary{}, err
	}
	defer dir.Close()
	if listenErr != nil {
		return Summary{}, listenErr
	}

	r := newRun(s, j, dir)
	defer r.close()
	if err := r.restore(); err != nil {
		return Summary{}, err
	}
	stop, err := r.serve(ctx, listeners)
	if err != nil {
		return Summary{}, err
	}
	defer stop()
	return r.conclude(r.train(ctx))
}
