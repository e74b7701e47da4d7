package store

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
)

// copyMark is in a folder for as long as its newest work is another coordinator's.
const copyMark = ".copy"

// A Copy is a checkpoint of another coordinator's, with the files that belong to it.
type Copy struct {
	Step, LastGood int64
	Checkpoint     io.Reader // the whole file
	Frozen         io.Reader // It is nil unless the folder is to get a model's frozen tensors.
	Files          map[string][]byte

	// Replaces says that the folder's run is another, which its owner wants overwritten.
	Replaces bool

	// HeldEpoch is that of the work in the folder.
	HeldEpoch int64
}

// IsCopy reports whether the folder's newest work is another coordinator's.
func (s *Store) IsCopy() bool {
	_, err := os.Stat(s.Path(copyMark))
	return err == nil
}

// Own says that the folder's newest work is this coordinator's from now on.
func (s *Store) Own() {
	s.queue.add(func() { s.report(os.RemoveAll(s.Path(copyMark))) })
}

// NewestStep returns that of the newest checkpoint, whole or not, or 0.
func (s *Store) NewestStep() int64 {
	steps, _ := s.checkpoints.Steps()
	return append(steps, 0)[0]
}

// KeepCopy makes c the checkpoint that the folder resumes from, and returns once it is on
// disk. It is for a store that is never claimed.
//
// Work of the coordinator's own is first renamed to end in .epoch-N, and nothing deletes it. So are
// copies of steps that the other coordinator has lost.
func (s *Store) KeepCopy(c Copy) error {
	incoming := s.Path(rundir.Checkpoints, ".copy"+atomicfile.PartialSuffix)
	defer os.Remove(incoming)
	if err := writeFrom(incoming, c.Checkpoint); err != nil {
		return s.explain(err, 0)
	}
	var err error
	switch {
	case c.Replaces:
		err = s.setAsideEarlierRun()
	case !s.IsCopy() || s.NewestStep() > c.Step:
		err = s.setAsideWork(fmt.Sprintf(".epoch-%d", c.HeldEpoch))
	}
	if err == nil && c.Frozen != nil {
		err = writeFrom(s.Path(rundir.Checkpoints, rundir.Frozen), c.Frozen)
	}
	if err == nil {
		err = errors.Join(s.write(copyMark, nil), s.writeFiles(Checkpoint{Files: c.Files}))
	}
	if err == nil {
		err = os.Rename(incoming, s.checkpoints.Path(c.Step))
	}
	if err != nil {
		return s.explain(err, 0)
	}
	atomicfile.SyncDir(string(s.checkpoints))
	s.checkpointStep.Store(c.Step)
	return errors.Join(s.removeOutdatedBy(c), s.markUnfinished())
}

func writeFrom(path string, r io.Reader) error {
	return atomicfile.Write(path, 0o644, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

func (s *Store) setAsideWork(suffix string) error {
	steps, err := s.checkpoints.Steps()
	for _, step := range steps {
		err = errors.Join(err, setAside(s.checkpoints.Path(step), suffix))
	}
	if len(steps) > 0 {
		err = errors.Join(err, setAside(s.Path(rundir.Metrics), suffix))
	}
	return errors.Join(err, setAside(s.bestWeightsPath(), suffix))
}

// removeOutdatedBy removes old copies, and what is left of a run that c replaces.
func (s *Store) removeOutdatedBy(c Copy) (err error) {
	s.prune(keptCheckpoints, c.LastGood)
	if c.Replaces {
		s.removeSetAside(replacedSuffix, func(string) bool { return true })
		err = errors.Join(err, s.removeOthersBest(""))
		for _, name := range modelFolders {
			err = errors.Join(err, os.RemoveAll(s.Path(name)))
		}
	}
	return err
}

// KeepMetrics makes lines the rest of a copy's metrics, from that offset on.
func (s *Store) KeepMetrics(offset int64, lines io.Reader) error {
	if offset == 0 {
		return s.explain(writeFrom(s.Path(rundir.Metrics), lines), 0)
	}
	file, err := os.OpenFile(s.Path(rundir.Metrics), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, offset), lines)
	return s.explain(errors.Join(err, file.Close()), 0)
}

// KeepBest replaces the weights of a copy's best evaluation.
func (s *Store) KeepBest(file io.Reader) error {
	return s.explain(writeFrom(s.bestWeightsPath(), file), 0)
}

// KeepFile replaces a small file of a copy.
func (s *Store) KeepFile(name string, data []byte) error { return s.write(name, data) }

// Records are the files of a run that a copy takes from disk. Each is nil if it is missing, and
// otherwise the receiver's to close.
type Records struct {
	Best, Samples *os.File

	Metrics     io.ReaderAt
	MetricsSize int64    // the bytes that hold the run's lines
	opened      *os.File // Metrics, unless that is the writer's own file

	// Growing says that the metrics only grow from now on. Until then, a resumed run may rewrite them.
	Growing bool
}

// Close closes the files.
func (r Records) Close() {
	_, _, _ = r.opened.Close(), r.Best.Close(), r.Samples.Close() // They were only read, and a nil one does nothing.
}

// OpenRecords calls done once the writes that are queued have been done.
func (s *Store) OpenRecords(done func(Records)) {
	s.queue.add(func() {
		var r Records
		r.Samples, _ = os.Open(s.Path(rundir.Samples))
		r.Best, _ = os.Open(s.bestWeightsPath())
		// The writer's file can be read even if the folder has been removed.
		if file, size := s.metrics.Written(); file != nil {
			r.Metrics, r.MetricsSize, r.Growing = file, size, true
		} else if r.opened, _ = os.Open(s.Path(rundir.Metrics)); r.opened != nil {
			r.Metrics, r.MetricsSize = r.opened, s.survey.Size()
		}
		done(r)
	})
}
