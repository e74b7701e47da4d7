package rundir

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Latest returns the folder under runs/ that last began to train a job that matches,
// and the state in its summary, which is "" if it has none. Runs that are going on
// are passed over. The folder is "" if there is none.
func Latest(matches func(job []byte) bool) (root, state string) {
	var newest time.Time
	entries, _ := os.ReadDir(freshParent)
	for _, entry := range entries {
		d := &Dir{Root: filepath.Join(freshParent, entry.Name())}
		info, err := os.Stat(d.Path(Job))
		if err != nil || info.ModTime().Before(newest) {
			continue
		}
		var job json.RawMessage
		if d.ReadJSON(Job, &job) != nil || !matches(job) || d.inUse() {
			continue
		}
		var summary struct{ State string }
		_ = d.ReadJSON(Summary, &summary) // A run that was killed may have none.
		root, state, newest = d.Root, summary.State, info.ModTime()
	}
	return root, state
}

func (d *Dir) inUse() bool {
	lock := flock.New(d.Path(lockName))
	defer lock.Close()
	locked, err := lock.TryRLock()
	return err == nil && !locked
}
