package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
)

var (
	errNoLabels = errors.New("a file without labels is only for 'swarm predict'")
	errNotUTF8  = errors.New("the text is not UTF-8; save the file as CSV UTF-8")
)

// The values of Options.Task.
const (
	Classify = "classify"
	Regress  = "regress"
)

// openTable fills d with data for the mlp.
func openTable(ctx context.Context, o Options, d *Data) error {
	source, err := listTables(ctx, o.Path)
	if err != nil {
		return err
	}
	d.noteLeftOut(source.all, source.train, source.held)
	first := source.train[0]
	switch {
	case first.kind == kindImages && (o.Task == Regress || o.Kinds != nil):
		return fmt.Errorf("%s holds images with classes, so --task regress and --columns do not apply; leave them out", o.Path)
	case first.kind == kindImages || o.v1 || o.Inputs > 0 && o.Schema == nil:
		err = d.readNumbers(ctx, o, source)
	case o.Schema == nil && o.Task != Regress && o.Kinds == nil && first.looksLikePixels(ctx, o.Label) && d.readNumbers(ctx, o, source) == nil:
	default:
		err = d.readColumns(ctx, o, source)
	}
	if err != nil || o.Unlabelled {
		return err
	}
	return d.summariseLabels()
}

// looksLikePixels reports whether a CSV file's first rows are a label and a picture's bytes.
func (f file) looksLikePixels(ctx context.Context, label string) bool {
	s, err := f.layout(ctx, label)
	if err != nil {
		return false
	}
	areBytes := func(column int) bool {
		return !slices.ContainsFunc(s.sample, func(row sheetRow) bool {
			x, err := s.Parse(row.cell(column))
			return err != nil || x != float64(byte(int(x)))
		})
	}
	// The label may be bytes too, and so may the rows' numbers.
	n := len(slices.DeleteFunc(slices.Clone(s.columns), func(c int) bool { return !areBytes(c) || s.isRowNumber(c) }))
	others := len(slices.DeleteFunc(slices.Clone(s.columns), func(c int) bool { return areBytes(c) || s.isRowNumber(c) }))
	hasWordLabel := others == 1 && slices.ContainsFunc(s.columns, func(c int) bool { return !s.numeric[c] })
	return others == 0 && isImage(n-1) || hasWordLabel && isImage(n)
}

// readNumbers reads, into memory, rows whose every input is a number that needs nothing learnt
// but its scale: pictures, and tables as the first release took them.
func (d *Data) readNumbers(ctx context.Context, o Options, source tableSource) (err error) {
	t := newTable(o)
	var split int
	if o.Whole {
		err = d.readWhole(ctx, o, t, source)
	} else {
		split, err = d.readSplit(ctx, o, t, source)
	}
	if err != nil {
		return err
	}
	if !t.hasModel && !t.unlabelled {
		if len(t.classes) < 2 && !o.Whole {
			return errOneClass(o.Path, t.classes)
		}
		t.sortClasses()
	}
	if split == drawnSplit {
		split = t.drawHeldOut()
	}
	d.Format, d.Label, d.Columns, d.Classes = t.format, t.label, t.columns, t.classes
	d.Notes, d.Shape = append(d.Notes, t.notes...), t.shape()
	d.Format.Classes = max(1, len(t.classes))
	d.Fingerprint = digest(hashedFormat(d.Format), split, xxh3.Hash128(t.data))
	size := d.Format.MaxRecord()
	train, held := newRows(t.data[:split*size], size), newRows(t.data[split*size:], size)
	if held.Len() == 0 {
		return errTooShort(o.Path)
	}
	d.Eval = held
	if o.Whole {
		return nil
	}
	d.Train = train
	return d.measure(train, t.pixels)
}

func (t *table) readFiles(ctx context.Context, o Options, files, labels []file) (err error) {
	m := newMeter(ctx, o.Progress, files)
	for _, f := range files {
		if f.kind == kindImages {
			err = t.readIDX(m, f, labels)
		} else {
			err = t.readCSV(m, f, o.Label)
		}
		if err != nil {
			return err
		}
	}
	m.finish()
	return nil
}

// readWhole reads what is to be evaluated.
func (d *Data) readWhole(ctx context.Context, o Options, t *table, s tableSource) error {
	return t.readFiles(ctx, o, d.evaluated(s), s.labels)
}

// evaluated returns the files to evaluate on: of a folder with a test split, that split.
func (d *Data) evaluated(s tableSource) []file {
	if s.isFolder && s.held != nil {
		d.notef("using the test split, %s", describe(s.held))
		return s.held
	}
	return s.train
}

// readSplit reads the training rows, then the held-out ones, and returns where those begin.
func (d *Data) readSplit(ctx context.Context, o Options, t *table, s tableSource) (int, error) {
	if err := t.readFiles(ctx, o, s.train, s.labels); err != nil {
		return 0, err
	}
	n := t.len()
	if o.EvalPath != "" {
		held, err := listTables(ctx, o.EvalPath)
		if err != nil {
			return 0, err
		}
		return n, d.readWhole(ctx, o, t, held)
	}
	if s.held != nil {
		err := t.readFiles(ctx, o, s.held, s.labels)
		if !errors.Is(err, errNoLabels) || t.len() > n {
			return n, err
		}
		d.notef("%s has no labels, so a tenth of the training rows is held out", describe(s.held))
	}
	if n < 2 {
		return 0, errTooShort(o.Path)
	}
	if o.v1 {
		return int(heldOutFrom(int64(n))), nil
	}
	return drawnSplit, nil
}

// drawnSplit stands for the place where the held-out rows begin, while they are still among the others.
const drawnSplit = -1

func errTooShort(path string) error {
	return fmt.Errorf("%s is too short: rows are needed both to train on and to hold out; give more", path)
}

func errOneClass(path string, classes []string) error {
	return fmt.Errorf("every row of %s has the class %s; a classifier needs two or more, so name the column of classes with --label", path, listSome(classes))
}
