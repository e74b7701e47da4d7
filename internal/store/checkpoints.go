package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// keptCheckpoints is how many stay, beside the last good one.
const keptCheckpoints = 3

// A Checkpoint is everything that is saved of one step.
type Checkpoint struct {
	Step     int64
	State    json.RawMessage
	Sections [][]byte

	// Files are small ones that are replaced after each checkpoint, by their names in the
	// run's folder. There is one copy of each, which is not rolled back, so what must
	// match the step belongs in State.
	Files map[string][]byte

	Summary status.Summary

	// LastGood is the last step whose weights were seen to give a sound loss. The
	// newest checkpoint up to it is never deleted.
	LastGood int64
}

func (c Checkpoint) size() int64 {
	size := int64(len(c.State))
	for _, section := range c.Sections {
		size += int64(len(section))
	}
	return size
}

// SaveCheckpoint writes c. It calls copied once the sections may change again, and
// then done.
func (s *Store) SaveCheckpoint(c Checkpoint, copied func(), done func(error)) {
	s.queue.add(func() {
		s.report(s.syncMetrics())
		told := false
		tell := func() {
			if !told {
				told = true
				copied()
			}
		}
		err := s.writeCheckpoint(c, tell)
		if isFull(err) && s.makeRoom(c.LastGood) && !told {
			err = s.writeCheckpoint(c, tell)
		}
		tell()
		if err == nil {
			s.report(errors.Join(s.writeFiles(c), s.markUnfinished()))
		}
		done(s.explain(err, c.size()))
	})
}

func (s *Store) syncMetrics() error {
	if err := s.metrics.Sync(); err != nil {
		return fmt.Errorf("cannot write the metrics: %w", s.explain(err, 0))
	}
	return nil
}

func (s *Store) writeCheckpoint(c Checkpoint, copied func()) error {
	if err := s.checkpoints.Write(c.Step, c.State, c.Sections, copied); err != nil {
		return err
	}
	s.checkpointStep.Store(c.Step)
	s.record.checkpoints[c.Step] = c.Summary
	s.prune(keptCheckpoints, c.LastGood)
	s.removeSetAside(replacedSuffix, func(string) bool { return true })
	s.removeSetAside(divergedSuffix, func(path string) bool { return path < s.checkpoints.Path(min(c.Step, c.LastGood)) })
	return nil
}

func (s *Store) writeFiles(c Checkpoint) (err error) {
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		err = errors.Join(err, s.write(name, c.Files[name]))
	}
	return err
}

// prune removes all checkpoints but the newest few and the last good one, and
// reports whether it removed any.
func (s *Store) prune(keep int, lastGood int64) (removed bool) {
	steps, _ := s.checkpoints.Steps()
	good := slices.IndexFunc(steps, func(step int64) bool { return step <= lastGood })
	for i, step := range steps {
		if i >= keep && i != good && os.Remove(s.checkpoints.Path(step)) == nil {
			delete(s.record.checkpoints, step)
			removed = true
		}
	}
	return removed
}

// removeSetAside removes the files that were renamed with that suffix and are outdated,
// and reports whether it removed any. outdated is given a file's path without the suffix.
func (s *Store) removeSetAside(suffix string, outdated func(path string) bool) (removed bool) {
	for _, dir := range []string{string(s.checkpoints), s.Root} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name, ok := strings.CutSuffix(entry.Name(), suffix)
			ours := dir != s.Root || slices.Contains(runFiles, name)
			if path := filepath.Join(dir, name); ok && ours && outdated(path) && os.Remove(path+suffix) == nil {
				removed = true
			}
		}
	}
	return removed
}

// makeRoom removes what a run can resume without, and reports whether there was any.
func (s *Store) makeRoom(lastGood int64) bool {
	pruned := s.prune(1, lastGood)
	return s.removeSetAside(damagedSuffix, func(string) bool { return true }) || pruned
}

// RollBack sets aside the checkpoints after lastGood, so that the run resumes from
// before its loss went wrong.
func (s *Store) RollBack(lastGood int64) {
	s.queue.add(func() {
		steps, err := s.checkpoints.Steps()
		for len(steps) > 0 && steps[0] > lastGood {
			err = errors.Join(err, setAside(s.checkpoints.Path(steps[0]), divergedSuffix))
			steps = steps[1:]
		}
		s.report(err)
		s.checkpointStep.Store(append(steps, 0)[0])
	})
}

// SaveFrozen keeps the frozen tensors of a model that workers define. They are written
// once, and are a part of every checkpoint. It returns when they are on disk.
func (s *Store) SaveFrozen(from *io.SectionReader) error {
	s.Flush()
	return s.explain(atomicfile.Write(s.Path(rundir.Checkpoints, rundir.Frozen), 0o644, func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	}), from.Size())
}
