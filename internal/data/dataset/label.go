package dataset

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/swarm/swarm/internal/data/cells"
)

// labelRank orders the usual names of a label column, best first; others get -1.
func labelRank(name string) int {
	switch cells.Key(name) {
	case "label", "labels", "class", "target":
		return 0
	case "y", "outcome", "category", "species":
		return 1
	}
	return -1
}

// guessLabel goes by a usual name, then by a single column of words, and then
// by whether the first or the last column's values look like classes.
func (t *table) guessLabel(s *sheet, free []int, rows rowPass) (column int, err error) {
	among := func(match func(column int) bool) []int {
		return slices.DeleteFunc(slices.Clone(free), func(c int) bool { return !match(c) })
	}
	found := among(func(c int) bool { return labelRank(s.name(c)) == 0 })
	if len(found) == 1 {
		s.notef("%s is taken as the label; --label names another", s.title(found[0]))
		return found[0], nil
	}
	for _, clue := range []func(column int) bool{
		func(int) bool { return len(free) == 1 },
		func(c int) bool { return labelRank(s.name(c)) == 1 && !s.numeric[c] },
		func(c int) bool { return !s.numeric[c] && s.hasRepeats(c) },
		func(c int) bool { return labelRank(s.name(c)) == 1 && s.isWhole(c) }, // "y" may be a coordinate
	} {
		if len(found) == 0 {
			found = among(clue)
		}
	}
	if len(found) == 0 {
		found, err = t.classLikeEnds(s, free, rows)
		if err != nil {
			return 0, err
		}
	}
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("no column looks like labels; name it with --label (a name, or a number from 1); %w", errNoLabels)
	case 1:
		s.notef("%s is taken as the label; --label names another", s.title(found[0]))
		return found[0], nil
	}
	return 0, fmt.Errorf("the label could be %s or %s; name it with --label (a name, or a number from 1)", s.title(found[0]), s.title(found[1]))
}

// hasRepeats tells a column of classes from one of names, if there are rows enough.
func (s *sheet) hasRepeats(column int) bool {
	seen := map[string]bool{}
	for _, row := range s.sample {
		seen[row.cell(column)] = true
	}
	return len(seen) < len(s.sample) || len(s.sample) < 10
}

func (s *sheet) isWhole(column int) bool {
	return !slices.ContainsFunc(s.sample, func(row sheetRow) bool {
		x, _ := s.Parse(row.cell(column))
		return x != math.Trunc(x)
	})
}

// inSeries reports whether two columns are named alike, as pixel1 and pixel2 are.
func (s *sheet) inSeries(a, b int) bool {
	stem := func(column int) string { return strings.TrimRightFunc(s.name(column), unicode.IsDigit) }
	return stem(a) != "" && stem(a) == stem(b) && !s.inSeriesThroughout()
}

// inSeriesThroughout reports whether the header is like V1 to V5, and one of
// those may be the label. A picture's pixels are all inputs.
func (s *sheet) inSeriesThroughout() bool {
	first := strings.TrimRightFunc(s.name(s.columns[0]), unicode.IsDigit)
	return !isImage(len(s.columns)) && !slices.ContainsFunc(s.columns, func(c int) bool { return !strings.HasPrefix(s.name(c), first) })
}

// classLikeEnds returns those of the first and last columns that could be labels.
func (t *table) classLikeEnds(s *sheet, free []int, rows rowPass) (found []int, err error) {
	if len(free) < 2 {
		return nil, nil
	}
	ends := []int{free[0], free[len(free)-1]}
	neighbours := []int{free[1], free[len(free)-2]}
	tallies := []tally{{}, {}}
	err = rows(func(row sheetRow) error {
		for i, column := range ends {
			if x, err := s.Parse(row.cell(column)); err == nil && len(tallies[i]) <= maxGuessedClasses {
				tallies[i][x]++
			}
		}
		return nil
	})
	var known []int // ends that hold nothing but the model's classes
	for i, column := range ends {
		if s.inSeries(column, neighbours[i]) {
			continue
		}
		if t.knowsAll(tallies[i]) {
			known = append(known, column)
		} else if t.hasModel {
			continue
		}
		if tallies[i].isClassLike(isImage(len(free)) || isImage(len(free)-1)) {
			found = append(found, column)
		}
	}
	if found == nil {
		found = known
	}
	return found, err
}

func (t *table) knowsAll(values tally) bool {
	for x := range values {
		if _, ok := t.classOf[strconv.FormatFloat(x, 'f', -1, 64)]; !ok {
			return false
		}
	}
	return len(values) > 0
}

const maxGuessedClasses = 100

// A tally counts a column's values.
type tally map[float64]int

// isClassLike looks for a few whole numbers that are close together or each
// common. In a picture, a column that is nearly constant is a corner pixel.
func (c tally) isClassLike(inImage bool) bool {
	rows, commonest, low, high := 0, 0, math.Inf(1), math.Inf(-1)
	for x, n := range c {
		if x != math.Trunc(x) {
			return false
		}
		rows, commonest, low, high = rows+n, max(commonest, n), min(low, x), max(high, x)
	}
	if len(c) < 2 || len(c) > maxGuessedClasses || inImage && commonest > rows*8/10 || rows > 20 && len(c) > rows/2 {
		return false
	}
	return high-low < max(10, 2*float64(len(c))) || !inImage && len(c) <= 10 && rows >= 5*len(c)
}
