package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/swarm/swarm/internal/data/cells"
)

// A sheet's layout is judged from its first rows.
const (
	sampleBytes = 1 << 20
	sampleRows  = 200
	sampleCells = 20_000
)

// A sheet is the layout of a CSV file: its delimiter, header and columns.
type sheet struct {
	cells.Notation
	sample  []sheetRow // rows of data
	first   int        // the line where the data begins
	header  []string   // nil if there is none
	written []string   // the header as the file spells it
	titles  int        // other rows above the data
	columns []int      // the cells that are in use; a spreadsheet may have empty margins
	numeric []bool     // by cell
	notes   []string

	// v1 finds the layout as the first release did, which knew only of complete rows of numbers.
	v1       bool
	allWords bool // No row has a number.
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

// newSheet returns nil if head has no rows of data. label may name a column.
func newSheet(head []byte, label string, v1 bool) *sheet {
	s, most := &sheet{v1: v1}, 0
	// The delimiter that gives the most numbers wins, and in a tie the earlier.
	for _, delimiter := range "\t;|, " {
		rows, numbers := sampleOf(head, delimiter)
		if delimiter == ' ' && most > 0 {
			break
		} else if numbers > most {
			s.Delimiter, s.sample, most = delimiter, rows, numbers
		}
	}
	if !v1 && s.Delimiter == '\t' && s.isPadded() {
		s.Delimiter = ' '
		s.sample, most = sampleOf(head, ' ')
	}
	if !v1 && (most == 0 || s.Delimiter == ' ') {
		most += s.findRegularDelimiter(head, most)
	}
	if most == 0 { // perhaps a single column
		s.Delimiter = ';'
		s.sample, _ = sampleOf(head, s.Delimiter)
	}
	width := s.usualWidth()
	if width == 0 {
		return nil
	}
	s.findNumericColumns(width)
	s.findHeader(width, label)
	if !v1 && s.header == nil {
		s.findHeaderOfWords(width)
	}
	if len(s.sample) == 0 {
		return nil
	}
	s.first = s.sample[0].line
	if s.titles > 0 {
		s.notef("the data begins on line %d, and text above it is skipped", s.first)
	}
	s.written = s.header
	if !v1 {
		s.alignHeader()
		s.unquoteHeader()
	}
	s.findColumns()
	for _, row := range s.sample {
		for _, cell := range row.cells {
			s.Observe(cell)
		}
	}
	return s
}

// sampleOf returns the first rows, and how many numbers those of several cells hold.
func sampleOf(head []byte, delimiter rune) (rows []sheetRow, numbers int) {
	const leastRows = 20
	seen := 0
	_ = eachRow(bytes.NewReader(head), delimiter, func(row sheetRow) error {
		rows, seen = append(rows, sheetRow{row.line, slices.Clone(row.cells), row.width}), seen+len(row.cells)
		if len(row.cells) > 1 {
			numbers += row.count(cells.IsNumber)
		}
		if len(rows) == sampleRows || seen > sampleCells && len(rows) >= leastRows {
			return io.EOF
		}
		return nil
	})
	return rows, numbers
}

// isPadded reports whether some rows have doubled tabs to line up their numbers, and not to leave a cell empty.
func (s *sheet) isPadded() (padded bool) {
	for _, row := range s.sample {
		if row.count(cells.IsNumber) != s.sample[0].filled() || row.filled() != s.sample[0].filled() {
			return false
		}
		padded = padded || len(row.cells) != len(s.sample[0].cells)
	}
	return padded
}

// findRegularDelimiter looks for one that gives nearly all rows the same number of cells, as in a
// table of words. It returns 1 if it takes one. Spaces are kept if most cells between them are numbers.
func (s *sheet) findRegularDelimiter(head []byte, numbersBetweenSpaces int) int {
	const leastRows = 3
	all, widest := 0, 1
	for _, row := range s.sample {
		all += len(row.cells)
	}
	if 2*numbersBetweenSpaces > all {
		return 0
	}
	for _, delimiter := range "\t;|," {
		rows, _ := sampleOf(head, delimiter)
		votes := map[int]int{}
		for _, row := range rows {
			votes[row.width]++
			if 5*votes[row.width] >= 4*len(rows) && len(rows) >= leastRows && row.width > widest {
				s.Delimiter, s.sample, s.allWords, widest = delimiter, rows, true, row.width
			}
		}
	}
	return min(widest-1, 1)
}

// isData reports whether a row can be one of data. Titles have no numbers, in a table that has any.
func (s *sheet) isData(row sheetRow) bool {
	return s.allWords || slices.ContainsFunc(row.cells, cells.IsNumber)
}

// isWord reports whether a cell that is no number speaks against its column being one of numbers.
func (s *sheet) isWord(cell string) bool {
	if s.v1 {
		return cell != ""
	}
	_, err := (&cells.Notation{}).Amount(cell)
	return !cells.MayBeMissing(cell) && errors.Is(err, cells.ErrNotNumber)
}

// usualWidth returns how many cells most rows of data fill.
func (s *sheet) usualWidth() (width int) {
	votes := map[int]int{}
	for _, row := range s.sample {
		if n := row.filled(); s.isData(row) {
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
		if row.filled() < width || !s.isData(row) {
			continue
		}
		for i, cell := range row.cells {
			if cells.IsNumber(cell) {
				lead[i] += 2 // so that one number outweighs a header
			} else if s.isWord(cell) {
				lead[i]--
			}
		}
	}
	for _, n := range lead {
		s.numeric = append(s.numeric, n > 0)
	}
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
