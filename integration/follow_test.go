package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/worker"
)

// following returns job as a follower of h runs it.
func (h *hosted) following(job coordinator.Config) coordinator.Config {
	job.Follow, job.Identity = h.Addresses[0], filepath.Join(h.Out, "identity")
	return job
}

func (h *hosted) awaitFollower() {
	h.tb.Helper()
	h.await("a follower", func(s *status.Run) bool { return s.Follower != nil && s.Follower.Step >= 0 })
}

func TestFollowerOfACalmRunGetsItsResult(t *testing.T) {
	t.Parallel()
	first := host(t, llamaJob(40))
	second := host(t, first.following(llamaJob(40)))
	first.awaitFollower()
	first.join(worker.Config{Coordinator: second.Addresses[0]}) // It is sent on to the one that trains.
	want, got := first.finish(), second.finish()
	if got.State != "finished" || got.Samples != want.Samples || *got.EvalLoss != *want.EvalLoss || got.ModelStep != 40 {
		t.Errorf("the follower ends as %+v, and the first as %+v", got, want)
	}
	for _, name := range []string{"model/model.safetensors", "best/model.safetensors", "best/evaluation.json", "metrics.jsonl", "job.json"} {
		if !slices.Equal(readFile(t, first.Out, name), readFile(t, second.Out, name)) {
			t.Errorf("the two folders' %s differ", name)
		}
	}
}

func TestFollowerOfAnInterruptedRunRedoesNoStep(t *testing.T) {
	t.Parallel()
	job := toyJob(endless)
	job.HeartbeatTimeout = 6 * time.Second
	first := host(t, job)
	second := host(t, first.following(job))
	first.join(worker.Config{Name: "toy", Model: newToy(8)})
	first.awaitFollower()
	first.awaitSamples("toy")
	if err := first.stop(); err != nil {
		t.Fatal(err)
	}
	second.log.await(t, fmt.Sprintf("taking over at step %d:", first.summary.Steps))
	second.await("more steps", func(s *status.Run) bool { return s.Step > first.summary.Steps })
}

func TestFollowerSaysWhyItCannotFollow(t *testing.T) {
	t.Parallel()
	first := host(t, llamaJob(endless))
	earlier := host(t, llamaJob(4))
	earlier.join(worker.Config{})
	earlier.finish()
	for want, change := range map[string]func(*coordinator.Config){
		"--seed":           func(c *coordinator.Config) { c.Seed = 9 },
		"--steps":          func(c *coordinator.Config) { c.Steps = 9 },
		"different job":    func(c *coordinator.Config) { c.Text = []byte(strings.Repeat("Another text altogether. ", 90)) },
		"another identity": func(c *coordinator.Config) { c.Identity = filepath.Join(earlier.Out, "identity") },
		"--overwrite":      func(c *coordinator.Config) { c.Out = earlier.Out },
		"a copy":           func(c *coordinator.Config) { c.Identity += "-missing" },
	} {
		c := first.following(llamaJob(endless))
		change(&c)
		wantError(t, host(t, c).wait(), want)
	}
	if s := readSummary(t, earlier.Out); s.ModelStep != 4 || len(checkpoints(t, earlier.Out)) == 0 {
		t.Errorf("the folder of the earlier run now has %+v", s)
	}

	c := first.following(llamaJob(endless))
	c.Out, c.Overwrite = earlier.Out, true
	host(t, c).log.await(t, "following the coordinator")
	if _, err := os.Stat(filepath.Join(earlier.Out, "model")); err == nil {
		t.Error("the model of the run that was overwritten is still there")
	}
	wantError(t, host(t, first.following(llamaJob(endless))).wait(), "only one")
}
