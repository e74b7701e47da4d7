package dataset

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/swarm/swarm/internal/data/cells"
	"github.com/swarm/swarm/internal/data/schema"
)

// A sheetFile is a CSV file whose cells have been matched to a schema's columns.
type sheetFile struct {
	file
	*sheet
	places   []int // For each column, this is its cell in a row, or -1 if the file lacks it.
	profiles []schema.Profile
	labels   map[string]*labelUse // These are by their exact spelling.
	footer   int                  // It is the line of the first remark or total below the data, or 0.

	swallowing finding // These rows have a cell that seems to hold further rows.
}

type labelUse struct {
	rows  int64
	line  int // It is that of the first row.
	class uint16
}

func (f file) layout(ctx context.Context, label string) (s *sheet, err error) {
	err = f.readLines(&meter{ctx: ctx}, func(r *bufio.Reader) error {
		s, err = readSheet(r, label, false)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", f.path, err)
	}
	return s, err
}

// match finds a schema's columns by name or, where either side has no header, by place.
// label is the value of --label, if it differs from the schema's.
func (f *sheetFile) match(columns schema.Schema, label string) error {
	labelAt := slices.IndexFunc(columns, func(c schema.Column) bool { return c.Kind == schema.Label })
	if f.header == nil || !slices.ContainsFunc(columns, func(c schema.Column) bool { return c.Name != "" }) {
		return f.matchByPlace(columns, labelAt, label)
	}
	byName := map[string][]int{}
	for _, place := range f.columns {
		key := cells.Key(f.sheet.name(place))
		byName[key] = append(byName[key], place)
	}
	take := func(name string) int {
		found := byName[cells.Key(name)]
		if len(found) == 0 {
			return -1
		}
		byName[cells.Key(name)] = found[1:]
		return found[0]
	}
	f.places = make([]int, len(columns))
	for i, c := range columns {
		f.places[i] = take(c.Name)
	}
	if named := take(label); label != "" && named >= 0 {
		f.places[labelAt] = named
	}
	others := without(f.columns, f.places...)
	if len(others) == 1 && f.places[labelAt] < 0 && !f.isRowNumber(others[0]) {
		f.notef("%s is taken as the label, for want of %s", f.title(others[0]), columns.Title(labelAt))
		f.places[labelAt], others = others[0], nil
	}
	if len(others) > 0 {
		var names []string
		for _, place := range others {
			names = append(names, f.sheet.name(place))
		}
		f.notef("columns that the model does not know, and that are not read: %s", listSome(names))
	}
	return nil
}

// matchByPlace tries all the columns, and then fewer. Of the orders that have the file's
// width, it takes the first in which numbers stand where numbers belong.
func (f *sheetFile) matchByPlace(columns schema.Schema, labelAt int, label string) error {
	var all, inputs []int
	for i, c := range columns {
		all = append(all, i)
		if c.IsInput() {
			inputs = append(inputs, i)
		}
	}
	orders := [][]int{all, without(all, labelAt), inputs, slices.Concat(inputs, []int{labelAt}), slices.Concat([]int{labelAt}, inputs)}
	if n, err := strconv.Atoi(label); err == nil && n >= 1 && n <= len(all) {
		orders = slices.Insert(orders, 0, slices.Insert(without(all, labelAt), n-1, labelAt))
	}
	orders = slices.DeleteFunc(orders, func(order []int) bool { return len(order) != len(f.columns) })
	if len(orders) == 0 {
		return fmt.Errorf("it has %d columns, and the model takes %d, or %d without the label; give data like that it was trained on", len(f.columns), len(all), len(all)-1)
	}
	best := slices.IndexFunc(orders, func(order []int) bool {
		for k, i := range order {
			if columns[i].Kind == schema.Number && columns[i].Unit == "" && !f.numeric[f.columns[k]] && f.isWord(f.sample[0].cell(f.columns[k])) {
				return false
			}
		}
		return true
	})
	f.places = slices.Repeat([]int{-1}, len(columns))
	for k, i := range orders[max(best, 0)] {
		f.places[i] = f.columns[k]
	}
	return nil
}

// each calls use with the cells of each row of data, in the order of the schema's columns.
// Totals and remarks below the data are passed over.
func (f *sheetFile) each(m *meter, use func(row sheetRow, matched []string) error) error {
	const maxFooter = 20
	matched := make([]string, len(f.places))
	line := 0
	pass := func(row sheetRow) error {
		for i, place := range f.places {
			matched[i] = ""
			if place >= 0 {
				matched[i] = row.cell(place)
			}
		}
		err := f.checkLength(row)
		if err == nil {
			err = use(row, matched)
		}
		if err != nil {
			line = row.line
		}
		return err
	}
	var waiting []sheetRow // These are a footer, unless more data follows them.
	err := f.readLines(m, func(r *bufio.Reader) error {
		return f.eachDataRow(r, func(row sheetRow) error {
			if len(waiting) < maxFooter && f.mayBeFooter(row) {
				waiting = append(waiting, sheetRow{row.line, slices.Clone(row.cells), row.width})
				return nil
			}
			for _, earlier := range waiting {
				if err := pass(earlier); err != nil {
					return err
				}
			}
			waiting = waiting[:0]
			return pass(row)
		})
	})
	if len(waiting) > 0 {
		f.footer = waiting[0].line
	}
	switch {
	case err == nil:
		return nil
	case line > 0:
		return fmt.Errorf("%s, line %d: %w", f.path, line, err)
	}
	return fmt.Errorf("%s: %w", f.path, err)
}

func (f *sheetFile) mayBeFooter(row sheetRow) bool {
	const longest = len("grand total:")
	first := row.cells[slices.IndexFunc(row.cells, func(cell string) bool { return cell != "" })]
	switch {
	case row.line == f.first || '0' <= first[0] && first[0] <= '9':
		return false
	case len(f.columns) > 2 && row.filled() == 1:
		return f.isWord(first)
	case len(first) > longest || !slices.Contains(totalWords, strings.ToLower(strings.TrimSuffix(first, ":"))):
		return false
	}
	return f.occurrences(slices.Index(row.cells, first), first) < 2
}

var totalWords = []string{"total", "totals", "grand total", "sum", "average", "mean"}

// holdsRows reports whether a cell's second line looks like a row of its own, as after a quote that is not closed.
func (f *sheetFile) holdsRows(cell string) bool {
	_, rest, found := strings.Cut(cell, "\n")
	second, _, _ := strings.Cut(rest, "\n")
	return found && len(f.columns) > 2 && strings.Count(second, string(f.Delimiter)) == f.columns[len(f.columns)-1]
}
