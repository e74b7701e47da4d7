package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/swarm/swarm/internal/data/cells"
)

// A Decision is a column's kind, and the reason for one that is ignored.
type Decision struct {
	Column
	Why string
}

// Choices are the kinds that a user can give a column.
var Choices = []string{"number", "category", "date", "date-dmy", "date-mdy", "ignore"}

// idName matches the names of columns of identifiers.
var idName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i:^(|index|row|row ?names?|row ?number|unnamed: 0|#|no\.?|nr\.?|imageid|serial no\.?|.*code number)$|(^|[ _.-])(id|uuid)$|^id[ _.-])|[a-z]I[dD]$`)
})

// postcodeName matches the names of columns whose numbers stand for places.
var postcodeName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[ _.-])(zip|(zip|post|postal)[ _.-]?code)$`)
})

// Decide says how a column is read. choice is one of [Choices], or "" to go by the cells.
func (p *Profile) Decide(name, choice string, isFirst, hasHeader bool) Decision {
	d := Decision{Column: Column{Name: name}}
	w := p.sortWords()
	switch choice {
	case "":
		d.Kind, d.Why = p.guess(w, hasHeader && (name != "" || isFirst) && idName().MatchString(name), isFirst && !hasHeader)
		if d.Kind == Number && p.hasFewCodes() && postcodeName().MatchString(name) {
			d.Kind = Category
		}
	case "date-dmy", "date-mdy":
		d.Kind = Date
	default:
		d.Kind, d.Why = Kind(choice), "as --columns says"
	}
	switch d.Kind {
	case Number:
		d.Unit = w.unit
	case Date:
		d.DayFirst, _ = p.DayFirst()
		d.DayFirst, d.HasTime = choice == "date-dmy" || choice != "date-mdy" && d.DayFirst, p.hasTime
	}
	return d
}

// wordSorts counts a column's words by what they may stand for.
type wordSorts struct {
	missing, booleans, withUnit int
	unit                        string // It is the commonest, if enough cells have it to rule out a slip.
	others                      int    // These are cells that are neither missing nor have that unit.
	otherSpellings              int
}

func (p *Profile) sortWords() (w wordSorts) {
	units, letters := map[string]int{}, ""
	hasTrue, hasFalse := p.values[1] > 0, p.values[0] > 0
	for text, each := range p.spellings {
		if value, ok := cells.Boolean(text); ok {
			w.booleans += each.count
			hasTrue, hasFalse = hasTrue || value, hasFalse || !value
			if len(text) == 1 {
				letters += strings.ToLower(text)
			}
		}
		if each.unit != "" {
			units[each.unit] += each.count
		}
	}
	// Where categories are letters, "t", "y" and "n" are three of them.
	if !hasTrue || !hasFalse || strings.ContainsAny(letters, "tf") && strings.ContainsAny(letters, "yn") {
		w.booleans = 0
	}
	for unit, count := range units {
		if count > p.slipAllowance() && (count > w.withUnit || count == w.withUnit && unit < w.unit) {
			w.unit, w.withUnit = unit, count
		}
	}
	for text, each := range p.spellings {
		if cells.MayBeMissing(text) {
			w.missing += each.count
		} else if each.unit == "" || each.unit != w.unit {
			w.otherSpellings++
		}
	}
	if w.withUnit > 0 && w.otherSpellings == 0 { // The words that were not listed are likely to be the same.
		w.withUnit += p.unlisted
	}
	w.others = p.words - w.missing - w.withUnit
	return w
}

// slipAllowance returns how many odd cells are taken for slips of typing, and not for the column's nature.
func (p *Profile) slipAllowance() int {
	filled := p.numbers + p.dates + p.words
	return max(min(filled/4, 2), filled/100)
}

func (p *Profile) guess(w wordSorts, namedAsID, firstOfNoHeader bool) (kind Kind, why string) {
	const fewValues, fewSpellings = 12, 5
	filled, slips := p.numbers+p.dates+p.words-w.missing, p.slipAllowance()
	numbers, dates := p.numbers+w.withUnit, p.dates+p.compactDates
	hasFewValues := (p.numbers == 0 || p.values != nil) && len(p.values)+len(p.spellings) <= fewValues
	switch {
	case p.numbers+p.dates+p.words == 0:
		return Ignored, "it is empty"
	case w.booleans > 0 && filled-w.booleans-p.values[0]-p.values[1] == 0:
		return Boolean, ""
	case dates > 0 && filled-dates <= max(slips, filled/10):
		return Date, ""
	case numbers > 0 && (filled-numbers <= slips || !hasFewValues && numbers > filled/2 && (w.otherSpellings <= fewSpellings || filled-numbers <= filled/10)):
		return p.guessNumbers(namedAsID, firstOfNoHeader)
	}
	groups := p.groups()
	repeated := 0 // These are cells that share their value with others.
	for _, g := range groups {
		if g.count > 1 {
			repeated += g.count
		}
	}
	for _, count := range p.values {
		if count > 1 {
			repeated += count
		}
	}
	all := p.numbers + p.dates + p.words
	different := len(groups) + len(p.values) + p.dates + min(p.missing, 1)
	switch {
	case different == 1 && p.unlisted == 0 && all > 1:
		return Ignored, "it has one value"
	case all >= minRowsOfID && (2*repeated < all || 2*different > all && different > fewValues):
		return Ignored, "names or free text, which seldom repeat"
	}
	return Category, ""
}

// minRowsOfID is how many rows it takes to tell identifiers from values that happen to differ.
const minRowsOfID = 10

func (p *Profile) guessNumbers(namedAsID, firstOfNoHeader bool) (kind Kind, why string) {
	if p.hasFractions || p.numbers == 0 {
		return Number, ""
	}
	const longNumber = 1000
	enough := p.numbers >= minRowsOfID
	switch counts := 10*p.steps >= 9*(p.numbers-1) && p.rises == p.numbers-1; {
	case counts && (namedAsID || enough && (p.first == 0 || p.first == 1)):
		return Ignored, "it numbers the rows"
	case namedAsID && p.hasFewCodes():
		return Category, ""
	case namedAsID, firstOfNoHeader && p.values == nil && !p.repeatsEarly && p.lowest[0].x >= longNumber && p.highest[0].x >= 100*longNumber:
		return Ignored, "identifiers"
	}
	return Number, ""
}

// hasFewCodes reports whether the numbers are whole, and repeat enough to be categories.
func (p *Profile) hasFewCodes() bool {
	return !p.hasFractions && len(p.values) > 1 && 2*len(p.values) <= p.numbers
}

// CutChoice reads one value of --columns.
func CutChoice(flag string) (name, kind string, err error) {
	equals := strings.LastIndexByte(flag, '=')
	name, kind = flag[:max(equals, 0)], strings.ToLower(strings.TrimSpace(flag[equals+1:]))
	if equals < 0 || !slices.Contains(Choices, kind) {
		err = fmt.Errorf("--columns has %.60q; give NAME=KIND, where KIND is one of %s", flag, strings.Join(Choices, ", "))
	}
	return name, kind, err
}

// ParseChoices reads values of --columns, each NAME=KIND, into the kind for each of some names.
// A column may also be given by its number from 1.
func ParseChoices(flags, names []string) ([]string, error) {
	choices := make([]string, len(names))
	for _, flag := range flags {
		name, kind, err := CutChoice(flag)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(names, func(other string) bool { return other != "" && cells.Key(other) == cells.Key(name) })
		if number, ok := cells.SmallInteger(strings.TrimSpace(name)); i < 0 && ok && number <= len(names) {
			i = number - 1
		}
		if i < 0 {
			return nil, fmt.Errorf("--columns names %.40q, and the table has no such column; give its name, or its number from 1 to %d", name, len(names))
		}
		choices[i] = kind
	}
	return choices, nil
}
