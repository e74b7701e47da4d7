package dataset

import (
	"slices"
	"strconv"
	"strings"

	"github.com/swarm/swarm/internal/data/cells"
)

// findHeader takes titles and the header off the sample. The data begins at
// the first row that is mostly filled and has numbers where the others do.
func (s *sheet) findHeader(width int, label string) {
	var header sheetRow
	for ; len(s.sample) > 0; s.sample, s.titles = s.sample[1:], s.titles+1 {
		row := s.sample[0]
		wide := 2*row.filled() > width
		numbers := row.count(cells.IsNumber)
		isShortData := !wide && numbers > 0 && (header.cells != nil || numbers == row.filled())
		if !s.v1 && header.filled() >= width && row.filled() < header.filled() && row.width >= len(header.cells) {
			break // Under a full header, a row with gaps is data.
		}
		if !s.v1 && wide && row.filled() > header.filled() && s.beginsWithScale() {
			s.notef("the numbers on line %d are taken as the names of columns", row.line)
		} else if isShortData || wide && !s.namesColumns(row, label) {
			break
		}
		if wide && s.isBetterHeader(row, header, label) {
			header = row
		}
	}
	s.header = header.cells
	if s.header != nil {
		s.titles--
	}
}

// isBetterHeader compares a row of words with one above it. Titles and the headings of groups come
// before the names, and units after them. All three have fewer different cells, as a rule.
func (s *sheet) isBetterHeader(row, above sheetRow, label string) bool {
	const widestTitle = 2
	hasLabel := func(r sheetRow) bool { return label != "" && indexOfName(r.cells, label) >= 0 }
	switch {
	case s.v1:
		return row.filled() >= above.filled()
	case hasLabel(row) != hasLabel(above) && row.filled() >= above.filled():
		return hasLabel(row)
	case row.different() != above.different():
		return row.different() > above.different()
	}
	return row.line > above.line+1 || above.filled() <= widestTitle
}

// indexOfName returns the first of names that is name, whatever its letter case and spacing, or -1.
func indexOfName(names []string, name string) int {
	key := cells.Key(name)
	return slices.IndexFunc(names, func(other string) bool { return cells.Key(other) == key })
}

// findHeaderOfWords takes the first row as the header where numbers cannot tell: if it is
// full, and its words are in none of the rows below, whose own words repeat.
func (s *sheet) findHeaderOfWords(width int) {
	if len(s.sample) < 2 || s.sample[0].filled() < width {
		return
	}
	first, evidence := s.sample[0], 0
	for i, cell := range first.cells {
		switch {
		case s.numeric[i] && cells.IsNumber(cell) && !s.allWords:
			evidence -= 2
		case s.numeric[i] || cell == "":
		case s.occurrences(i, cell) > 1:
			return
		case s.hasRepeats(i):
			evidence++
		}
	}
	if evidence > 0 {
		s.header, s.sample = first.cells, s.sample[1:]
	}
}

// alignHeader moves a header that has no cell above the rows' names, as R's write.table leaves it.
func (s *sheet) alignHeader() {
	isLonger := func(row sheetRow) bool {
		return len(row.cells) == len(s.header)+1 && s.occurrences(0, row.cells[0]) == 1
	}
	if s.header != nil && s.header[0] != "" && len(s.sample) > 2 && !slices.ContainsFunc(s.sample, func(row sheetRow) bool { return !isLonger(row) }) {
		s.header = slices.Insert(slices.Clone(s.header), 0, "")
	}
}

// unquoteHeader takes off single quotes that every name has. They mean nothing in CSV.
func (s *sheet) unquoteHeader() {
	names := slices.Clone(s.header)
	for i, name := range names {
		inner, opens := strings.CutPrefix(name, "'")
		inner, closes := strings.CutSuffix(inner, "'")
		if name != "" && (!opens || !closes) {
			return
		}
		names[i] = inner
	}
	s.header = names
}

func (s *sheet) namesColumns(row sheetRow, label string) bool {
	words, numbers, counting := 0, 0, 0
	for i, cell := range row.cells {
		number := cells.IsNumber(cell)
		isLabelName := !number && cell != "" && (strings.EqualFold(cell, label) || labelRank(cell) == 0)
		if isLabelName && (s.numeric[i] || s.occurrences(i, cell) == 1) {
			return true
		}
		if number && cell == strconv.Itoa(counting) {
			counting++
		}
		if s.numeric[i] && number {
			numbers++
		} else if s.numeric[i] && s.isWord(cell) {
			words++
		}
	}
	// pandas names columns 0, 1, 2 and so on. Four such cells are hardly data.
	return words > numbers || counting >= 4 && counting == row.filled()
}
