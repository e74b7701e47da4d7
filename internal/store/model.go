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
	Exporter

	Best *Best // It is nil unless this step is the best.
}

// SaveResult writes the last checkpoint and the model, and then calls done. After a
// failure it may be called again, and does only what is left.
func (s *Store) SaveResult(r Result, done func(error)) {
	s.queue.add(func() {
		err := s.saveResult(r)
		if isFull(err) && s.makeRoom(r.LastGood) {
			err = s.saveResult(r)
		}
		if err == nil {
			s.report(s.saveBestResult(r))
		}
		done(err)
	})
}

// saveBestResult brings the best model up to date. The run has its result even if that fails.
func (s *Store) saveBestResult(r Result) error {
	err := s.removeOthersBest(s.record.run)
	if r.Best != nil {
		if kept := s.ReadBest(s.record.run); kept == nil || !kept.is(*r.Best) { // The disk was full.
			err = errors.Join(err, s.writeBest(*r.Best, r.Sections[:ModelSections], func() {}))
		}
	}
	return errors.Join(err, s.exportBest(s.record.run, r.Exporter))
}

// saveResult writes the checkpoint first, since the model can be made from that, and
// tries the model even if that fails.
func (s *Store) saveResult(r Result) error {
	metricsErr := s.syncMetrics()
	checkpointErr, needs := s.writeCheckpoint(r.Checkpoint, func() {}), int64(0)
	if s.checkpointStep.Load() == r.Step { // One that was there already lacks only its evaluation.
		checkpointErr = nil
		s.report(s.writeFiles(r.Checkpoint))
	} else {
		needs = r.size()
	}
	if !s.record.exported {
		if err := s.export(r); err != nil {
			return fmt.Errorf("cannot save the model: %w", s.explain(err, r.Bytes+needs))
		}
		s.record.model = &r.Summary
		s.modelStep.Store(r.Step)
		s.report(s.markUnfinished())
	}
	if checkpointErr != nil {
		return fmt.Errorf("the model is saved, but not the checkpoint that resumes from it: %w", s.explain(checkpointErr, needs))
	}
	return metricsErr
}

func (s *Store) export(r Result) error {
	for _, name := range r.Folders {
		if err := replaceFolder(s.Path(name), s.record.foreignModel, func(dir string) error { return r.Export(name, dir, r.Sections) }); err != nil {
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

	// A folder is no model without its configuration, so that goes last, and another
	// model's goes first.
	if whole {
		_ = os.Remove(filepath.Join(dir, "config.json"))
	}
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
