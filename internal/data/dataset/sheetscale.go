package dataset

import (
	"math"
	"slices"

	"github.com/swarm/swarm/internal/data/cells"
)

// beginsWithScale reports whether the numbers in the sample's first row name their columns, as
// years or wavelengths do. Such names are in step with each other, and unlike the numbers below.
func (s *sheet) beginsWithScale() bool {
	notation := &cells.Notation{Delimiter: s.Delimiter}
	columns, scale := numbersIn(s.sample[0], notation)
	below := s.sample[1:]
	if len(below) == 0 {
		return false
	}
	_, next := numbersIn(below[0], notation)
	var isUnlike func(name float64, column []float64) bool
	switch {
	case areYears(scale):
		isUnlike = func(_ float64, column []float64) bool {
			return len(column) > 2*len(slices.DeleteFunc(column, isNoYear))
		}
	case haveEvenSteps(scale) && !haveEvenSteps(next):
		isUnlike = func(name float64, column []float64) bool {
			low, high := slices.Min(column), slices.Max(column)
			return name < low-(high-low) || name > high+(high-low)
		}
	default:
		return false
	}
	lead := 0 // This is the columns that are unlike their names, less the others.
	for i, column := range columns {
		var numbers []float64
		for _, row := range below {
			if x, err := notation.Parse(row.cell(column)); err == nil {
				numbers = append(numbers, x)
			}
		}
		if len(numbers) > 0 && isUnlike(scale[i], numbers) {
			lead++
		} else if len(numbers) > 0 {
			lead--
		}
	}
	return lead > 0
}

func numbersIn(row sheetRow, notation *cells.Notation) (columns []int, numbers []float64) {
	for i, cell := range row.cells {
		if x, err := notation.Parse(cell); err == nil {
			columns, numbers = append(columns, i), append(numbers, x)
		}
	}
	return columns, numbers
}

func isNoYear(x float64) bool { return x != math.Trunc(x) || x < 1800 || x > 2100 }

// areYears reports whether there are two years or more, in either order, at most a decade apart.
func areYears(numbers []float64) bool {
	const decade = 10
	if len(numbers) < 2 || slices.ContainsFunc(numbers, isNoYear) {
		return false
	}
	direction := math.Copysign(1, numbers[1]-numbers[0])
	for i := range numbers[1:] {
		if step := direction * (numbers[i+1] - numbers[i]); step <= 0 || step > decade {
			return false
		}
	}
	return true
}

// haveEvenSteps allows for numbers that were rounded. Fewer than four may be in step by chance.
func haveEvenSteps(numbers []float64) bool {
	const least, tolerance = 4, 0.25
	if len(numbers) < least {
		return false
	}
	mean := (numbers[len(numbers)-1] - numbers[0]) / float64(len(numbers)-1)
	for i := range numbers[1:] {
		if math.Abs(numbers[i+1]-numbers[i]-mean) >= tolerance*math.Abs(mean) {
			return false
		}
	}
	return true
}
