package checkpoint

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

const nameFormat = "step-%010d.ckpt"

// A Folder holds a run's checkpoints.
type Folder string

// Path returns where the checkpoint of a step is.
func (f Folder) Path(step int64) string {
	return filepath.Join(string(f), fmt.Sprintf(nameFormat, step))
}

// Steps returns those that have a checkpoint, newest first.
func (f Folder) Steps() ([]int64, error) {
	entries, err := os.ReadDir(string(f))
	var steps []int64
	for _, entry := range slices.Backward(entries) {
		var step int64
		if _, err := fmt.Sscanf(entry.Name(), nameFormat, &step); err == nil && filepath.Base(f.Path(step)) == entry.Name() {
			steps = append(steps, step)
		}
	}
	return steps, err
}

// Write stores a checkpoint. It calls copied once the system has taken all the bytes,
// which may be long before they are on disk.
func (f Folder) Write(step int64, state json.RawMessage, sections [][]byte, copied func()) error {
	return atomicfile.WriteAndTell(f.Path(step), 0o644, func(w io.Writer) error { return Encode(w, state, sections) }, copied)
}

// Read verifies a checkpoint, and hands it to use.
func (f Folder) Read(step int64, use func(*Checkpoint) error) error {
	file, err := os.Open(f.Path(step))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	c, err := parse(file, info.Size())
	if err != nil {
		return fmt.Errorf("checkpoint %s: %w", file.Name(), err)
	}
	return use(c)
}
