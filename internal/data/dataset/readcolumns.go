package dataset

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/swarm/swarm/internal/data/cells"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/schema"
)

// A table of any columns is read in three passes, none of which keeps its rows in memory:
//
//	profile  counts what each column holds, which decides its kind, the task and the held-out rows (in profile.go)
//	fit      learns means and categories from the training rows
//	encode   writes each row's record (in encode.go)

const maxColumns = 1 << 17

// A columnReader holds what the passes share.
type columnReader struct {
	o           Options
	d           *Data
	meter       *meter
	train, held []*sheetFile // Without held files, a tenth of the training rows is drawn.

	schema  schema.Schema
	label   int      // It is the label's place in the schema.
	choices []string // By column, these are what --columns says.
	reasons []string // By column, these are for the description.

	classes *table // It numbers the classes, and holds no rows.
	regress bool
	counts  []int64 // These are the training files' rows in each class. A regression has one class.
}

func (d *Data) readColumns(ctx context.Context, o Options, source tableSource) error {
	r := &columnReader{o: o, d: d, schema: o.Schema, classes: newTable(o), regress: o.Schema != nil && o.Classes == nil}
	if err := r.openFiles(ctx, source); err != nil {
		return err
	}
	var files []file
	for _, f := range slices.Concat(r.train, r.held) {
		files = append(files, f.file, f.file, f.file)
	}
	r.meter = newMeter(ctx, o.Progress, files)
	steps := []func() error{r.profile, r.decide, r.checkInputs, r.findClasses, r.fit, r.encode}
	if o.Schema != nil {
		steps = []func() error{r.checkInputs, r.profile, r.findClasses, r.encode}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	r.meter.finish()
	return nil
}

func (r *columnReader) openFiles(ctx context.Context, source tableSource) (err error) {
	if r.o.Whole {
		source = tableSource{train: r.d.evaluated(source)}
	}
	r.train, err = r.openSheets(ctx, source.train, false)
	if err != nil {
		return err
	}
	if r.o.EvalPath != "" && !r.o.Whole {
		other, err := listTables(ctx, r.o.EvalPath)
		if err == nil {
			r.held, err = r.openSheets(ctx, r.d.evaluated(other), false)
		}
		return err
	}
	r.held, err = r.openSheets(ctx, source.held, true)
	if errors.Is(err, errNoLabels) {
		r.d.notef("%s has no labels, so a tenth of the training rows is held out", describe(source.held))
		return nil
	}
	return err
}

func (r *columnReader) openSheets(ctx context.Context, files []file, isOwnTest bool) (sheets []*sheetFile, err error) {
	for _, f := range files {
		s, err := f.layout(ctx, r.o.Label)
		if err != nil {
			return nil, err
		}
		sheet := &sheetFile{file: f, sheet: s, labels: map[string]*labelUse{}}
		if r.schema == nil {
			err = r.begin(ctx, sheet)
		} else {
			r.label = slices.IndexFunc(r.schema, func(c schema.Column) bool { return c.Kind == schema.Label })
			err = sheet.match(r.schema, r.o.Label)
		}
		if err == nil && !r.o.Unlabelled && (sheet.places[r.label] < 0 || isOwnTest && !sheet.hasValues(sheet.places[r.label])) {
			err = fmt.Errorf("it has no column of labels, and %w", errNoLabels)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
		sheets = append(sheets, sheet)
	}
	return sheets, nil
}

func (s *sheet) hasValues(column int) bool {
	return slices.ContainsFunc(s.sample, func(row sheetRow) bool { return !cells.IsMissing(row.cell(column)) })
}

// begin takes the columns from the first file, and finds the label among them.
func (r *columnReader) begin(ctx context.Context, f *sheetFile) error {
	if len(f.columns) > maxColumns {
		return fmt.Errorf("it has %d columns, and the limit is %d; give fewer", len(f.columns), maxColumns)
	}
	label, err := r.classes.namedLabel(f.sheet, r.o.Label)
	if label < 0 && err == nil {
		label, err = r.classes.guessLabel(f.sheet, slices.DeleteFunc(slices.Clone(f.columns), f.isRowNumber), func(use func(sheetRow) error) error {
			return f.readLines(&meter{ctx: ctx}, func(lines *bufio.Reader) error { return f.eachDataRow(lines, use) })
		})
	}
	if err != nil {
		return err
	}
	var names []string
	for _, place := range f.columns {
		names = append(names, f.sheet.name(place))
		r.schema = append(r.schema, schema.Column{Name: f.sheet.name(place), Kind: schema.Number})
	}
	f.places, r.label = f.columns, slices.Index(f.columns, label)
	r.schema[r.label].Kind = schema.Label
	r.choices, err = schema.ParseChoices(r.o.Kinds, names)
	if err == nil && r.choices[r.label] != "" {
		err = fmt.Errorf("--columns names the label, %s; --task says how that is read", r.schema.Title(r.label))
	}
	return err
}

// A labelled is a row with its label, and the side of the split that it falls on.
type labelled struct {
	sheetRow
	matched []string
	class   uint16
	isHeld  bool
}

// eachLabelled calls use with each row of a file that has a label, and counts the others. split must see the training files in order.
func (r *columnReader) eachLabelled(f *sheetFile, split *draw, use func(labelled) error) (unlabelled finding, err error) {
	isHeld := slices.Contains(r.held, f)
	err = f.each(r.meter, func(row sheetRow, matched []string) error {
		if !r.hasLabel(matched) {
			unlabelled.add(row.line)
			return f.checkCells(row, f.places[r.label])
		}
		l := labelled{sheetRow: row, matched: matched, isHeld: isHeld}
		if known := f.labels[matched[r.label]]; known != nil {
			l.class = known.class
		} else if !r.regress && !r.o.Unlabelled {
			return errors.New("the file has changed while it was read; start again")
		}
		if r.held == nil && !r.o.Whole {
			l.isHeld = split.holdsOut(int(l.class))
		}
		return use(l)
	})
	return unlabelled, err
}

func (r *columnReader) fit() error {
	fitter, split := schema.NewFitter(r.schema), newDraw(r.counts)
	for _, f := range r.train {
		_, err := r.eachLabelled(f, split, func(row labelled) error {
			if !row.isHeld {
				fitter.Add(row.matched, &f.Notation)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	r.schema = fitter.Schema()
	labelFlags := "--label COLUMN, --task regress"
	r.reasons[r.label] = fmt.Sprint(len(r.classes.classes), " classes")
	if r.regress {
		r.reasons[r.label], labelFlags = "a quantity to estimate", "--label COLUMN, --task classify"
	}
	description := r.schema.Describe(r.reasons, labelFlags)
	switch n := len(r.schema.Inputs()); {
	case n == 0:
		return fmt.Errorf("%s has no column of inputs; give some beside the label, separated by commas, semicolons or tabs:\n%s", r.o.Path, description)
	case n > records.MaxInputs:
		return fmt.Errorf("%s: its columns give %d inputs, and the limit is %d; leave some out with --columns NAME=ignore", r.o.Path, n, records.MaxInputs)
	}
	r.d.notef("the columns of %s:\n%s", r.o.Path, description)
	return nil
}
