package schema

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/cells"
)

const (
	// maxCategories bounds a column's inputs. Rarer categories are read as unseen ones are.
	maxCategories = 256

	// A column with more than fewCategories has no input for one that a single row has.
	fewCategories = 20

	// leastFlagged is how many training rows must lack a value for that to be an input.
	leastFlagged = 5
)

// A Fitter completes a schema from the training rows.
type Fitter struct {
	schema Schema
	sums   []sums
}

type sums struct {
	total            float64
	present, missing int
	categories       map[string]int
}

// NewFitter takes a schema whose columns have their kinds.
func NewFitter(s Schema) *Fitter { return &Fitter{slices.Clone(s), make([]sums, len(s))} }

// Add takes a row, with a cell for each column.
func (f *Fitter) Add(row []string, notation *cells.Notation) {
	for i, c := range f.schema {
		s := &f.sums[i]
		switch {
		case c.Kind == Category:
			s.addCategory(categoryKey(row[i]))
		case c.IsInput():
			if x, err := c.value(row[i], notation, c.DayFirst); err == nil {
				s.total += x
				s.present++
			} else {
				s.missing++
			}
		}
	}
}

func (s *sums) addCategory(key string) {
	if s.categories == nil {
		s.categories = map[string]int{}
	}
	if _, known := s.categories[key]; known || len(s.categories) < 4*maxWords && len(key) <= maxWordBytes {
		s.categories[strings.Clone(key)]++
	}
}

// Schema returns what has been learnt.
func (f *Fitter) Schema() Schema {
	for i, s := range f.sums {
		c := &f.schema[i]
		c.Fill, c.FlagsMissing = s.total/float64(max(s.present, 1)), s.missing >= leastFlagged
		if len(s.categories) > fewCategories {
			maps.DeleteFunc(s.categories, func(_ string, count int) bool { return count == 1 })
		}
		c.Categories = slices.SortedFunc(maps.Keys(s.categories), func(a, b string) int {
			return cmp.Or(s.categories[b]-s.categories[a], strings.Compare(a, b))
		})
		c.Categories = c.Categories[:min(len(c.Categories), maxCategories)]
		slices.Sort(c.Categories)
	}
	return f.schema
}
