package integration

import (
	"encoding/json"
	"testing"

	"github.com/swarm/swarm/internal/tool/plan"
	"github.com/swarm/swarm/internal/watch/status"
)

func TestPlanOnALiveFleet(t *testing.T) {
	t.Parallel()
	r := startCoordinator(t, t.TempDir(), "--demo", "--steps", "1000000", "--schedule", "even", "--min-workers", "2")
	r.startWorker("a")
	r.startWorker("b")
	r.await("a few steps", func(s *status.Run) bool { return s.Step >= 3 })
	r.command("pause")

	var report plan.Report
	output := start(t, "plan", "--demo", "--steps", "40", "--http", r.link, "--json", "--log-level", "error").succeeds()
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if !report.Fits || report.Steps != 40 || report.TrainSeconds <= 0 || len(report.Workers) != 2 {
		t.Fatalf("the plan is %s", output)
	}
	for _, w := range report.Workers {
		if w.SpeedSource != plan.Measured || w.Name != "a" && w.Name != "b" {
			t.Errorf("the plan has the worker %+v", w)
		}
	}
}
