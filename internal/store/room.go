package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"

	"github.com/swarm/swarm/internal/store/rundir"
)

// reserveBytes is held on disk, so that even a full one can take the summary that says so.
const reserveBytes = 32 << 10

func (s *Store) reservePath() string { return s.Path(rundir.Spool, "reserve") }

func (s *Store) reserveRoom() { _ = os.WriteFile(s.reservePath(), make([]byte, reserveBytes), 0o600) }
func (s *Store) releaseRoom() { _ = os.Remove(s.reservePath()) }

// isFull reports whether err comes of a full disk or a spent quota.
func isFull(err error) bool {
	const windowsHandleDiskFull, windowsDiskFull syscall.Errno = 39, 112
	if runtime.GOOS == "windows" {
		return errors.Is(err, windowsDiskFull) || errors.Is(err, windowsHandleDiskFull)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// explain puts a failure to write that many bytes into plain words. needs is 0 for a
// trifle.
func (s *Store) explain(err error, needs int64) error {
	cause, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return err
	case !isFull(err):
		return fmt.Errorf("%w in %s", cause.Err, s.Root)
	case needs == 0:
		return fmt.Errorf("the disk of %s is full%.0w", s.Root, cause.Err)
	}
	has := ""
	if usage, err := disk.Usage(s.Root); err == nil {
		has = fmt.Sprintf(", and has %s", humanize.Bytes(usage.Free))
	}
	// Files take whole blocks, and the figure is rounded, so it errs high.
	needs += needs/16 + 2*reserveBytes
	return fmt.Errorf("the disk of %s is full: it needs %s free%s%.0w", s.Root, humanize.Bytes(uint64(needs)), has, cause.Err)
}
