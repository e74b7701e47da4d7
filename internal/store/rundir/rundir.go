// Package rundir is a run's folder: its lock, its small files and its metrics.
package rundir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

// What a run's folder holds.
const (
	Model       = "model"
	Checkpoints = "checkpoints"
	JoinToken   = "join-token"
	Identity    = "identity"
	Job         = "job.json"
	Summary     = "summary.json"
	Report      = "report.html"
	Usage       = "usage.txt"
	Peers       = "peers.json"
	Spool       = ".spool"

	metricsName = "metrics.jsonl"
	lockName    = ".lock"
)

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
		return nil, fmt.Errorf("cannot make the run's folder (%w); give --out a place that can be written", err)
	}
	d = &Dir{Root: root, lock: flock.New(filepath.Join(root, lockName))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot use the run's folder (%w); give --out a place that can be written", err)
	} else if !locked {
		return nil, fmt.Errorf("another coordinator is using %s; stop it, or give this one another --out", root)
	}
	err = errors.Join(
		os.RemoveAll(d.Path(Spool)), os.Mkdir(d.Path(Spool), 0o700), os.MkdirAll(d.Path(Checkpoints), 0o755),
	)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	for _, dir := range []string{root, d.Path(Checkpoints), d.Path(Model)} {
		atomicfile.Sweep(dir)
	}
	return d, nil
}

func fresh(now time.Time) (string, error) {
	const parent = "runs"
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	for ; ; now = now.Add(time.Second) {
		root := filepath.Join(parent, now.Format("20060102-150405"))
		if err := os.Mkdir(root, 0o755); !errors.Is(err, fs.ErrExist) {
			return root, err
		}
	}
}

// Path returns where one of the folder's files is.
func (d *Dir) Path(name ...string) string { return filepath.Join(d.Root, filepath.Join(name...)) }

// WriteJSON replaces a file with v.
func (d *Dir) WriteJSON(name string, v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(d.Path(name), 0o644, append(data, '\n'))
}

// ReadJSON reads a file into v.
func (d *Dir) ReadJSON(name string, v any) error {
	data, err := os.ReadFile(d.Path(name))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// Close lets go of the folder.
func (d *Dir) Close() error { return errors.Join(os.RemoveAll(d.Path(Spool)), d.lock.Close()) }
