package integration

import (
	"math"
	"os"
	"strings"
	"testing"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/worker"
)

// storedJob is the job of the runs in testdata, each of which lost power after its
// checkpoint at step 4. It names no optimizer or rate, so each keeps its own.
func storedJob(out string) coordinator.Config {
	job := llamaJob(8)
	job.Width, job.Heads, job.LR, job.CheckpointEvery, job.Out = 4, 1, 0, 2, out
	return job
}

func TestStoredRunsResume(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]float64{"run-v1": 4.411943, "run-v1-muon": 2.840680} {
		out := t.TempDir()
		if err := os.CopyFS(out, os.DirFS("testdata/"+version)); err != nil {
			t.Fatal(err)
		}
		h := host(t, storedJob(out))
		h.join(worker.Config{})
		s := h.finish()
		if !strings.Contains(h.log.String(), "from step 4") || s.Samples != 64 || len(readMetrics(t, out)) != 8 || math.Abs(*s.EvalLoss-want) > 1e-3 {
			t.Errorf("%s ends as %+v, at loss %v; unbroken it ended at %v", version, s, *s.EvalLoss, want)
		}
	}
}
