package coordinator

import (
	"context"
	"errors"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/run"
)

// Preview checks config and reads its model as [Run] does, and its data if it names any.
// It returns what the run would be given, less a folder, and opens no port. The caller must
// close the result's Job.
//
// It is how swarm plan sees a job just as a coordinator would. Its result is internal to
// swarm, and is not promised to other programs.
func Preview(ctx context.Context, config Config) (run.Config, error) {
	s, err := config.check()
	if err != nil {
		return run.Config{}, err
	}
	options := s.jobOptions()
	options.DataOptional = true
	j, err := job.Open(ctx, options)
	if errors.As(err, new(*job.OptionError)) {
		err = configErrorf("%w", err)
	}
	if err != nil {
		return run.Config{}, err
	}
	return s.runConfig(ctx, j, nil), nil
}
