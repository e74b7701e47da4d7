// Package preview lets swarm plan see a job just as a coordinator would. Package coordinator
// fills it in, since a name that it exported would be promised to other programs.
package preview

import (
	"context"

	"github.com/swarm/swarm/internal/run"
)

// Open checks a coordinator.Config, and reads its model and any data that it names. It returns
// what the run would be given, less a folder, and opens no port. The caller must close the Job.
var Open func(ctx context.Context, config any) (run.Config, error)
