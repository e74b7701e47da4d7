package coordinator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/run"
	"github.com/swarm/swarm/internal/server"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
)

// An Invitation is what workers and watchers need.
type Invitation struct {
	Addresses []string // at which workers may reach the coordinator, the likeliest first
	Token     string
	Links     []string // to the dashboard
	Out       string
}

// invite opens the run to workers and watchers, and says how they reach it.
func (s settings) invite(srv *server.Server, r *run.Run, folder *store.Store) error {
	identity, err := link.LoadIdentity(cmp.Or(s.Identity, folder.Path(rundir.Identity)))
	if err != nil {
		return fmt.Errorf("cannot keep the coordinator's identity: %w", err)
	}
	token := identity.Token()
	for _, path := range []string{folder.Path(rundir.JoinToken), s.WriteToken} {
		if err := writeToken(path, token); err != nil {
			return fmt.Errorf("cannot write the join token to %s: %w", path, err)
		}
	}
	var peers []string
	_ = folder.ReadJSON(rundir.Peers, &peers) // A first run has none.
	srv.Serve(r, identity, slices.Concat(s.Join, peers))
	if s.Listening != nil {
		s.Listening(Invitation{Addresses: srv.Addresses(), Token: token.String(), Links: srv.Links(token), Out: folder.Root})
	}
	return nil
}

// writeToken leaves a file that is right alone, so that a run can resume on a full disk.
func writeToken(path string, token link.Token) error {
	want := []byte(token.String() + "\n")
	if have, _ := os.ReadFile(path); path == "" || bytes.Equal(have, want) {
		return nil
	}
	return atomicfile.WriteBytes(path, 0o600, want)
}

// checkUnfinished looks for an earlier run of the job, when no --out is given. If that
// was killed, its workers are still waiting for it, and a new run would turn them away.
func (s settings) checkUnfinished(j *job.Job) error {
	if s.Out != "" {
		return nil
	}
	request := s.recipe(j)
	root, state := rundir.Latest(func(data []byte) bool {
		var earlier recipe.Plan
		return json.Unmarshal(data, &earlier) == nil && request.Repeats(earlier)
	})
	killed := state == "" || state == string(status.Unfinished)
	switch {
	case root == "" || !killed && state != string(status.Stopped):
	case killed && !s.StartAnew:
		return fmt.Errorf("%s holds an unfinished run of this job. To resume it, run the same command with --out %[1]s; to start anew, give --out a new folder", root)
	default:
		s.Log.Warn().Msgf("starting a new run, though %s holds an unfinished one of this job; to resume that, run the same command with --out %[1]s", root)
	}
	return nil
}
