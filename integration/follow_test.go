package integration

import (
	"errors"
	"fmt"
	"math"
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

// followed starts a run of the toy that has a follower with a copy of some steps.
func followed(t *testing.T, change func(*coordinator.Config)) (job coordinator.Config, first, second *hosted, toy *task) {
	job = toyJob(endless)
	job.HeartbeatTimeout, job.Listen, job.Out, job.Identity = 6*time.Second, freeAddress(t), t.TempDir(), filepath.Join(t.TempDir(), "identity")
	change(&job)
	first = host(t, job)
	following := job
	following.Follow, following.Listen, following.Out = job.Listen, freeAddress(t), ""
	second = host(t, following)
	toy = first.join(worker.Config{Name: "toy", Model: newToy(8)})
	first.await("a copy", func(s *status.Run) bool { return s.Follower != nil && s.Follower.Step > 0 })
	following.Out = second.Out
	return following, first, second, toy
}

func TestFollowerKeepsUpWithALeaderWhoseFolderIsGone(t *testing.T) {
	t.Parallel()
	_, first, second, _ := followed(t, func(*coordinator.Config) {})
	eventually(t, "the folder to go", func() bool { return os.RemoveAll(first.Out) == nil })
	step := first.await("a status", func(*status.Run) bool { return true }).Step
	first.await("later copies", func(s *status.Run) bool { return s.Follower.Connected && s.Follower.Step > step+1 })
	if err := second.stop(); err != nil || int64(len(readMetrics(t, second.Out))) != second.summary.Steps || second.summary.Steps <= step {
		t.Errorf("the follower ends with %v, at step %d", err, second.summary.Steps)
	}
}

func TestFollowersCopyOutlivesALeaderThatHasLostItsWork(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"checkpoints", "."} {
		job, first, second, toy := followed(t, func(c *coordinator.Config) { c.Overwrite = true })
		_, _, _ = toy.stop(), second.stop(), first.stop()
		if err := errors.Join(os.RemoveAll(filepath.Join(first.Out, "model")), os.RemoveAll(filepath.Join(first.Out, lost))); err != nil {
			t.Fatal(err)
		}
		again := job
		again.Follow, again.Listen, again.Out, again.Overwrite = "", job.Follow, first.Out, false
		host(t, again)
		host(t, job).log.await(t, fmt.Sprintf("taking over at step %d:", second.summary.Steps))
	}
}

func TestFollowerThatMissedTheEndDoesNotReviveTheRun(t *testing.T) {
	t.Parallel()
	job, first, second, _ := followed(t, func(*coordinator.Config) {})
	_ = second.stop()
	first.control(status.Stop)
	first.finish()
	next := job
	next.Follow, next.Listen, next.Out = "", job.Follow, ""
	host(t, next)
	wantError(t, host(t, job).wait(), "has ended the run")
}

func TestFollowersFolderResumesAfterADivergence(t *testing.T) {
	t.Parallel()
	job, first, second, toy := followed(t, func(*coordinator.Config) {})
	broken := newToy(8)
	broken.scale = float32(math.NaN())
	_ = toy.stop()
	first.join(worker.Config{Model: broken})
	wantError(t, first.wait(), "diverged")
	wantError(t, second.wait(), "diverged")
	job.Follow, job.LR = "", job.LR/2
	h := host(t, job)
	h.join(worker.Config{Name: "toy", Model: newToy(8)})
	h.awaitSamples("toy")
}
