package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
)

// modelFolders are those in which a run may leave its result.
var modelFolders = []string{rundir.Model, rundir.Adapter}

// A Result is what a run leaves when it ends.
type Result struct {
	Checkpoint

	// Export fills a folder for each of Folders, in order. Together they take about
	// ExportBytes.
	Folders     []string
	Export      func(name, dir string) error
	ExportBytes int64
}

// SaveResult writes the model and the last checkpoint, and then calls done. After a
// failure it may be called again, and does only what is left.
func (s *Store) SaveResult(r Result, done func(error)) {
	s.queue.add(func() {
		err := s.saveResult(r)
		if isFull(err) && s.makeRoom(r.LastGood) {
			err = s.saveResult(r)
		}
		done(err)
	})
}

// saveResult writes the model first, since it is the smaller, and what people came for.
func (s *Store) saveResult(r Result) error {
	checkpointBytes := r.size()
	if s.checkpointStep.Load() == r.Step {
		checkpointBytes = 0
	}
	metricsErr := s.syncMetrics()
	if !s.record.exported {
		if err := s.export(r); err != nil {
			return fmt.Errorf("cannot save the model: %w", s.explain(err, r.ExportBytes+checkpointBytes))
		}
	}
	s.record.model = &r.Summary
	s.modelStep.Store(r.Step)

	// A checkpoint of this step that is on disk already lacks only its evaluation.
	if err := s.writeCheckpoint(r.Checkpoint, func() {}); err != nil && checkpointBytes > 0 {
		return fmt.Errorf("the model is saved, but not the checkpoint that resumes from it: %w", s.explain(err, checkpointBytes))
	}
	s.report(s.writeFiles(r.Checkpoint))
	return metricsErr
}

func (s *Store) export(r Result) error {
	for _, name := range r.Folders {
		if err := replaceFolder(s.Path(name), s.record.foreignModel, func(dir string) error { return r.Export(name, dir) }); err != nil {
			return err
		}
	}
	for _, name := range modelFolders {
		if s.record.foreignModel && !slices.Contains(r.Folders, name) {
			s.report(os.RemoveAll(s.Path(name)))
		}
	}
	s.record.exported, s.record.foreignModel = true, false
	return nil
}

// replaceFolder has fill write new files beside those in dir, and moves them into place
// only when all are on disk. Other files stay, unless whole is set.
func replaceFolder(dir string, whole bool, fill func(dir string) error) error {
	stage := filepath.Join(dir, ".new"+atomicfile.PartialSuffix)
	err := os.MkdirAll(stage, 0o755)
	if err == nil {
		err = fill(stage)
	}
	if err != nil {
		_ = os.RemoveAll(stage)
		_ = os.Remove(dir) // This fails unless it is empty.
		return err
	}

	// A folder is no model without its configuration, so that goes last.
	fresh, err := os.ReadDir(stage)
	isConfig := func(e os.DirEntry) int { return strings.Count(e.Name(), "config") }
	slices.SortStableFunc(fresh, func(a, b os.DirEntry) int { return cmp.Compare(isConfig(a), isConfig(b)) })
	for _, entry := range fresh {
		err = errors.Join(err, os.Rename(filepath.Join(stage, entry.Name()), filepath.Join(dir, entry.Name())))
	}
	atomicfile.SyncDir(dir)
	if err != nil {
		return err
	}
	present, err := os.ReadDir(dir)
	for _, entry := range present {
		if whole && !slices.ContainsFunc(fresh, func(e os.DirEntry) bool { return e.Name() == entry.Name() }) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.RemoveAll(stage))
}
