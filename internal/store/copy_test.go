package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/store/rundir"
)

func TestCopiesReplaceEachOtherAndNeverOwnWork(t *testing.T) {
	s, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, path := range []string{s.CheckpointPath(20), s.CheckpointPath(90), s.Path(rundir.Metrics)} {
		if err := os.WriteFile(path, []byte("own"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The other coordinator loses steps in a restart, and goes on in a new epoch.
	for i, step := range []int64{10, 20, 30, 40, 50, 60, 45} {
		if err := s.KeepCopy(Copy{Step: step, LastGood: 10, Checkpoint: strings.NewReader("copy"), HeldEpoch: 3 + int64(min(i, 1))}); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	paths, _ := filepath.Glob(s.Path(rundir.Checkpoints, "*"))
	for _, path := range append(paths, s.Path(rundir.Metrics+".epoch-3")) {
		content, _ := os.ReadFile(path)
		got = append(got, strings.TrimPrefix(filepath.Base(path), "step-00000000")+" "+string(content))
	}
	const want = "10.ckpt.epoch-4 copy, 20.ckpt.epoch-3 own, 40.ckpt.epoch-4 copy, 45.ckpt copy, 50.ckpt.epoch-4 copy, 60.ckpt.epoch-4 copy, 90.ckpt.epoch-3 own, metrics.jsonl.epoch-3 own"
	if strings.Join(got, ", ") != want || !s.IsCopy() {
		t.Errorf("the folder has %q, and is a copy: %t", got, s.IsCopy())
	}
	s.Own()
	if s.Flush(); s.IsCopy() {
		t.Error("it is still a copy once it has work of its own")
	}
}
