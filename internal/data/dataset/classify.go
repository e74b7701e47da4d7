package dataset

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"
)

var (
	errNoLabels = errors.New("a file without labels is only for 'swarm predict'")
	errNotUTF8  = errors.New("the text is not UTF-8; save the file as CSV UTF-8")
)

// openTable fills d with data for a classifier.
func openTable(ctx context.Context, o Options, d *Data) error {
	t := newTable(o)
	source, err := listTables(ctx, o.Path)
	if err != nil {
		return err
	}
	d.noteLeftOut(source.all, source.train, source.held)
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
			return fmt.Errorf("every row of %s has the class %s; a classifier needs two or more, so name the column of classes with --label", o.Path, listSome(t.classes))
		}
		t.sortClasses()
	}
	d.Format, d.Label, d.Columns, d.Classes = t.format, t.label, t.columns, t.classes
	d.Notes = append(d.Notes, t.notes...)
	d.Format.Classes = max(1, len(t.classes))
	d.Fingerprint = digest(hashedFormat(d.Format), split, xxh3.Hash128(t.data))
	size := d.Format.MaxRecord()
	train, held := newRows(t.data[:split*size], size), newRows(t.data[split*size:], size)
	d.Eval = held
	if o.Whole {
		return nil
	}
	d.Train = train
	d.noteUnevenSplit(train, held)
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

// readWhole reads what is to be evaluated: of a folder with a test split, that split.
func (d *Data) readWhole(ctx context.Context, o Options, t *table, s tableSource) error {
	if s.isFolder && s.held != nil {
		d.notef("using the test split, %s", describe(s.held))
		s.train = s.held
	}
	return t.readFiles(ctx, o, s.train, s.labels)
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
		d.notef("%s has no labels, so the last tenth of the training rows is held out", describe(s.held))
	}
	if n < 2 {
		return 0, fmt.Errorf("%s is too short: it has one row, and one is needed to train on and one to hold out; give more", o.Path)
	}
	return int(heldOutFrom(int64(n))), nil
}

// noteUnevenSplit warns of a table that is sorted by class, or has stray labels.
func (d *Data) noteUnevenSplit(train, held rows) {
	counts := make([][2]int64, len(d.Classes))
	for side, set := range []rows{train, held} {
		for i := range int(set.Len()) {
			counts[binary.LittleEndian.Uint16(set.row(i))][side]++
		}
	}
	var rare []string
	for class, n := range counts {
		if held.Len() >= 10 && n[1] == held.Len() && 2*n[0] < train.Len() {
			d.notef("every held-out row has the class %q; if the rows are sorted by class, shuffle them or give --eval-data", d.Classes[class])
		} else if n[0] == 0 || n[0]+n[1] == 1 && train.Len() > 5*int64(len(counts)) {
			rare = append(rare, d.Classes[class])
		}
	}
	if rare != nil {
		d.notef("classes with one training row or none: %s; check their spelling, and that the rows are shuffled", listSome(rare))
	}
}
