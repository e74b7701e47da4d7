package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

const (
	nameFormat = "step-%010d.ckpt"
	kept       = 3
)

// A Store is a folder of checkpoints.
type Store string

func (s Store) path(step int64) string {
	return filepath.Join(string(s), fmt.Sprintf(nameFormat, step))
}

// steps returns those that have a checkpoint, newest first.
func (s Store) steps() ([]int64, error) {
	entries, err := os.ReadDir(string(s))
	var steps []int64
	for _, entry := range slices.Backward(entries) {
		var step int64
		if _, err := fmt.Sscanf(entry.Name(), nameFormat, &step); err == nil && filepath.Base(s.path(step)) == entry.Name() {
			steps = append(steps, step)
		}
	}
	return steps, err
}

// Save writes a checkpoint, and only then removes all but the last few.
func (s Store) Save(step int64, state json.RawMessage, sections [][]byte) error {
	err := atomicfile.Write(s.path(step), 0o644, func(w io.Writer) error { return write(w, state, sections) })
	if err != nil {
		return err
	}
	steps, err := s.steps()
	for _, old := range steps[min(kept, len(steps)):] {
		err = errors.Join(err, os.Remove(s.path(old)))
	}
	return err
}

// Load hands the newest whole checkpoint to use, if there is any. Damaged ones
// before it are reported to skipped, and renamed out of the way. If there are
// only damaged ones, it fails and changes nothing.
func (s Store) Load(use func(*Checkpoint) error, skipped func(error)) error {
	steps, err := s.steps()
	if err != nil {
		return err
	}
	for i, step := range steps {
		switch err := load(s.path(step), use); {
		case errors.Is(err, ErrDamaged):
			skipped(err)
		case err != nil:
			return err
		default:
			for _, damaged := range steps[:i] {
				err = errors.Join(err, os.Rename(s.path(damaged), s.path(damaged)+".damaged"))
			}
			return err
		}
	}
	if len(steps) > 0 {
		return fmt.Errorf("every checkpoint in %s is %w; restore one from a backup, or remove them to start again", s, ErrDamaged)
	}
	return nil
}

func load(path string, use func(*Checkpoint) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	c, err := parse(f, info.Size())
	if err != nil {
		return fmt.Errorf("checkpoint %s: %w", path, err)
	}
	return use(c)
}

// Forget removes the checkpoints after step, and returns the step of the newest
// that is left, or 0.
func (s Store) Forget(step int64) (int64, error) {
	steps, err := s.steps()
	for _, at := range steps {
		if at <= step {
			return at, err
		}
		err = errors.Join(err, os.Remove(s.path(at)))
	}
	return 0, err
}
