package coordinator

import (
	"context"
	"errors"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/run"
	"github.com/swarm/swarm/internal/tool/preview"
)

func init() { preview.Open = openPreview }

func openPreview(ctx context.Context, config any) (run.Config, error) {
	s, err := config.(Config).check()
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
