package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/cells"
)

// readCSV adds a file's rows to t.
func (t *table) readCSV(m *meter, f file, label string) error {
	// The file is read twice if the label has to be found from its values.
	var line int
	err := f.readLines(m, func(r *bufio.Reader) error {
		s, err := readSheet(r, label, t.v1)
		if err != nil {
			return err
		}
		roles, err := t.assignRoles(s, label, func(use func(sheetRow) error) error {
			return f.readLines(&meter{ctx: m.ctx}, func(r *bufio.Reader) error { return s.eachDataRow(r, use) })
		})
		if err != nil {
			return err
		}
		t.adopt(s, roles)
		for _, note := range s.notes {
			t.notes = append(t.notes, f.path+": "+note)
		}
		features := make([]float32, len(roles.inputs))
		return s.eachDataRow(r, func(row sheetRow) error {
			if err := t.addRow(s, roles, row, features); err != nil {
				line = row.line
				return err
			}
			return nil
		})
	})
	switch {
	case err == nil:
		return nil
	case line > 0:
		return fmt.Errorf("%s, line %d: %w", f.path, line, err)
	}
	return fmt.Errorf("%s: %w", f.path, err)
}

// readLines calls use with a table's text, in a reader that can peek at the rows which show its layout.
func (f file) readLines(m *meter, use func(*bufio.Reader) error) error {
	return f.read(m, func(r *bufio.Reader) error {
		text := unixLines(asUTF8(r))
		if f.isARFF {
			text = newARFFReader(text)
		}
		return use(bufio.NewReaderSize(text, int(min(sampleBytes, 1024*f.size))))
	})
}

func readSheet(r *bufio.Reader, label string, v1 bool) (*sheet, error) {
	head, err := readHead(r)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return nil, errors.New("it holds NUL bytes, so it is not plain text; save the file as CSV UTF-8")
	}
	s := newSheet(head, label, v1)
	switch {
	case s == nil || len(s.columns) == 0:
		return nil, errors.New("it has no rows of data; a table needs a row for each sample, with its inputs and its label in cells")
	case !utf8.ValidString(strings.Join(s.header, "")):
		return nil, fmt.Errorf("in the header, %w", errNotUTF8)
	}
	return s, nil
}

// eachDataRow passes over the titles and the header, which comes again where files were joined.
func (s *sheet) eachDataRow(r *bufio.Reader, use func(sheetRow) error) error {
	return eachRow(r, s.Delimiter, func(row sheetRow) error {
		row.cells[0] = strings.TrimPrefix(row.cells[0], "\uFEFF")
		if row.line < s.first || slices.Equal(row.cells, s.written) || row.cells[0] == "" && row.filled() == 0 {
			return nil
		}
		return use(row)
	})
}

// adopt takes the names of the columns from the first file.
func (t *table) adopt(s *sheet, r roles) {
	if t.len() > 0 || t.hasModel {
		return
	}
	t.pixels = isImage(len(r.inputs))
	if s.header == nil {
		return
	}
	if r.label >= 0 {
		t.label = s.name(r.label)
	}
	for _, column := range r.inputs {
		t.columns = append(t.columns, s.name(column))
	}
}

func (t *table) addRow(s *sheet, r roles, row sheetRow, features []float32) error {
	if err := s.checkLength(row); err != nil {
		return err
	}
	needed := r.inputs[len(r.inputs)-1] + 1
	if !t.unlabelled {
		needed = max(needed, r.label+1)
	}
	if len(row.cells) < needed {
		return fmt.Errorf("it has %d of %d cells, and %s is empty; fill it in, or remove the row", len(row.cells), needed, s.title(needed-1))
	}
	for i, column := range r.inputs {
		cell := row.cell(column)
		x, err := s.Parse(cell)
		switch {
		case err == nil:
			features[i] = float32(x)
		case cell == "":
			return fmt.Errorf("%s is empty; fill it in, or remove the row", s.title(column))
		case !errors.Is(err, cells.ErrNotNumber):
			return fmt.Errorf("in %s, %w", s.title(column), err)
		default:
			return fmt.Errorf("%s has %q, which is not a finite number; mend it, or remove the row", s.title(column), clip(cell))
		}
	}
	if t.unlabelled {
		return t.addFloats("", features)
	}
	label, err := s.className(row.cell(r.label), r.label)
	if err != nil {
		return err
	}
	return t.addFloats(label, features)
}

func (s *sheet) checkLength(row sheetRow) error {
	if last := len(row.cells) - 1; last > s.columns[len(s.columns)-1] {
		return fmt.Errorf("it has %d cells, and other rows have %d; remove %q, or put a cell that holds a %q in quotes",
			last+1, s.columns[len(s.columns)-1]+1, clip(row.cells[last]), s.Delimiter)
	}
	return nil
}

// className returns the class that a cell of a column names.
func (s *sheet) className(label string, column int) (string, error) {
	if label == "" {
		return "", fmt.Errorf("the label, %s, is empty; fill it in, or remove the row", s.title(column))
	}
	if _, plain := cells.SmallInteger(label); plain || !s.numeric[column] {
		return label, nil
	}
	if x, err := s.Parse(label); err == nil {
		return strconv.FormatFloat(x, 'f', -1, 64), nil
	}
	// Among numbers, a letter or a common word is a class too: "A", "10+".
	if utf8.RuneCountInString(label) > 1 && s.occurrences(column, label) < 2 {
		return "", fmt.Errorf("the label is %q, and the other labels are numbers; mend it, or remove the row", clip(label))
	}
	return label, nil
}
