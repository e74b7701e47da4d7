// Package store keeps a run's folder: its checkpoints, metrics, model and summary.
// It alone deletes, and it deletes nothing until something newer is on disk.
//
// A store changes no file until it is claimed, which a run does once it has something to
// keep, as a rule its first step. So a run that cannot even begin leaves the folder as it found it.
//
// Reading is done at once, before the claim. Writes are queued and done in order on
// the store's own goroutine, so that only [Store.Flush] and [Store.SaveFrozen] wait for the disk.
package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/checkpoint"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// Files that are no longer the run's are renamed with one of these, before anything
// deletes them.
const (
	damagedSuffix  = ".damaged"  // a checkpoint that cannot be read
	divergedSuffix = ".diverged" // a checkpoint from after the loss went wrong
	replacedSuffix = ".replaced" // any file of a run that is being overwritten
)

// A Store is a run's folder, held by this process until Close.
type Store struct {
	*rundir.Dir
	checkpoints checkpoint.Folder

	// Failed, which is set before the first write, hears of small writes that fail.
	// It is called on the store's goroutine.
	Failed func(error)

	queue queue

	modelStep, checkpointStep atomic.Int64
	exportedBest              atomic.Pointer[Best]

	// The rest is set by reading, and from then on belongs to the store's goroutine.
	damaged []int64 // checkpoints that are newer than the one that was loaded
	survey  rundir.Survey
	metrics *rundir.MetricsWriter // It is nil until the claim.
	record  record

	writingsSize int64 // the bytes of samples.jsonl that are this run's
}

// Open takes the folder at root, making it if need be. An empty root makes a new one
// under runs/.
func Open(root string) (*Store, error) {
	dir, err := rundir.Open(root)
	if err != nil {
		return nil, err
	}
	return newStore(dir), nil
}

func newStore(dir *rundir.Dir) *Store {
	s := &Store{Dir: dir, checkpoints: checkpoint.Folder(dir.Path(rundir.Checkpoints)), Failed: func(error) {}}
	s.readSummary()
	s.readBestLabel()
	return s
}

// Reopen finishes the queued writes, and returns an unclaimed store that takes the place of s.
// The folder stays held.
func (s *Store) Reopen() *Store {
	s.Flush()
	if s.metrics != nil {
		_ = s.metrics.Close() // Its lines were synced with the last checkpoint.
	}
	return newStore(s.Dir)
}

// Close finishes the queued writes, and lets go of the folder.
func (s *Store) Close() error {
	s.Flush()
	if s.metrics == nil {
		return s.Dir.Close()
	}
	return errors.Join(s.metrics.Close(), s.Dir.Close())
}

// Flush waits for the queued writes.
func (s *Store) Flush() { s.queue.running.Wait() }

// Steps returns those of the model and of the newest checkpoint on disk, or 0 for
// none. It suits any goroutine.
func (s *Store) Steps() (model, checkpoint int64) { return s.modelStep.Load(), s.checkpointStep.Load() }

// Load hands the newest whole checkpoint to use, if there is any. Newer ones that
// are damaged are reported to skipped. If there are only damaged ones, it fails.
func (s *Store) Load(use func(*checkpoint.Checkpoint) error, skipped func(error)) error {
	steps, err := s.checkpoints.Steps()
	if err != nil {
		return err
	}
	for i, step := range steps {
		switch err := s.checkpoints.Read(step, use); {
		case errors.Is(err, checkpoint.ErrDamaged):
			skipped(err)
		case err != nil:
			return err
		default:
			s.damaged = steps[:i]
			s.checkpointStep.Store(step)
			return nil
		}
	}
	if len(steps) > 0 {
		return fmt.Errorf("every checkpoint in %s is %w; restore one from a backup, or give --overwrite to start afresh", s.checkpoints, checkpoint.ErrDamaged)
	}
	return nil
}

// CheckpointPath returns where the checkpoint of a step is.
func (s *Store) CheckpointPath(step int64) string { return s.checkpoints.Path(step) }

// Replay hands use the metrics up to step, and returns how many steps have no sound line.
func (s *Store) Replay(step int64, use func(rundir.Line)) (lost int64, err error) {
	s.survey, err = s.ReadMetrics(step, use)
	return s.survey.Lost, err
}

// HasCheckpoint reports whether the folder holds any, whole or not.
func (s *Store) HasCheckpoint() bool {
	steps, _ := s.checkpoints.Steps()
	return len(steps) > 0
}

// FindModel returns the path of anything that saving a model would replace, or "".
func (s *Store) FindModel() string {
	for _, name := range modelFolders {
		if entries, err := os.ReadDir(s.Path(name)); len(entries) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
			return s.Path(name)
		}
	}
	return ""
}

// A Claim makes the folder this run's.
type Claim struct {
	Run string
	Job []byte // job.json

	// Afresh says that the folder's checkpoints and metrics are another run's, and
	// ForeignModel that its model may be.
	Afresh, ForeignModel bool

	// Resumed describes the checkpoint that was loaded.
	Resumed status.Summary
}

// Claim must come before any other write.
func (s *Store) Claim(c Claim) {
	s.queue.add(func() {
		var err error
		for _, step := range s.damaged {
			err = errors.Join(err, setAside(s.checkpoints.Path(step), damagedSuffix))
		}
		if c.Afresh {
			err = errors.Join(err, s.setAsideEarlierRun())
		}
		s.metrics = s.WriteMetrics(s.survey)
		s.record.claim(c)
		s.reserveRoom()
		s.report(errors.Join(err, s.write(rundir.Job, c.Job), s.markUnfinished()))
	})
}

func (s *Store) setAsideEarlierRun() error {
	// The oldest goes first, so that a crash here leaves the earlier run's newest work in place.
	steps, err := s.checkpoints.Steps()
	for _, step := range slices.Backward(steps) {
		err = errors.Join(err, setAside(s.checkpoints.Path(step), replacedSuffix))
	}
	for _, name := range append([]string{filepath.Join(rundir.Checkpoints, rundir.Frozen)}, runFiles...) {
		// A run that never saved anything must not displace the files of the one that it replaced.
		if _, missing := os.Stat(s.Path(name) + replacedSuffix); missing == nil && len(steps) == 0 {
			err = errors.Join(err, os.RemoveAll(s.Path(name)))
		} else {
			err = errors.Join(err, setAside(s.Path(name), replacedSuffix))
		}
	}
	s.record = record{}
	s.modelStep.Store(0)
	return err
}

func setAside(path, suffix string) error {
	if err := os.Rename(path, path+suffix); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Write replaces a small file of the folder.
func (s *Store) Write(name string, data []byte) {
	s.queue.add(func() { s.report(s.write(name, data)) })
}

func (s *Store) write(name string, data []byte) error {
	if err := atomicfile.WriteBytes(s.Path(name), 0o644, data); err != nil {
		return fmt.Errorf("cannot write %s: %w", name, s.explain(err, int64(len(data))))
	}
	return nil
}

// AppendMetrics adds a step's line. A line that cannot be written waits for the next.
func (s *Store) AppendMetrics(line rundir.Line) {
	s.queue.add(func() {
		if err := s.metrics.Append(line); err != nil {
			s.report(fmt.Errorf("cannot write the metrics, which wait in memory: %w", s.explain(err, 0)))
		}
	})
}

func (s *Store) report(err error) {
	if err != nil {
		s.Failed(err)
	}
}

// A queue does tasks in order, on a goroutine that lasts while there are any.
type queue struct {
	mu      sync.Mutex
	tasks   []func()
	busy    bool
	running sync.WaitGroup
}

func (q *queue) add(task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tasks = append(q.tasks, task)
	if !q.busy {
		q.busy = true
		q.running.Go(q.work)
	}
}

func (q *queue) work() {
	for {
		q.mu.Lock()
		tasks := q.tasks
		q.tasks, q.busy = nil, len(tasks) > 0
		q.mu.Unlock()
		if len(tasks) == 0 {
			return
		}
		for _, task := range tasks {
			task()
		}
	}
}
