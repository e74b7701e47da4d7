package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/checkpoint"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// bestLabel, in the best model's folder, says which evaluation its weights had. It is
// written last, so a folder that has it is whole.
const bestLabel = "evaluation.json"

// bestFolders names the best model's twin of each folder of the last model.
var bestFolders = map[string]string{rundir.Model: rundir.Best, rundir.Adapter: rundir.BestAdapter}

// A Best is the evaluation of a run's lowest held-out loss.
type Best struct {
	Run string `json:"run"`
	status.Evaluation
	HeldOut int64 `json:"held_out"` // samples; losses over another number are not comparable
}

func (b Best) is(other Best) bool {
	return b.Run == other.Run && b.Step == other.Step && b.Loss == other.Loss
}

// ModelSections is how many of a checkpoint's first sections make a model: its weights and its buffers.
const ModelSections = 2

// An Exporter turns weights into model folders.
type Exporter struct {
	// Export fills a folder for each of Folders, in order, from at least the
	// ModelSections. Together they take about Bytes.
	Folders []string
	Export  func(name, dir string, sections [][]byte) error
	Bytes   int64
}

func (s *Store) bestWeightsPath() string { return s.Path(rundir.Checkpoints, rundir.BestWeights) }

// ReadBest returns the best of a run whose weights are whole on disk, or nil.
func (s *Store) ReadBest(run string) (best *Best) {
	err := checkpoint.Map(s.bestWeightsPath(), func(state json.RawMessage, _ [][]byte) error { return json.Unmarshal(state, &best) })
	if err != nil || best == nil || best.Run != run {
		return nil
	}
	return best
}

// ExportedBest returns the evaluation of the model in the folder best, or nil. It suits any goroutine.
func (s *Store) ExportedBest() *Best { return s.exportedBest.Load() }

func (s *Store) readBestLabel() {
	var label Best
	if s.ReadJSON(rundir.Best+"/"+bestLabel, &label) == nil {
		s.exportedBest.Store(&label)
	}
}

// SaveBest keeps the weights of a new best. It calls copied once the sections may change again.
func (s *Store) SaveBest(b Best, sections [][]byte, copied func()) {
	s.queue.add(func() {
		copied := sync.OnceFunc(copied)
		defer copied()
		s.report(s.writeBest(b, sections, copied))
	})
}

func (s *Store) writeBest(b Best, sections [][]byte, copied func()) error {
	err := atomicfile.WriteAndTell(s.bestWeightsPath(), 0o644, func(w io.Writer) error { return checkpoint.Encode(w, rundir.JSON(b), sections) }, copied)
	if err != nil {
		return fmt.Errorf("cannot keep step %d as the best: %w", b.Step, s.explain(err, 0))
	}
	return nil
}

// ExportBest writes the best model's folders from the weights that SaveBest has kept, unless they
// are up to date, and then calls done.
func (s *Store) ExportBest(run string, e Exporter, done func()) {
	s.queue.add(func() {
		s.report(s.exportBest(run, e))
		done()
	})
}

func (s *Store) exportBest(run string, e Exporter) error {
	if _, err := os.Stat(s.bestWeightsPath()); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	err := checkpoint.Map(s.bestWeightsPath(), func(state json.RawMessage, sections [][]byte) error {
		var best Best
		if err := json.Unmarshal(state, &best); err != nil {
			return err
		}
		if have := s.ExportedBest(); best.Run != run || have != nil && have.is(best) {
			return nil
		}
		for _, name := range e.Folders {
			err := replaceFolder(s.Path(bestFolders[name]), true, func(dir string) error {
				if err := e.Export(name, dir, sections); err != nil || name != rundir.Model {
					return err
				}
				s.exportedBest.Store(nil)
				return os.RemoveAll(s.Path(rundir.Best, bestLabel))
			})
			if err != nil {
				return err
			}
		}
		s.exportedBest.Store(&best)
		return atomicfile.WriteBytes(s.Path(rundir.Best, bestLabel), 0o644, rundir.JSON(best))
	})
	if err != nil {
		return fmt.Errorf("cannot write the best model: %w", s.explain(err, e.Bytes))
	}
	return nil
}

// removeOthersBest removes the best model of a run that has been overwritten.
func (s *Store) removeOthersBest(run string) (err error) {
	if have := s.ExportedBest(); have != nil && have.Run != run {
		s.exportedBest.Store(nil)
		for _, name := range bestFolders {
			err = errors.Join(err, os.RemoveAll(s.Path(name)))
		}
	}
	return err
}

// FindForeignBest returns the path of a folder that the best model would replace, and that no
// run has written, or "".
func (s *Store) FindForeignBest() string {
	for _, name := range []string{rundir.Best, rundir.BestAdapter} {
		entries, _ := os.ReadDir(s.Path(name))
		if _, missing := os.Stat(s.bestWeightsPath()); len(entries) > 0 && missing != nil && s.ExportedBest() == nil {
			return s.Path(name)
		}
	}
	return ""
}
