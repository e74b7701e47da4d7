package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A sheet's layout is judged from its first rows.
const (
	sampleBytes = 1 << 20
	sampleRows  = 200
	sampleCells = 20_000
)

// A sheet is the layout of a CSV file: its delimiter, header and columns.
type sheet struct {
	notation
	sample  []sheetRow // rows of data
	first   int        // the line where the data begins
	header  []string   // nil if there is none
	titles  int        // other rows above the data
	columns []int      // the cells that are in use; a spreadsheet may have empty margins
	numeric []bool     // by cell
	notes   []string
}

func (s *sheet) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// readHead returns the whole lines that r begins with.
func readHead(r *bufio.Reader) ([]byte, error) {
	head, err := r.Peek(r.Size())
	switch {
	case errors.Is(err, io.EOF):
		return head, nil
	case err != nil:
		return nil, err
	case bytes.Count(head, []byte{'\n'}) < 2:
		return nil, fmt.Errorf("its first two lines are longer than %d MiB; give fewer columns, or images as IDX", sampleBytes>>20)
	}
	return head[:bytes.LastIndexByte(head, '\n')+1], nil
}

// newSheet returns nil if head has no row of numbers. label may name a column.
func newSheet(head []byte, label string) *sheet {
	s, most := new(sheet), 0
	// The delimiter that gives the most numbers wins, and in a tie the earlier.
	for _, delimiter := range "\t;|, " {
		rows, numbers := sampleOf(head, delimiter)
		if delimiter == ' ' && most > 0 {
			break
		} else if numbers > most {
			s.delimiter, s.sample, most = delimiter, rows, numbers
		}
	}
	if most == 0 { // perhaps a single column
		s.delimiter = ';'
		s.sample, _ = sampleOf(head, s.delimiter)
	}
	width := s.usualWidth()
	if width == 0 {
		return nil
	}
	s.findNumericColumns(width)
	s.findHeader(width, label)
	if len(s.sample) == 0 {
		return nil
	}
	s.first = s.sample[0].line
	if s.titles > 0 {
		s.notef("the data begins on line %d, and text above it is skipped", s.first)
	}
	s.findColumns()
	for _, row := range s.sample {
		for _, cell := range row.cells {
			s.observe(cell)
		}
	}
	return s
}

// sampleOf returns the first rows, and how many numbers those of several cells hold.
func sampleOf(head []byte, delimiter rune) (rows []sheetRow, numbers int) {
	const leastRows = 20
	cells := 0
	_ = eachRow(bytes.NewReader(head), delimiter, func(row sheetRow) error {
		rows, cells = append(rows, sheetRow{row.line, slices.Clone(row.cells)}), cells+len(row.cells)
		if len(row.cells) > 1 {
			numbers += row.count(isNumber)
		}
		if len(rows) == sampleRows || cells > sampleCells && len(rows) >= leastRows {
			return io.EOF
		}
		return nil
	})
	return rows, numbers
}

// usualWidth returns how many cells most rows with a number fill.
func (s *sheet) usualWidth() (width int) {
	votes := map[int]int{}
	for _, row := range s.sample {
		if n := row.filled(); slices.ContainsFunc(row.cells, isNumber) {
			votes[n]++
			if votes[n] > votes[width] || votes[n] == votes[width] && n > width {
				width = n
			}
		}
	}
	return width
}

func (s *sheet) findNumericColumns(width int) {
	var lead []int // numbers less other cells
	for _, row := range s.sample {
		lead = append(lead, make([]int, max(0, len(row.cells)-len(lead)))...)
		if row.filled() < width || !slices.ContainsFunc(row.cells, isNumber) {
			continue
		}
		for i, cell := range row.cells {
			if isNumber(cell) {
				lead[i] += 2 // so that one number outweighs a header
			} else if cell != "" {
				lead[i]--
			}
		}
	}
	for _, n := range lead {
		s.numeric = append(s.numeric, n > 0)
	}
}

// findHeader takes titles and the header off the sample. The data begins at
// the first row that is mostly filled and has numbers where the others do.
func (s *sheet) findHeader(width int, label string) {
	var header sheetRow
	for ; len(s.sample) > 0; s.sample, s.titles = s.sample[1:], s.titles+1 {
		row := s.sample[0]
		wide := 2*row.filled() > width
		numbers := row.count(isNumber)
		isShortData := !wide && numbers > 0 && (header.cells != nil || numbers == row.filled())
		if isShortData || wide && !s.namesColumns(row, label) {
			break
		}
		if wide && row.filled() >= header.filled() {
			header = row
		}
	}
	s.header = header.cells
	if s.header != nil {
		s.titles--
	}
}

func (s *sheet) namesColumns(row sheetRow, label string) bool {
	words, numbers, counting := 0, 0, 0
	for i, cell := range row.cells {
		number := isNumber(cell)
		isLabelName := !number && cell != "" && (strings.EqualFold(cell, label) || labelRank(cell) == 0)
		if isLabelName && (s.numeric[i] || s.occurrences(i, cell) == 1) {
			return true
		}
		if number && cell == strconv.Itoa(counting) {
			counting++
		}
		if s.numeric[i] && number {
			numbers++
		} else if s.numeric[i] && cell != "" {
			words++
		}
	}
	// pandas names columns 0, 1, 2 and so on. Four such cells are hardly data.
	return words > numbers || counting >= 4 && counting == row.filled()
}

func (s *sheet) occurrences(column int, cell string) (n int) {
	for _, row := range s.sample {
		if row.cell(column) == cell {
			n++
		}
	}
	return n
}

// findColumns lists the cells that the header names or that many rows fill.
func (s *sheet) findColumns() {
	for i := range s.numeric {
		if s.name(i) != "" || 2*s.occurrences(i, "") < len(s.sample) {
			s.columns = append(s.columns, i)
		}
	}
}

func (s *sheet) name(column int) string { return sheetRow{cells: s.header}.cell(column) }

// title names a column in a message.
func (s *sheet) title(column int) string {
	if name := s.name(column); name != "" {
		return "column " + strconv.Quote(clip(name))
	}
	return "column " + strconv.Itoa(column+1)
}
