package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/swarm/swarm/internal/data/cells"
)

// roles says what a sheet's columns are for.
type roles struct {
	inputs []int
	label  int // or -1
}

// A rowPass calls use with each row of a file's data.
type rowPass func(use func(sheetRow) error) error

// assignRoles finds a sheet's inputs and label. It only passes over the rows
// if nothing else tells which column is the label.
func (t *table) assignRoles(s *sheet, label string, rows rowPass) (r roles, err error) {
	r.label, err = t.namedLabel(s, label)
	if err != nil {
		return r, err
	}
	free := without(s.columns, r.label)
	r.inputs, err = t.namedInputs(s, free)
	if err != nil {
		return r, err
	}
	free = without(free, r.inputs...)
	if r.inputs == nil && len(free) > 0 && s.isRowNumber(free[0]) {
		s.notef("%s only numbers the rows, and is not an input", s.title(free[0]))
		free = free[1:]
	}
	if r.label < 0 && !t.needsNoLabel(s, r.inputs, free) {
		r.label, err = t.guessLabel(s, free, rows)
		if err != nil {
			return r, err
		}
	}
	if r.inputs == nil {
		for _, column := range without(free, r.label) {
			if s.hasNumbers(column) {
				r.inputs = append(r.inputs, column)
			} else {
				s.notef("%s has no numbers, and is not an input", s.title(column))
			}
		}
	}
	if len(r.inputs) == 0 {
		return r, errors.New("it has no column of inputs; give numbers beside the label, separated by commas, semicolons or tabs")
	}
	if err := t.setInputs(len(r.inputs)); err != nil {
		return r, err
	}
	if r.label < 0 && !t.unlabelled {
		return r, fmt.Errorf("it has no column of labels, and %w", errNoLabels)
	}
	return r, nil
}

// needsNoLabel reports whether there is no point in looking for a label among
// the free columns: the inputs are known, and they settle the matter.
func (t *table) needsNoLabel(s *sheet, named, free []int) bool {
	if named != nil {
		return t.unlabelled || len(free) == 0
	}
	numbers := len(slices.DeleteFunc(slices.Clone(free), func(c int) bool { return !s.hasNumbers(c) }))
	if numbers == t.format.Inputs {
		return t.unlabelled || numbers == len(free)
	}
	return t.format.Inputs > 0 && numbers != t.format.Inputs+1
}

func without(columns []int, taken ...int) []int {
	taken = slices.Sorted(slices.Values(taken))
	return slices.DeleteFunc(slices.Clone(columns), func(c int) bool {
		_, found := slices.BinarySearch(taken, c)
		return found
	})
}

func (s *sheet) hasNumbers(column int) bool {
	return slices.ContainsFunc(s.sample, func(row sheetRow) bool { return cells.IsNumber(row.cell(column)) })
}

// namedLabel returns the column that label names or numbers, or -1.
func (t *table) namedLabel(s *sheet, label string) (int, error) {
	if label == "" {
		label = t.label
	}
	if label == "" {
		return -1, nil
	}
	if i := indexOfName(s.header, label); i >= 0 {
		return i, nil
	}
	// Data for a trained model may lack the label, or call it something else.
	known := t.format.Inputs > 0
	n, err := strconv.Atoi(label)
	switch {
	case err == nil && slices.Contains(s.columns, n-1) && len(s.columns) != t.format.Inputs:
		return n - 1, nil
	case known:
		return -1, nil
	case s.header == nil:
		return -1, fmt.Errorf("it has no header, so --label must be a column's number, from 1 to %d", slices.Max(s.columns)+1)
	}
	return -1, fmt.Errorf("it has no column %q; give --label one of %s", clip(label), listSome(s.header))
}

// namedInputs finds the known columns by name, or returns nil if their order must serve.
func (t *table) namedInputs(s *sheet, free []int) (inputs []int, err error) {
	if t.columns == nil || s.header == nil {
		return nil, nil
	}
	byName := map[string][]int{}
	for _, column := range free {
		key := cells.Key(s.name(column))
		byName[key] = append(byName[key], column)
	}
	for _, name := range t.columns {
		found := byName[cells.Key(name)]
		if len(found) == 0 && isImage(len(t.columns)) { // pixels go by many names
			return nil, nil
		} else if len(found) == 0 {
			return nil, fmt.Errorf("it has no column %q, which is one of the model's inputs; its columns are %s", clip(name), listSome(s.header))
		}
		inputs, byName[cells.Key(name)] = append(inputs, found[0]), found[1:]
	}
	return inputs, nil
}

// isImage reports whether n inputs could be a square picture, grey or in colour.
func isImage(n int) bool {
	isSquare := func(n int) bool { side := int(math.Sqrt(float64(n))); return side >= 8 && side*side == n }
	return isSquare(n) || n%3 == 0 && isSquare(n/3)
}

func (s *sheet) isRowNumber(column int) bool {
	return s.header != nil && column == s.columns[0] &&
		slices.Contains([]string{"", "id", "index", "unnamed: 0", "imageid", "row", "#"}, cells.Key(s.name(column)))
}
