package dataset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/cells"
)

const maxFiles = 1 << 20

// IsTable reports whether path holds data for the mlp, IDX or CSV, and
// not text. In a folder, whichever has more bytes decides.
func IsTable(ctx context.Context, path string) (bool, error) {
	files, err := list(ctx, path)
	var lead int64
	for _, f := range files {
		if f.kind.isTable() && !f.textHeader.isChats() {
			lead += f.size
		} else if f.kind != kindUnknown && !f.isPaperwork() {
			lead -= f.size
		}
	}
	return lead > 0, err
}

// LooksLikeTable reports whether path is one file that is not named as a table, and begins as one: with
// rows of equal length, which are mostly numbers unless its name ends as the UCI repository's do.
func LooksLikeTable(ctx context.Context, path string) bool {
	const leastRows = 10
	files, err := list(ctx, path)
	if err != nil || files[0].path != path || files[0].kind != kindText || files[0].startsAsRows {
		return false
	}
	s, err := files[0].layout(ctx, "")
	if err != nil || len(s.sample) < leastRows || len(s.columns) < 2 || s.titles > len(s.sample) {
		return false
	}
	numbers, regular := 0, 0
	for _, row := range s.sample {
		if row.width >= len(s.columns) && s.checkLength(row) == nil {
			regular++
			numbers += row.count(cells.IsNumber)
		}
	}
	isNamed := slices.Contains([]string{".data", ".dat", ".tab", ".psv"}, files[0].extension())
	return 20*regular >= 19*len(s.sample) && (isNamed || len(s.columns) > 2 && 2*numbers > regular*len(s.columns))
}

// list returns the file at root, or the files under it in order of name,
// without hidden and empty ones.
func list(ctx context.Context, root string) ([]file, error) {
	info, err := statData(root)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return listFolder(ctx, root)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty; give a file that holds data", root)
	}
	f := file{path: root, name: fileName(filepath.Base(root)), size: info.Size()}
	if err := f.identify(ctx); err != nil {
		return nil, err
	}
	if f.kind == kindText && path.Ext(f.name) == ".json" { // only in a folder may it be a description
		f.kind = kindJSON
	}
	return []file{f}, nil
}

// statData describes the folder or the regular file at a path that the user gave.
func statData(root string) (fs.FileInfo, error) {
	if root == "" {
		return nil, errors.New("no data was given; name a file or folder with --data")
	}
	info, err := os.Stat(root)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist; check the path, and give a data file or a folder of them", root)
	case err != nil:
		return nil, fmt.Errorf("%w; check the path and its permissions", err)
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file; save the data to a file and give that", root)
	}
	return info, nil
}

func listFolder(ctx context.Context, root string) (files []file, err error) {
	// The separator makes the walk enter a root that is a symbolic link.
	top := root + string(filepath.Separator)
	err = filepath.WalkDir(top, func(at string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%w; check the folder's permissions", err)
		}
		hidden := at != top && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__MACOSX")
		if hidden && entry.IsDir() {
			return filepath.SkipDir
		}
		if hidden || entry.IsDir() {
			return nil
		}
		info, err := os.Stat(at)
		if err != nil {
			return fmt.Errorf("%w; mend or remove that link", err)
		}
		if !info.Mode().IsRegular() || info.Size() == 0 {
			return nil
		}
		if len(files) == maxFiles {
			return fmt.Errorf("%s has more than %d files; join them into fewer", root, maxFiles)
		}
		relative, err := filepath.Rel(root, at)
		if err != nil {
			return err
		}
		files = append(files, file{path: at, name: fileName(relative), size: info.Size()})
		return files[len(files)-1].identify(ctx)
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %s is empty, or holds only empty and hidden files; put data files in it", root)
	}
	return files, err
}

// isPaperwork reports whether f looks like a data set's description of itself.
func (f file) isPaperwork() bool {
	base := path.Base(f.name)
	return f.kind == kindText && (strings.HasPrefix(base, "readme") || strings.HasPrefix(base, "licen") ||
		slices.Contains([]string{".json", ".py"}, path.Ext(base)))
}

// split is the part of a data set that a file's name puts it in.
type split uint8

const (
	splitNone split = iota
	splitTrain
	splitValidation
	splitTest
)

// split goes by the last telling word of the name, folders included.
func (f file) split() split {
	words := strings.FieldsFunc(strings.ReplaceAll(f.name, "t10k", "test"), func(r rune) bool { return r < 'a' || r > 'z' })
	for _, word := range slices.Backward(words) {
		switch word {
		case "train", "training":
			return splitTrain
		case "val", "valid", "validation", "eval", "dev":
			return splitValidation
		case "test":
			return splitTest
		}
	}
	return splitNone
}

// ownSplit returns a data set's training files and its test files, or failing
// those its validation files. Without such names, every file is for training.
func ownSplit(files []file) (train, held []file) {
	var by [splitTest + 1][]file
	for _, f := range files {
		by[f.split()] = append(by[f.split()], f)
	}
	held = by[splitTest]
	if held == nil {
		held = by[splitValidation]
	}
	train = by[splitTrain]
	if train == nil || held == nil {
		return files, nil
	}
	// Among other prose or source code, "train" and "test" are just words.
	if train[0].kind == kindText && slices.ContainsFunc(by[splitNone], func(f file) bool { return !f.isPaperwork() }) {
		return files, nil
	}
	return train, held
}

func filter(files []file, keep func(file) bool) []file {
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !keep(f) })
}

// noteLeftOut tells the user which of all the files are not among those used.
func (d *Data) noteLeftOut(all []file, used ...[]file) {
	isUsed := map[string]bool{}
	for _, f := range slices.Concat(used...) {
		isUsed[f.path] = true
	}
	if left := filter(all, func(f file) bool { return !isUsed[f.path] }); len(left) > 0 {
		d.notef("not read: %s", describe(left))
	}
}

func (f file) extension() string { return path.Ext(f.name) }

// isPackedData reports whether f is likely to hold a data set, in a format that swarm does not read.
func (f file) isPackedData() bool {
	return f.kind == kindUnknown && slices.Contains([]string{".arrow", ".zip", ".tar", ".tgz", ".zst", ".xz", ".bz2", ".7z", ".xlsx"}, f.extension())
}
