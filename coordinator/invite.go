package coordinator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/swarm/swarm/internal/follow"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/server"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/pairing"
	"github.com/swarm/swarm/internal/watch/status"
)

// An Invitation is what workers and watchers need.
type Invitation struct {
	Addresses []string // at which workers may reach the coordinator, the likeliest first
	Token     string
	Links     []string // to the dashboard
	Out       string

	// Key is the fingerprint of the coordinator's public key, for a worker's CoordinatorKey.
	Key string

	// Discoverable says that workers on other machines of the network can find it without an address.
	Discoverable bool
}

func (s settings) identityPath(out string) string {
	return cmp.Or(s.Identity, filepath.Join(out, rundir.Identity))
}

// checkIdentity keeps a follower from making a new identity, which no leader would know.
func (s settings) checkIdentity() error {
	if s.Follow == "" {
		return nil
	}
	if _, err := os.Stat(s.identityPath(s.Out)); err != nil || s.Identity == "" && s.Out == "" {
		return configErrorf("--follow needs --identity, naming a copy of the first coordinator's identity file; that is the one that its own --identity names, or else the file identity in its run's folder")
	}
	return nil
}

// loadKeys reads or makes the coordinator's identity, once.
func (p *player) loadKeys() error {
	if p.pair != nil {
		return nil
	}
	path := p.identityPath(p.folder.Root)
	identity, err := link.LoadIdentity(path)
	if err != nil {
		return fmt.Errorf("cannot keep the coordinator's identity: %w", err)
	}
	approvals, err := pairing.OpenApprovals(path)
	if err != nil {
		return err
	}
	for _, path := range []string{p.folder.Path(rundir.JoinToken), p.WriteToken} {
		if err := writeToken(path, identity.Token()); err != nil {
			return fmt.Errorf("cannot write the join token to %s: %w", path, err)
		}
	}
	p.keys = server.Keys{Identity: identity, Approvals: approvals}
	p.pair = follow.NewPair(follow.Config{
		Credentials: identity.Credentials(), Identity: path, Approvals: approvals, Path: p.folder.Path(rundir.Partner),
		Named: p.Follow, Addresses: p.server.Addresses, Discover: p.server.Discover(), Log: p.Log,
		Flags: fmt.Sprintf("--eval-every %d --eval-samples %d --patience %d", p.EvalEvery, cmp.Or(p.EvalSamples, p.job.Defaults.EvalSamples), p.Patience),
	})
	return nil
}

// invite says how workers and watchers reach the coordinator, once.
func (p *player) invite() {
	if p.Listening == nil || p.invited {
		return
	}
	p.invited = true
	token, discover := p.keys.Identity.Token(), p.server.Discover()
	p.Listening(Invitation{
		Addresses: p.server.Addresses(), Token: token.String(), Links: p.server.Links(token), Out: p.folder.Root,
		Key: token.Credentials().Coordinator.Fingerprint(), Discoverable: discover.IsValid() && !discover.IsLoopback(),
	})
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
	if s.Out != "" || s.Follow != "" {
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
