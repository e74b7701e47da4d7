package store

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/swarm/swarm/internal/store/rundir"
)

func TestExportOfTheBestReportsAMissingFileUnlessThereIsNoBest(t *testing.T) {
	s := claimed(t)
	var failure error
	s.Failed = func(err error) { failure = err }
	export := func() {
		baseIsGone := func(string, string, [][]byte) error { return fs.ErrNotExist }
		s.ExportBest("run", Exporter{Folders: []string{rundir.Model}, Export: baseIsGone}, func() {})
		s.Flush()
	}

	if export(); failure != nil {
		t.Fatalf("with no best to export: %v", failure)
	}
	s.SaveBest(Best{Run: "run"}, [][]byte{[]byte("weights"), nil}, func() {})
	if export(); !errors.Is(failure, fs.ErrNotExist) {
		t.Errorf("the export failed for a missing file, and the store reported %v", failure)
	}
}
