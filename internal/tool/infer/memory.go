package infer

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/store/modeldir"
	"github.com/swarm/swarm/profile"
)

// checkUlimits refuses to allocate more than ulimit -v or -d allows, which would
// crash the process. Other limits count only the pages that get used, and a
// key-value cache is seldom filled.
func checkUlimits(f *modeldir.Folder, need int64, alternative string) error {
	h := profile.DetectMemory()
	for _, limit := range []profile.Allowance{h.Limits.Virtual, h.Limits.Data} {
		if limit.Bytes > 0 && need > limit.FreeBytes {
			plan := profile.SafeUse(h)
			return fmt.Errorf("running %s takes %s of memory, and %s; %s, or %s", f.Dir, humanize.IBytes(uint64(need)), plan.MemoryLimit, plan.MemoryRemedy, alternative)
		}
	}
	return nil
}
