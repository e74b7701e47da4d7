package dataset

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

// A sheetRow is a row of a CSV file.
type sheetRow struct {
	line  int
	cells []string // trimmed, and without empty ones at the end
	width int      // It counts those empty ones too.
}

func (r sheetRow) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

func (r sheetRow) count(match func(string) bool) (n int) {
	for _, cell := range r.cells {
		if match(cell) {
			n++
		}
	}
	return n
}

func (r sheetRow) filled() int { return r.count(func(cell string) bool { return cell != "" }) }

// different counts the distinct values among the filled cells.
func (r sheetRow) different() int {
	return sheetRow{cells: slices.Compact(slices.Sorted(slices.Values(r.cells)))}.filled()
}

// eachRow calls use with the rows that are not empty. Their cells are reused.
func eachRow(r io.Reader, delimiter rune, use func(sheetRow) error) error {
	if delimiter == ' ' { // Any run of spaces and tabs is then one delimiter.
		r = tabsAsSpaces{r}
	}
	lines := &lineCounter{r: r}
	reader := csv.NewReader(lines)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = delimiter, -1, true
	reader.LazyQuotes, reader.TrimLeadingSpace = true, delimiter != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		lines.advance(reader.InputOffset())
		used := 0
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
			if cells[i] != "" {
				used = i + 1
			}
		}
		if line, _ := reader.FieldPos(0); used > 0 {
			if err := use(sheetRow{line, cells[:used], len(cells)}); err != nil {
				return err
			}
		}
	}
}

type tabsAsSpaces struct{ r io.Reader }

func (t tabsAsSpaces) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	for i, b := range p[:n] {
		if b == '\t' {
			p[i] = ' '
		}
	}
	return n, err
}
