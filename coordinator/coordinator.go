// Package coordinator runs a training job on whatever workers join it.
//
// It checks the settings and hands each part its own: the job, the store, the run and
// the server. docs/how-it-works.md shows how they fit together.
package coordinator

import (
	"context"
	"errors"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/run"
	"github.com/swarm/swarm/internal/server"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/watch/status"
)

type (
	// A Summary is how a run ended, and what it left on disk. It is also summary.json,
	// whose fields docs/training.md describes.
	Summary = status.Summary

	// A WorkerSummary is what one worker did.
	WorkerSummary = status.WorkerSummary
)

// Run trains until the job is done, a stop command comes, or ctx ends. In each case it
// saves a checkpoint and the model, and returns no error. Workers are sent home in the
// first two; when ctx ends they wait for the run to resume.
//
// With [Config.Follow] it keeps a copy of another coordinator's run, and trains only once that
// is lost. A coordinator whose follower has taken over becomes the follower in turn.
//
// If the last save fails, Run keeps trying as [Config.RetrySave] says.
func Run(ctx context.Context, config Config) (Summary, error) {
	s, err := config.check()
	if err != nil {
		return Summary{}, err
	}
	summary, err := s.run(ctx)
	if errors.As(err, new(*job.OptionError)) || errors.As(err, new(run.SettingError)) {
		err = configErrorf("%w", err)
	}
	return summary, err
}

func (s settings) run(ctx context.Context) (Summary, error) {
	if err := s.checkIdentity(); err != nil {
		return Summary{}, err
	}
	j, err := job.Open(ctx, s.jobOptions())
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		s.Log.Info().Msg("stopped while reading the data, before anything was changed")
		return Summary{State: string(status.Stopped), Out: s.Out}, nil
	} else if err != nil {
		return Summary{}, err
	}
	defer j.Close()
	if err := errors.Join(j.CheckOut(s.Out), s.checkUnfinished(j)); err != nil {
		return Summary{}, err
	}

	// A second coordinator should hear of the folder before the port, and a busy port
	// should leave no new folder behind.
	srv, listenErr := server.Listen(s.serverConfig())
	if listenErr == nil {
		defer srv.Close()
	} else if s.Out == "" {
		return Summary{}, listenErr
	}
	folder, err := store.Open(s.Out)
	if err != nil {
		return Summary{}, err
	}
	p := &player{settings: s, job: j, server: srv, folder: folder}
	defer func() { _ = p.folder.Close() }()
	if listenErr != nil {
		return Summary{}, listenErr
	}
	return p.play(ctx)
}
