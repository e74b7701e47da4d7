package follow

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
)

// A follower that is away when its run ends would take that run over on its return, and could
// not tell the leader's next run from one that was begun anew on an empty disk. So a leader
// keeps the ids of the followed runs that it has ended beside its identity, and names them in its standing.

func (p *Pair) endedPath() string { return p.Identity + ".ended" }

func (p *Pair) readEnded() (runs []string) {
	if data, err := os.ReadFile(p.endedPath()); err == nil {
		_ = json.Unmarshal(data, &runs) // Without it, such a follower trains the end of its run again.
	}
	return runs[max(0, len(runs)-handshake.MaxEnded):]
}

// setEnded notes that a run has ended, or has been resumed.
func (p *Pair) setEnded(run string, ended bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.ended, run) == ended {
		return
	}
	runs := slices.DeleteFunc(p.readEnded(), func(other string) bool { return other == run })
	if ended {
		runs = append(runs[max(0, len(runs)+1-handshake.MaxEnded):], run)
	}
	p.ended = runs
	if err := atomicfile.WriteBytes(p.endedPath(), 0o644, rundir.JSON(runs)); err != nil {
		p.Log.Warn().Msgf("cannot note the run's end for a follower that is away: %v", err)
	}
}
