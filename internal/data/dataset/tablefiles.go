package dataset

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tableSource is the table files at a path.
type tableSource struct {
	train, held []file // held is the set's own test split, if it has one
	all, labels []file
	isFolder    bool
}

func listTables(ctx context.Context, path string) (s tableSource, err error) {
	all, err := list(ctx, path)
	if err != nil {
		return s, err
	}
	s.isFolder = all[0].path != path
	tables := filter(all, func(f file) bool { return f.kind == kindImages })
	switch {
	case len(tables) > 0 && !s.isFolder:
		all = idxBeside(ctx, tables[0])
		if name := tables[0].stem(); tables[0].split() == splitTrain {
			tables = append(tables, filter(all, func(f file) bool {
				return f.kind == kindImages && strings.NewReplacer("t10k", "train", "test", "train").Replace(f.stem()) == name && f.stem() != name
			})...)
		}
	case len(tables) == 0:
		// A file that the user named is a table whatever it is called: iris.data.
		tables = filter(all, func(f file) bool { return f.kind == kindCSV || f.kind == kindText && !s.isFolder })
	}
	if len(tables) == 0 && IsPictures(ctx, path) {
		return s, fmt.Errorf("%s holds PNG or JPEG pictures, which only --model convnet reads", path)
	}
	if len(tables) == 0 {
		return s, fmt.Errorf("%s holds no CSV and no IDX images, which a classifier needs; give those, or save a spreadsheet as CSV", path)
	}
	// A set that was unpacked in place has each file twice.
	tables = slices.CompactFunc(tables, func(a, b file) bool { return a.name == b.name || a.kind == kindImages && a.stem() == b.stem() })
	s.all = tables
	s.train, s.held = ownSplit(tables)
	s.labels = filter(all, func(f file) bool { return f.kind == kindLabels })
	return s, nil
}

// idxBeside returns the readable files in f's folder that may be of its set.
func idxBeside(ctx context.Context, f file) (files []file) {
	dir := filepath.Dir(f.path)
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if name := fileName(e.Name()); strings.Contains(name, "images") || strings.Contains(name, "labels") {
			if path := filepath.Join(dir, e.Name()); !e.IsDir() {
				found, _ := list(ctx, path)
				files = append(files, found...)
			}
		}
	}
	return files
}
