package integration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/testing/browsertest"
	"github.com/swarm/swarm/internal/watch/status"
)

// A smallDisk is a file system of its own, which a test can really fill.
type smallDisk struct {
	tb   testing.TB
	root string
}

func mountSmallDisk(tb testing.TB) smallDisk {
	d := smallDisk{tb, tb.TempDir()}
	if err := syscall.Mount("none", d.root, "tmpfs", 0, "size=8m"); err != nil {
		tb.Skipf("needs to mount a small tmpfs: %v", err)
	}
	tb.Cleanup(func() { _ = syscall.Unmount(d.root, syscall.MNT_DETACH) })
	return d
}

func (d smallDisk) out() string    { return filepath.Join(d.root, "run") }
func (d smallDisk) filler() string { return filepath.Join(d.root, "filler") }

func (d smallDisk) fill() {
	if err := os.WriteFile(d.filler(), make([]byte, 9<<20), 0o644); !errors.Is(err, syscall.ENOSPC) {
		d.tb.Fatalf("filling the disk: %v", err)
	}
}

func (d smallDisk) free(bytes int64) {
	if err := os.Truncate(d.filler(), int64(len(readFile(d.tb, d.filler())))-bytes); err != nil {
		d.tb.Fatal(err)
	}
}

// trainUntilFull trains for some more steps, fills the disk, and stops the run.
func (d smallDisk) trainUntilFull(steps int, more ...string) *run {
	steps += stepsDone(d.out())
	r := startCoordinator(d.tb, d.out(), smallJob(append(more, "--steps", "1000000")...)...)
	r.startWorker("pi")
	awaitStep(d.tb, r.out, steps)
	r.command("pause")
	r.await("the saves so far", func(s *status.Run) bool { return len(more) == 0 || s.CheckpointStep >= int64(steps)-10 })
	d.fill()
	r.command("stop")
	return r
}

func TestFullDiskAtTheEndIsWaitedOut(t *testing.T) {
	t.Parallel()
	d := mountSmallDisk(t)
	r := d.trainUntilFull(20)
	needs, err := humanize.ParseBytes(r.output.await(t, `cannot save the model: the disk of \S+ is full: it needs (\S+ \w+) free`)[1])
	if err != nil {
		t.Fatal(err)
	}
	held := r.await("the page to say so", func(s *status.Run) bool { return s.State == status.Saving && strings.Contains(s.Reason, "is full") })

	d.free(int64(needs))
	wantWords(t, r.succeeds(), "The model is in")
	if s := readSummary(t, r.out); s.State != "stopped" || s.ModelStep != held.Step || s.CheckpointStep != held.Step || len(readMetrics(t, r.out)) != int(held.Step) {
		t.Errorf("step %d was held, and the summary is %+v", held.Step, s)
	}
	start(t, "generate", "--model", r.out, "--prompt", "a", "--tokens", "2").succeeds()
}

func TestPageShowsAFullDisk(t *testing.T) {
	page := browsertest.Start(t)
	d := mountSmallDisk(t)
	r := d.trainUntilFull(20)
	page.Open(r.link)
	page.Wait(`byId("state").innerText == "cannot save" && /is full: it needs .* free/.test(byId("end").innerText) && byId("result").hidden`)
	d.free(4 << 20)
	r.succeeds()
	page.Wait(`byId("state").innerText == "stopped" && !byId("result").hidden`)
}

func TestFullDiskThatIsGivenUpOnLeavesTheTruth(t *testing.T) {
	t.Parallel()
	for _, earlierSteps := range []int64{0, 6} {
		d := mountSmallDisk(t)
		var model []byte
		if earlierSteps > 0 {
			startSmall(t, d.out(), "--steps", "6").succeeds()
			model = readFile(t, d.out(), "model", "model.safetensors")
		}
		r := d.trainUntilFull(20)
		r.output.await(t, "is tried again")
		r.signal(syscall.SIGTERM)
		output := r.fails("gave up saving", "is full")

		s := readSummary(t, r.out)
		left, _ := os.ReadFile(filepath.Join(r.out, "model", "model.safetensors"))
		if s.State != "failed" || s.Steps != earlierSteps || s.ModelStep != earlierSteps || s.EvalStep != earlierSteps || !strings.Contains(s.Error, "is full") {
			t.Errorf("with a model of step %d on disk, the summary is %+v", earlierSteps, s)
		}
		if string(left) != string(model) || strings.Contains(output, "The model is in") {
			t.Errorf("the model on disk has %d bytes where it had %d, or the output claims a new one", len(left), len(model))
		}
	}
}

func TestFullDiskCostsOnlyOldCheckpoints(t *testing.T) {
	t.Parallel()
	r := mountSmallDisk(t).trainUntilFull(45, "--checkpoint-every", "10")
	r.succeeds()
	if s := readSummary(t, r.out); s.State != "stopped" || s.ModelStep < 45 || s.CheckpointStep != s.ModelStep {
		t.Errorf("the summary is %+v", s)
	}
}

func TestFailedSaveDoesNotEndTheRun(t *testing.T) {
	t.Parallel()
	d := mountSmallDisk(t)
	r := startCoordinator(t, d.out(), smallJob("--steps", "1000000")...)
	r.startWorker("pi")
	awaitStep(t, r.out, 5)
	r.command("checkpoint")
	d.fill()
	good := checkpoints(t, r.out)
	step := r.await("later steps", func(s *status.Run) bool { return s.Step > s.CheckpointStep }).Step
	start(t, "checkpoint", "--http", r.link, "--token", r.token).fails("is full")
	r.await("the run to go on", func(s *status.Run) bool { return s.Step > step+100 && s.Counts[status.CountFailedSave] > 0 })
	if _, err := os.Stat(good[len(good)-1]); err != nil {
		t.Errorf("the last checkpoint is gone: %v", err)
	}

	d.free(4 << 20)
	r.command("stop")
	r.succeeds()
	if s := readSummary(t, r.out); len(readMetrics(t, r.out)) != int(s.Steps) {
		t.Errorf("the metrics of %d steps are not all there", s.Steps)
	}
}

func TestReadOnlyOutIsRefusedInWords(t *testing.T) {
	t.Parallel()
	d := mountSmallDisk(t)
	startSmall(t, d.out(), "--steps", "2").succeeds()
	if err := syscall.Mount("none", d.root, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""); err != nil {
		t.Skipf("needs to make a disk read-only: %v", err)
	}
	for _, out := range []string{d.out(), filepath.Join(d.root, "new")} {
		output := startSmall(t, out, "--steps", "4").fails("cannot write in " + out + " (read-only file system); give --out")
		if strings.Contains(output, "mkdir") || strings.Contains(output, ".spool") {
			t.Errorf("a raw error shows: %s", output)
		}
	}
}
