package dataset

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/schema"
)

// maxStoredBytes bounds a table's records, which categories can make far larger than its file.
const maxStoredBytes = 64 << 30

// errNeedsFloats says that a table begun as bytes has an input that is no byte.
var errNeedsFloats = errors.New("the table needs floats")

// A finding counts rows, and keeps the first one's line.
type finding struct{ rows, line int }

func (f *finding) add(line int) {
	if f.rows == 0 {
		f.line = line
	}
	f.rows++
}

func (f finding) String() string {
	return fmt.Sprintf("%s, the first on line %d", counted(f.rows, "row"), f.line)
}

// An encoding is one attempt to write a table's records.
type encoding struct {
	*columnReader
	format          records.Format
	sides           [2]spool // These are the training rows, and the held-out ones.
	notes, warnings []string
	inputs          []float32
	record          []byte
}

// encode writes inputs as bytes if all fit, since that is a quarter of the traffic.
func (r *columnReader) encode() error {
	inputs := r.schema.Inputs()
	format := records.Format{Inputs: len(inputs), Classes: max(1, len(r.classes.classes)), Floats: r.regress, Regression: r.regress}
	var rows int64
	for _, f := range slices.Concat(r.train, r.held) {
		for _, use := range f.labels {
			rows += use.rows
		}
	}
	if 4*rows*int64(len(inputs)) > maxStoredBytes {
		return fmt.Errorf("%s: its %d rows of %d inputs would take more than %s, which is the limit; use part of it, or leave out columns with --columns NAME=ignore",
			r.o.Path, rows, len(inputs), humanize.IBytes(maxStoredBytes))
	}
	read := r.meter.done
	err := (&encoding{columnReader: r, format: format}).run()
	if errors.Is(err, errNeedsFloats) {
		r.meter.done, format.Floats = read, true
		err = (&encoding{columnReader: r, format: format}).run()
	}
	d := r.d
	if err != nil || r.o.Whole {
		return err
	}
	if err := d.measure(d.Train, false); err != nil {
		return err
	}
	for i, input := range inputs {
		if input.Bounded {
			d.Std[i] = 1
		}
	}
	return nil
}

func (e *encoding) run() error {
	defer e.sides[0].discard()
	defer e.sides[1].discard()
	split := newDraw(e.counts)
	for _, f := range slices.Concat(e.train, e.held) {
		if err := e.addFile(f, split); err != nil {
			return err
		}
	}
	d, size := e.d, e.format.MaxRecord()
	hash := e.sides[0].hash
	if _, err := io.Copy(&hash, e.sides[1].reader()); err != nil {
		return err
	}
	if e.sides[1].size == 0 && len(e.warnings) > 0 {
		return fmt.Errorf("no row is left to score: %s", e.warnings[0])
	} else if e.sides[1].size == 0 || e.sides[0].size == 0 && !e.o.Whole {
		return errTooShort(e.o.Path)
	}
	d.Format, d.Schema, d.Classes, d.Label = e.format, e.schema, e.classes.classes, e.schema[e.label].Name
	d.Fingerprint = digest(hashedFormat(d.Format), int(e.sides[0].size/int64(size)), hash.Sum128())
	d.Notes, d.Warnings = append(d.Notes, e.notes...), append(d.Warnings, e.warnings...)
	d.Columns = inputNames(e.schema)
	for i, set := range []*Set{&d.Train, &d.Eval} {
		if e.sides[i].size == 0 {
			continue
		}
		stored, err := seal(summary{}, &e.sides[i], new(spool), "")
		if err != nil {
			return err
		}
		d.open, *set = append(d.open, stored), storedRows{numbers(stored.BodyBytes / int64(size)), stored.body, size}
	}
	if e.held == nil && !e.o.Whole {
		d.notef("%d of %d rows are held out, drawn from the whole table; --eval-data gives others", d.Eval.Len(), d.Train.Len()+d.Eval.Len())
	}
	return nil
}

// inputNames returns nil for a table with no header, whose inputs are all plain numbers.
// An earlier swarm reads a model's inputs by these names, and so refuses any that it would misread.
func inputNames(s schema.Schema) (names []string) {
	isPlain := !slices.ContainsFunc(s, func(c schema.Column) bool { return c.Name != "" || c.Kind != schema.Number && c.Kind != schema.Label })
	for _, input := range s.Inputs() {
		if !isPlain {
			names = append(names, input.Name)
		}
	}
	return names
}

func (e *encoding) addFile(f *sheetFile, split *draw) error {
	encoder, needed := schema.NewEncoder(e.schema, f.profiles), 0
	for i, c := range e.schema {
		if c.IsInput() {
			needed = max(needed, f.places[i])
		}
	}
	var unreadable finding
	unlabelled, err := e.eachLabelled(f, split, func(row labelled) (err error) {
		e.record = binary.LittleEndian.AppendUint16(e.record[:0], row.class)
		if e.regress {
			x, ok, err := e.schema[e.label].Quantity(row.matched[e.label], &f.Notation)
			switch {
			case e.o.Unlabelled:
			case err != nil:
				return fmt.Errorf("in the label, %w", err)
			case !ok:
				unreadable.add(row.line)
				return nil
			}
			e.record = binary.LittleEndian.AppendUint32(e.record[:0], math.Float32bits(float32(x)))
		}
		e.inputs, err = encoder.Append(e.inputs[:0], row.matched, row.line, &f.Notation)
		return cmp.Or(f.checkCells(row.sheetRow, needed), err, e.write(row.isHeld || e.o.Whole))
	})
	notes, warnings := encoder.Findings()
	label := e.schema.Title(e.label)
	if unreadable.rows > 0 {
		warnings = slices.Insert(warnings, 0, fmt.Sprintf("left out, since the label, %s, is not a number: %v", label, unreadable))
	}
	if unlabelled.rows > 0 {
		warnings = append(warnings, fmt.Sprintf("left out, since the label, %s, is missing: %v", label, unlabelled))
	}
	if f.swallowing.rows > 0 {
		warnings = append(warnings, fmt.Sprintf("a cell seems to have swallowed the rows below it, so look for a quote that is not closed: %v", f.swallowing))
	}
	if f.footer > 0 {
		notes = append(notes, fmt.Sprintf("totals or remarks from line %d on are skipped", f.footer))
	}
	for _, note := range slices.Concat(f.notes, notes) {
		e.notes = append(e.notes, f.path+": "+note)
	}
	for _, warning := range warnings {
		e.warnings = append(e.warnings, f.path+": "+warning)
	}
	return err
}

// write completes the record with the inputs.
func (e *encoding) write(isHeld bool) error {
	for _, x := range e.inputs {
		switch {
		case e.format.Floats:
			e.record = binary.LittleEndian.AppendUint32(e.record, math.Float32bits(x))
		case float32(byte(int32(x))) == x:
			e.record = append(e.record, byte(x))
		default:
			return errNeedsFloats
		}
	}
	side := &e.sides[0]
	if isHeld {
		side = &e.sides[1]
	}
	_, err := side.Write(e.record)
	return err
}

// checkCells refuses a row that ends before a column, since a lost cell moves those after it.
// Some files leave out all empty cells at the ends of rows, and that shows in several of them.
func (s *sheet) checkCells(row sheetRow, column int) error {
	const several = 3
	if row.width > column {
		return nil
	}
	short := 0
	for _, other := range s.sample {
		if other.width <= s.columns[len(s.columns)-1] {
			short++
		}
	}
	if short >= several {
		return nil
	}
	return fmt.Errorf("it has %d of %d cells, and ends before %s; mend it, or remove the row", row.width, s.columns[len(s.columns)-1]+1, s.title(column))
}
