package integration

import (
	"fmt"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

func TestCrowdRedialsAfterARestart(t *testing.T) {
	t.Parallel()
	crowd := 200
	if testing.Short() {
		crowd = 20
	}
	job := toyJob(endless)
	job.Schedule, job.GlobalBatch, job.MinWorkers, job.MaxWorkers = "profile", 0, crowd, crowd
	job.Listen, job.Out, job.EvalEvery = freeAddress(t), t.TempDir(), endless
	h := host(t, job)
	for i := range crowd {
		h.join(worker.Config{Name: fmt.Sprint("pi-", i), Profile: "server", BatchSize: 1, Model: newToy(8)})
	}
	h.await("some steps", func(s *status.Run) bool { return s.Step >= 3 })
	_ = h.stop()

	again := host(t, job)
	again.await("more steps", func(s *status.Run) bool { return s.Step >= h.summary.Steps+3 })
	wantError(t, again.join(worker.Config{Model: newToy(8)}).wait(), fmt.Sprintf("limit of %d workers", crowd), "--max-workers")
	_ = again.stop()
	s := again.summary
	if len(s.Workers) != crowd || len(s.Counts) != 1 || s.Counts["refused_link"] != 1 {
		t.Errorf("the run has had %d workers, and counts %v", len(s.Workers), s.Counts)
	}
	const quota = 5
	for _, w := range s.Workers {
		if w.Samples != quota*s.Steps {
			t.Fatalf("%s did %d samples in %d steps", w.Name, w.Samples, s.Steps)
		}
	}
}
