package status

import (
	"strings"
	"testing"
)

func TestLimit(t *testing.T) {
	lanes := func(lanes ...Lane) func(*Run) { return func(r *Run) { r.Rounds[0].Lanes = lanes } }
	slowB := lanes(Lane{Worker: "a", Compute: 3}, Lane{Worker: "b", Compute: 9})
	farB := lanes(Lane{Worker: "a", Compute: 9}, Lane{Worker: "b", Download: 2, Compute: 4, Upload: 4})
	for _, c := range []struct {
		name         string
		change       func(*Run)
		kind         LimitKind
		worker, text string
	}{
		{"healthy", func(*Run) {}, ComputeLimit, "", "Computing takes 90%"},
		{"alone", lanes(Lane{Worker: "a", Compute: 9}), ComputeLimit, "", "more or faster"},
		{"a lease given out again", lanes(Lane{Worker: "a", Compute: 4}, Lane{Worker: "b", Start: 5, Compute: 4}), ComputeLimit, "", "Computing"},
		{"no rounds", func(r *Run) { r.Rounds = nil }, NoLimit, "", "being measured"},
		{"waiting", func(r *Run) { r.State, r.Reason = Waiting, "1 of 2 workers" }, WorkersLimit, "", "1 of 2 workers"},
		{"paused", func(r *Run) { r.State = Paused }, NoLimit, "", "swarm resume"},
		{"failed", func(r *Run) { r.State, r.Reason = Failed, "diverged" }, NoLimit, "", "diverged"},
		{"silent", func(r *Run) { r.Workers[1].State = Silent }, WorkersLimit, "b", "its power"},
		{"several silent", func(r *Run) { r.Workers[0].State, r.Workers[1].State = Silent, Silent }, WorkersLimit, "a", "from a and 1 more"},
		{"one slow link", farB, NetworkLimit, "b", "60% of each round; a cable"},
		{"no compression", func(r *Run) { farB(r); r.Compress = "none" }, NetworkLimit, "b", "--compress lowbit"},
		{"no compression under Muon", func(r *Run) { farB(r); r.Compress, r.Optimizer = "none", "muon" }, NetworkLimit, "b", "--compress auto"},
		{"a slow link under local steps", func(r *Run) { farB(r); r.LocalSteps = 8 }, NetworkLimit, "b", "more --local-steps"},
		{"standby under local steps", func(r *Run) { r.Workers[1].State, r.LocalSteps = Standby, 8 }, BatchLimit, "", "row says why"},
		{"all links slow", func(r *Run) {
			farB(r)
			r.Rounds = append(r.Rounds, Round{Seconds: 10, Lanes: []Lane{{Worker: "a", Compute: 4, Upload: 6}}})
		}, NetworkLimit, "", "The network takes 60%"},
		{"straggler", slowB, StragglerLimit, "b", "wait for b for 60%"},
		{"straggler by schedule", func(r *Run) { slowB(r); r.Schedule = "even" }, StragglerLimit, "b", "--schedule balanced"},
		{"hot straggler", func(r *Run) { slowB(r); r.Workers[1].Throttled = true }, HeatLimit, "b", "a fan"},
		{"optimizer", func(r *Run) { r.Rounds[0].OptimizerSeconds = 5 }, CoordinatorLimit, "", "50%"},
		{"standby", func(r *Run) { r.Workers[1].State = Standby }, BatchLimit, "", "above 32"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := &Run{
				State: Training, Schedule: "balanced", Compress: "auto", GlobalBatch: 32,
				Workers: []Worker{{Name: "a", State: Working}, {Name: "b", State: Working}},
				Rounds:  []Round{{Seconds: 10, OptimizerSeconds: 0.5, Lanes: []Lane{{Worker: "a", Compute: 9, Upload: 0.5}, {Worker: "b", Compute: 8.5}}}},
			}
			c.change(run)
			if got := run.Limit(); got.Kind != c.kind || got.Worker != c.worker || !strings.Contains(got.Text, c.text) {
				t.Errorf("got %+v, want %s, %q and %q", got, c.kind, c.worker, c.text)
			}
		})
	}
}
