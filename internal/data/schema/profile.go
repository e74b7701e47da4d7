package schema

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/cells"
)

// A profile keeps a bounded number of different values, so that its memory does not grow with the rows.
const (
	maxWords     = 2048
	maxWordBytes = 200
	maxNumbers   = 128
)

// A Place is a cell's value, and the line of its file.
type Place struct {
	Value string
	Line  int
}

// A Profile sums up a column's cells. Each is counted as exactly one of missing, a number, a date or a word.
type Profile struct {
	missing, numbers, dates, words int

	values             map[float64]int // It is nil once there are more than maxNumbers.
	hasFractions       bool
	repeatsEarly       bool       // Some number came twice before values was full.
	lowest, highest    [2]extreme // The first of each is the most extreme, and the second is the next other value.
	first, last        float64
	steps, rises       int   // A step is a number one above the one before it, and a rise is any number above it.
	onlyDay, onlyMonth int   // These count the dates that have only one reading.
	ambiguous          Place // It is the first date with two.
	hasTime            bool
	compactDates       int // These are counted among the numbers too.

	spellings map[string]*word // These are the first maxWords, by their exact spelling.
	unlisted  int              // The cells of other words.
}

type extreme struct {
	x float64
	Place
}

type word struct {
	count int
	first Place
	unit  string // It is set if the word is a number followed by this.
}

// Add counts a cell.
func (p *Profile) Add(text string, line int, notation *cells.Notation) {
	if w := p.spellings[text]; w != nil {
		p.words++
		w.count++
		return
	}
	if cells.IsMissing(text) {
		p.missing++
		return
	}
	// A number with two readings may be settled by a later cell, or else is refused as it is encoded.
	if x, err := notation.Amount(text); !errors.Is(err, cells.ErrNotNumber) {
		p.addNumber(x, Place{text, line})
		if cells.IsCompactDate(text) {
			p.compactDates++
		}
		return
	}
	if len(p.spellings) < maxWords || p.dates > 0 {
		if p.addDate(Place{text, line}) {
			return
		}
	}
	p.words++
	if len(p.spellings) == maxWords || len(text) > maxWordBytes {
		p.unlisted++
		return
	}
	if p.spellings == nil {
		p.spellings = map[string]*word{}
	}
	text = strings.Clone(text)
	w := &word{count: 1, first: Place{text, line}}
	if number, unit := cells.CutUnit(text); cells.IsNumber(number) {
		w.unit = unit
	}
	p.spellings[text] = w
}

func (p *Profile) addNumber(x float64, at Place) {
	if p.numbers == 0 {
		p.first, p.values = x, map[float64]int{}
		p.lowest, p.highest = [2]extreme{{x: math.Inf(1)}, {x: math.Inf(1)}}, [2]extreme{{x: math.Inf(-1)}, {x: math.Inf(-1)}}
	}
	if p.numbers > 0 && x > p.last {
		p.rises++
	}
	if p.numbers > 0 && x == p.last+1 {
		p.steps++
	}
	p.numbers++
	p.last = x
	p.hasFractions = p.hasFractions || x != math.Trunc(x)
	if p.values != nil {
		p.values[x]++
		p.repeatsEarly = p.repeatsEarly || p.values[x] > 1
	}
	if len(p.values) > maxNumbers {
		p.values = nil
	}
	keepExtremes(&p.lowest, x, at, -1)
	keepExtremes(&p.highest, x, at, 1)
}

func keepExtremes(two *[2]extreme, x float64, at Place, sign float64) {
	switch {
	case sign*x > sign*two[0].x:
		two[0], two[1] = extreme{x, at}, two[0]
	case sign*x > sign*two[1].x && x != two[0].x:
		two[1] = extreme{x, at}
	}
}

func (p *Profile) addDate(at Place) (isDate bool) {
	date, fits := cells.Date(at.Value, cells.DayFirst)
	switch fits {
	case 0:
		return false
	case cells.DayFirst:
		p.onlyDay++
	case cells.MonthFirst:
		p.onlyMonth++
	default:
		if p.ambiguous.Line == 0 {
			if other, _ := cells.Date(at.Value, cells.MonthFirst); !other.Equal(date) {
				p.ambiguous = at
			}
		}
	}
	p.dates++
	hour, minute, _ := date.Clock()
	p.hasTime = p.hasTime || hour+minute > 0
	return true
}

// DayFirst says how the dates that have two readings are to be read. known is false if no other date tells.
func (p *Profile) DayFirst() (dayFirst, known bool) {
	if p.onlyDay+p.onlyMonth == 0 {
		return strings.Count(p.ambiguous.Value, ".") >= 2, p.ambiguous.Line == 0
	}
	return p.onlyDay > p.onlyMonth, true
}

// A group is the spellings of one category.
type group struct {
	key       string
	count     int
	spellings []*word // The commonest is first.
}

// groups returns the listed words by category, the commonest first.
func (p *Profile) groups() []*group {
	byKey := map[string]*group{}
	var groups []*group
	for text, w := range p.spellings {
		key := categoryKey(text)
		if byKey[key] == nil {
			byKey[key] = &group{key: key}
			groups = append(groups, byKey[key])
		}
		byKey[key].count += w.count
		byKey[key].spellings = append(byKey[key].spellings, w)
	}
	for _, g := range groups {
		slices.SortFunc(g.spellings, func(a, b *word) int {
			return cmp.Or(b.count-a.count, a.first.Line-b.first.Line, strings.Compare(a.first.Value, b.first.Value))
		})
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Or(b.count-a.count, strings.Compare(a.key, b.key)) })
	return groups
}
