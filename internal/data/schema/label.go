package schema

import (
	"errors"
	"slices"

	"github.com/swarm/swarm/internal/data/cells"
)

// IsQuantity guesses whether a label is an amount to estimate, and not one of some classes.
func (p *Profile) IsQuantity(name string) bool {
	const fewClasses, leastRows, leastPerClass = 20, 10, 5
	w := p.sortWords()
	numbers := p.numbers + w.withUnit
	switch {
	case w.others+p.dates > max(p.slipAllowance(), numbers/10) || numbers == 0:
		return false
	case w.withUnit > p.numbers:
		return len(p.spellings) > fewClasses
	case p.hasFractions:
		return len(p.values) != 2
	case p.values != nil && numbers >= leastRows && 2*len(p.values) > numbers:
		return true
	case p.values != nil && len(p.values) <= fewClasses:
		return false
	case slices.Contains([]string{"label", "labels", "class", "category", "species"}, cells.Key(name)):
		if p.values != nil {
			return leastPerClass*len(p.values) > numbers
		}
		return leastPerClass*(p.highest[0].x-p.lowest[0].x) > float64(numbers)
	}
	return !p.isEvenCodes()
}

// isEvenCodes reports whether the numbers count from 0 or 1 with no gap, and are about equally common.
// Amounts thin out towards their ends.
func (p *Profile) isEvenCodes() bool {
	low, high := p.lowest[0].x, p.highest[0].x
	if low != 0 && low != 1 || high-low+1 != float64(len(p.values)) {
		return false
	}
	for _, count := range p.values {
		if 2*count*len(p.values) < p.numbers {
			return false
		}
	}
	return true
}

// Quantity reads a label that is an amount. ok is false for a cell that has none.
func (c *Column) Quantity(text string, notation *cells.Notation) (x float64, ok bool, err error) {
	x, err = c.value(text, notation, false)
	if errors.Is(err, errMissing) || errors.Is(err, errUnreadable) {
		return 0, false, nil
	}
	return x, err == nil, err
}

// Unit returns what follows most of a column's numbers, or "".
func (p *Profile) Unit() string { return p.sortWords().unit }
