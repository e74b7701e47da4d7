// Package rundir is a run's folder: its lock, its small files and its metrics.
package rundir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

// These are the names of what a run's folder holds.
const (
	Model       = "model"
	Adapter     = "adapter"
	Best        = "best"
	BestAdapter = "best-adapter"
	BestWeights = "best.bin"          // in Checkpoints
	Weights     = "model.safetensors" // in Model
	Checkpoints = "checkpoints"
	Frozen      = "frozen.bin" // in Checkpoints
	JoinToken   = "join-token"
	Identity    = "identity"
	Job         = "job.json"
	Metrics     = "metrics.jsonl"
	Summary     = "summary.json"
	Report      = "report.html"
	Usage       = "usage.txt"
	Peers       = "peers.json"
	Names       = "names.json"
	Partner     = "partner.json"
	Spool       = ".spool"

	lockName    = ".lock"
	freshParent = "runs"
)

// maxJSON is far above the largest of the folder's JSON files, which is the job of a
// classifier with a million named columns.
const maxJSON = 128 << 20

// A Dir is a run's folder, held by this process until Close.
type Dir struct {
	Root string
	lock *flock.Flock
}

// Open takes the folder at root, making it if need be. An empty root makes a new
// one under runs/, named by the time.
func Open(root string) (d *Dir, err error) {
	if root == "" {
		root, err = fresh(time.Now())
	} else {
		err = os.MkdirAll(root, 0o755)
	}
	if err != nil {
		return nil, unwritable(root, err)
	}
	d = &Dir{Root: root, lock: flock.New(filepath.Join(root, lockName))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, unwritable(root, err)
	} else if !locked {
		return nil, fmt.Errorf("another coordinator is using %s; stop it, or give this one another --out", root)
	}
	if err := d.prepare(); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

// prepare clears away what a killed coordinator left, and finds out now, and not after
// days of training, whether the results can be written.
func (d *Dir) prepare() error {
	if err := errors.Join(os.RemoveAll(d.Path(Spool)), os.Mkdir(d.Path(Spool), 0o700), os.MkdirAll(d.Path(Checkpoints), 0o755)); err != nil {
		return unwritable(d.Root, err)
	}
	for _, dir := range []string{d.Root, d.Path(Checkpoints), d.Path(Model), d.Path(Adapter), d.Path(Best), d.Path(BestAdapter)} {
		probe, err := os.CreateTemp(dir, ".*"+atomicfile.PartialSuffix)
		if err == nil {
			err = probe.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return unwritable(dir, err)
		}
		atomicfile.Sweep(dir)
	}
	return nil
}

func unwritable(dir string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("cannot write in %s (%w); give --out a folder that can be written", dir, err)
}

func fresh(now time.Time) (string, error) {
	if err := os.MkdirAll(freshParent, 0o755); err != nil {
		return freshParent, err
	}
	for ; ; now = now.Add(time.Second) {
		root := filepath.Join(freshParent, now.Format("20060102-150405"))
		if err := os.Mkdir(root, 0o755); !errors.Is(err, fs.ErrExist) {
			return root, err
		}
	}
}

// Path returns where one of the folder's files is.
func (d *Dir) Path(name ...string) string { return filepath.Join(d.Root, filepath.Join(name...)) }

// JSON returns v as the folder's files hold it.
func JSON(v any) []byte {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		panic(fmt.Sprintf("rundir: %v", err)) // They are plain data with finite numbers.
	}
	return append(data, '\n')
}

// ReadJSON reads a file into v.
func (d *Dir) ReadJSON(name string, v any) error {
	file, err := os.Open(d.Path(name))
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewDecoder(io.LimitReader(file, maxJSON)).Decode(v)
}

// Close lets go of the folder.
func (d *Dir) Close() error { return errors.Join(os.RemoveAll(d.Path(Spool)), d.lock.Close()) }
