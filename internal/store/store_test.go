package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/swarm/swarm/internal/store/checkpoint"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

type tester struct {
	*testing.T
	*Store
}

// reopen closes any store before it, and opens one on its folder or on a new one.
func (s *tester) reopen() {
	root := s.TempDir()
	if s.Store != nil {
		root = s.Root
		_ = s.Close()
	}
	store, err := Open(root)
	if err != nil {
		s.Fatal(err)
	}
	s.Store, store.Failed = store, func(err error) { s.Error(err) }
	s.Cleanup(func() { _ = store.Close() })
}

func claimed(t *testing.T) *tester {
	s := &tester{T: t}
	s.reopen()
	s.Claim(Claim{})
	return s
}

func checkpointOf(step, lastGood int64) Checkpoint {
	return Checkpoint{Step: step, State: []byte("{}"), Sections: [][]byte{[]byte("weights")}, LastGood: lastGood, Summary: status.Summary{Steps: step, EvalStep: step}}
}

func (s *tester) save(lastGood int64, steps ...int64) {
	for _, step := range steps {
		s.SaveCheckpoint(checkpointOf(step, lastGood), func() {}, s.report)
	}
	s.Flush()
}

// saveResult writes files of the given names as the model, and then fails with err.
func (s *tester) saveResult(step int64, err error, names ...string) (result error) {
	s.SaveResult(Result{Checkpoint: checkpointOf(step, step), Exporter: Exporter{Folders: []string{rundir.Model}, Bytes: 1e6, Export: func(_, dir string, _ [][]byte) error {
		for _, name := range names {
			s.report(os.WriteFile(filepath.Join(dir, name), []byte{byte(step)}, 0o644))
		}
		return err
	}}}, func(err error) { result = err })
	s.Flush()
	return result
}

func (s *tester) summary(state status.State, step int64) (written status.Summary) {
	s.SaveSummary(status.Summary{State: string(state), Steps: step, EvalStep: step}, func(got status.Summary, err error) {
		written = got
		s.report(err)
	})
	s.Flush()
	return written
}

func (s *tester) wantFiles(dir, want string) {
	s.Helper()
	s.Flush()
	entries, _ := os.ReadDir(s.Path(dir))
	var names []string
	for _, entry := range entries {
		names = append(names, strings.NewReplacer("step-00000000", "", ".ckpt", "").Replace(entry.Name()))
	}
	if !slices.Equal(names, strings.Fields(want)) {
		s.Errorf("%s holds %v, want %s", dir, names, want)
	}
}

func TestLastGoodCheckpointOutlivesLaterOnes(t *testing.T) {
	s := claimed(t)
	s.save(25, 10, 20, 30, 40, 50, 60)
	s.wantFiles(rundir.Checkpoints, "20 40 50 60")
	s.RollBack(25)
	s.wantFiles(rundir.Checkpoints, "20 40.diverged 50.diverged 60.diverged")
	s.save(44, 45) // Each goes only once the run has soundly passed it.
	s.wantFiles(rundir.Checkpoints, "20 45 50.diverged 60.diverged")
}

func TestDamageIsSetAsideOnlyByTheClaim(t *testing.T) {
	s := claimed(t)
	s.save(99, 10, 20)
	load := func(damaged int64) error {
		s.report(os.WriteFile(s.CheckpointPath(damaged), []byte("junk"), 0o644))
		s.reopen()
		return s.Load(func(*checkpoint.Checkpoint) error { return nil }, func(error) {})
	}
	if err := load(20); err != nil {
		t.Fatal(err)
	}
	s.wantFiles(rundir.Checkpoints, "10 20")
	s.Claim(Claim{})
	s.wantFiles(rundir.Checkpoints, "10 20.damaged")
	if err := load(10); !errors.Is(err, checkpoint.ErrDamaged) {
		t.Errorf("with no whole checkpoint, loading gives %v", err)
	}
}

func TestOverwrittenRunGoesOnlyWhenSomethingNewerIsSaved(t *testing.T) {
	s := claimed(t)
	s.report(s.saveResult(10, nil, rundir.Weights, "old-tokenizer"))
	s.summary(status.Finished, 10)
	s.reopen()
	s.Claim(Claim{Afresh: true, ForeignModel: true})
	s.wantFiles(rundir.Checkpoints, "10.replaced")
	s.save(99, 5)
	s.wantFiles(rundir.Checkpoints, "05")
	s.wantFiles(rundir.Model, rundir.Weights+" old-tokenizer")
	s.report(s.saveResult(7, nil, rundir.Weights))
	s.wantFiles(rundir.Model, rundir.Weights)
}

func TestOverwritingTwiceKeepsTheFirstRunAndCreditsNobodyWithItsModel(t *testing.T) {
	s := claimed(t)
	s.report(s.saveResult(10, nil, rundir.Weights))
	s.Write(rundir.Job, []byte("first"))
	s.summary(status.Finished, 10)
	for range 2 {
		s.reopen()
		s.Claim(Claim{Job: []byte("later"), Afresh: true, ForeignModel: true})
	}
	s.Flush()
	if job, _ := os.ReadFile(s.Path(rundir.Job + replacedSuffix)); string(job) != "first" {
		t.Errorf("the job that is set aside is %q", job)
	}
	s.save(99, 5)
	s.summary(status.Stopped, 5)
	s.reopen()
	if model, _ := s.Steps(); model != 0 {
		t.Errorf("the other run's model is taken for step %d of this one", model)
	}
}

func TestFailedExportKeepsTheModelAndItsSummary(t *testing.T) {
	s := claimed(t)
	s.report(s.saveResult(10, nil, rundir.Weights, "notes"))
	s.summary(status.Finished, 10)
	s.reopen()
	s.Claim(Claim{ForeignModel: true}) // The summary shows that the model is by now the run's own.
	s.save(99, 20, 30)

	full := &fs.PathError{Op: "write", Err: syscall.ENOSPC}
	if err := s.saveResult(35, full, rundir.Weights, "half"); err == nil || !strings.Contains(err.Error(), "is full: it needs 1.1 MB") {
		t.Errorf("the error is %v", err)
	}
	s.wantFiles(rundir.Model, rundir.Weights+" notes")
	s.wantFiles(rundir.Checkpoints, "35")
	if got := s.summary(status.Failed, 35); got.Steps != 10 || got.EvalStep != 10 || got.ModelStep != 10 || got.CheckpointStep != 35 {
		t.Errorf("the summary is %+v", got)
	}

	s.report(s.saveResult(35, nil, rundir.Weights))
	s.wantFiles(rundir.Model, rundir.Weights+" notes")
	if got := s.summary(status.Finished, 35); got.Steps != 35 || got.ModelStep != 35 || got.CheckpointStep != 35 {
		t.Errorf("once the save has worked, the summary is %+v", got)
	}
}

func TestSummaryWithNoModelGivesNoEvaluation(t *testing.T) {
	s := claimed(t)
	s.save(99, 20)
	if got := s.summary(status.Failed, 35); got.Steps != 20 || got.ModelStep != 0 || got.EvalStep != 0 {
		t.Errorf("the summary is %+v", got)
	}
}
