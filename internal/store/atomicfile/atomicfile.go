// Package atomicfile replaces files so that a crash or a full disk leaves the
// old content or the new, never a mixture.
package atomicfile

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// PartialSuffix ends the name of anything that is still being written. Such a name
// also begins with a dot.
const PartialSuffix = ".partial"

// Write replaces path with what fill writes, and syncs it to disk.
func Write(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	return WriteAndTell(path, perm, fill, func() {})
}

// WriteAndTell is Write that calls written once the system has taken all the bytes,
// before it waits for them to reach the disk.
func WriteAndTell(path string, perm fs.FileMode, fill func(io.Writer) error, written func()) error {
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*"+PartialSuffix)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 64<<10)
	err = fill(w)
	if err == nil {
		err = w.Flush()
	}
	if err == nil {
		written()
		err = errors.Join(f.Chmod(perm), f.Sync())
	}
	err = errors.Join(err, f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	SyncDir(dir)
	return nil
}

// SyncDir makes the renames in dir durable, where the system can do that.
func SyncDir(dir string) {
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		_ = d.Close()
	}
}

// WriteBytes replaces path with data, and syncs it to disk.
func WriteBytes(path string, perm fs.FileMode, data []byte) error {
	return Write(path, perm, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Sweep removes, as far as it can, the partial files that killed writers left in
// dir. Nothing may be writing there.
func Sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, ".") && strings.HasSuffix(name, PartialSuffix) {
			_ = os.RemoveAll(filepath.Join(dir, name))
		}
	}
}
