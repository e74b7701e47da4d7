package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/cells"
)

const secondsPerDay = 24 * 60 * 60

// These say why a cell has no value. Neither stops a table from being read.
var (
	errMissing    = errors.New("missing")
	errUnreadable = errors.New("unreadable")
)

// categoryKey is the same for the spellings of one category: "Red" and "red.", "3" and "3.0".
func categoryKey(text string) string {
	if cells.IsMissing(text) {
		return ""
	}
	if strings.IndexFunc(text, func(r rune) bool { return r < 'a' || r > 'z' }) < 0 {
		return text
	}
	key := cells.Key(text)
	key = cmp.Or(strings.TrimRight(key, "."), key)
	if whole, fraction, ok := strings.Cut(key, "."); ok && strings.Trim(fraction, "0") == "" && cells.IsNumber(whole) {
		return whole
	}
	return key
}

// value reads a number or a boolean, or a date as days since 1970.
func (c *Column) value(text string, notation *cells.Notation, dayFirst bool) (float64, error) {
	if c.Kind == Date {
		if date, fits := cells.Date(text, order(dayFirst)); fits != 0 {
			return float64(date.Unix()) / secondsPerDay, nil
		}
	} else if x, err := notation.Amount(text); !errors.Is(err, cells.ErrNotNumber) {
		return x, err
	}
	if cells.MayBeMissing(text) {
		return 0, errMissing
	}
	if set, ok := cells.Boolean(text); ok && set && c.Kind == Boolean {
		return 1, nil
	} else if ok && c.Kind == Boolean {
		return 0, nil
	}
	if number, unit := cells.CutUnit(text); c.Unit != "" && strings.EqualFold(unit, c.Unit) {
		if x, err := notation.Parse(number); !errors.Is(err, cells.ErrNotNumber) {
			return x, err
		}
	}
	return 0, errUnreadable
}

func order(dayFirst bool) cells.Order {
	if dayFirst {
		return cells.DayFirst
	}
	return cells.MonthFirst
}

// An Encoder turns the rows of one file into inputs, and counts the cells that it had to fill in.
type Encoder struct {
	schema  Schema
	columns []encoding
}

type encoding struct {
	categories map[string]int // It gives each one's place among the column's inputs.
	dayFirst   bool

	missing            int
	unreadable, unseen finding
}

// A finding counts cells, and keeps the first few.
type finding struct {
	count  int
	places []Place
}

func (f *finding) add(text string, line int) {
	const kept = 3
	f.count++
	if len(f.places) < kept {
		f.places = append(f.places, Place{strings.Clone(text), line})
	}
}

func (f finding) String() string {
	var places []string
	for _, p := range f.places {
		places = append(places, p.String())
	}
	if more := f.count - len(places); more > 0 {
		places = append(places, "and "+strconv.Itoa(more)+" more")
	}
	return strings.Join(places, ", ")
}

func (p Place) String() string { return fmt.Sprintf("%.40q on line %d", p.Value, p.Line) }

// NewEncoder takes a valid schema. The file's own profiles settle the order of its dates, where they leave no doubt.
func NewEncoder(s Schema, profiles []Profile) *Encoder {
	e := &Encoder{s, make([]encoding, len(s))}
	for i, c := range s {
		e.columns[i].dayFirst = c.DayFirst
		if p := &profiles[i]; min(p.onlyDay, p.onlyMonth) == 0 && p.onlyDay != p.onlyMonth {
			e.columns[i].dayFirst = p.onlyDay > 0
		}
		if c.Kind == Category {
			e.columns[i].categories = map[string]int{}
			for place, key := range c.Categories {
				e.columns[i].categories[key] = place
			}
		}
	}
	return e
}

// Append appends the inputs of a row, which has a cell for each column.
func (e *Encoder) Append(dst []float32, row []string, line int, notation *cells.Notation) ([]float32, error) {
	for i := range e.schema {
		c, state, text := &e.schema[i], &e.columns[i], row[i]
		switch {
		case !c.IsInput():
			continue
		case !utf8.ValidString(text):
			return dst, fmt.Errorf("in %s, the text is not UTF-8; save the file as CSV UTF-8", e.schema.Title(i))
		case c.Kind == Category:
			dst = state.appendCategory(dst, len(c.Categories), text, line)
			continue
		}
		x, err := c.value(text, notation, state.dayFirst)
		switch {
		case err == nil:
		case errors.Is(err, errMissing):
			state.missing++
			x = c.Fill
		case errors.Is(err, errUnreadable):
			state.unreadable.add(text, line)
			x = c.Fill
		default:
			return dst, fmt.Errorf("in %s, %w", e.schema.Title(i), err)
		}
		dst = append(dst, float32(x))
		if c.Kind == Date {
			dst = appendCycles(dst, x, c.HasTime, err == nil)
		}
		if c.FlagsMissing {
			dst = append(dst, indicator(err != nil))
		}
	}
	return dst, nil
}

func indicator(set bool) float32 {
	if set {
		return 1
	}
	return 0
}

// appendCategory leaves all n inputs at 0 for a category that has none.
func (e *encoding) appendCategory(dst []float32, n int, text string, line int) []float32 {
	dst = append(dst, make([]float32, n)...)
	key := categoryKey(text)
	place, known := e.categories[key]
	if known {
		dst[len(dst)-n+place] = 1
	}
	if key == "" {
		e.missing++
	} else if !known {
		e.unseen.add(text, line)
	}
	return dst
}

// appendCycles appends the dateParts, and the timeParts, of a date in days since 1970. They are 0 for one that is not present.
func appendCycles(dst []float32, days float64, hasTime, present bool) []float32 {
	const daysPerYear = 365.2425
	// Rounding hides the last bits, in which one machine's sine differs from another's.
	rounded := func(x float64) float32 { return indicator(present) * float32(math.Round(x*1024)/1024) }
	appendTurn := func(turns float64) {
		sine, cosine := math.Sincos(2 * math.Pi * turns)
		dst = append(dst, rounded(sine), rounded(cosine))
	}
	weekday := time.Unix(int64(math.Round(days*secondsPerDay)), 0).UTC().Weekday()
	appendTurn(days / daysPerYear)
	appendTurn(float64(weekday) / 7)
	dst = append(dst, indicator(present && (weekday == time.Saturday || weekday == time.Sunday)))
	if hasTime {
		appendTurn(days - math.Floor(days))
	}
	return dst
}

// Findings says which cells were filled in. A warning is of cells that are probably slips.
func (e *Encoder) Findings() (notes, warnings []string) {
	var missing []string
	for i, state := range e.columns {
		title := e.schema.Title(i)
		if state.missing > 0 {
			missing = append(missing, fmt.Sprintf("%d in %s", state.missing, title))
		}
		if state.unseen.count > 0 {
			notes = append(notes, fmt.Sprintf("%s has categories that are too rare in the training rows to be inputs, or are not among them: %v", title, state.unseen))
		}
		if state.unreadable.count > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has cells that are not %ss, and are taken as missing: %v", title, e.schema[i].Kind, state.unreadable))
		}
	}
	notes = firstFew(notes)
	if missing != nil {
		notes = append(notes, "missing cells get the training rows' mean, or a category of their own: "+strings.Join(firstFew(missing), ", "))
	}
	return notes, firstFew(warnings)
}

// firstFew keeps a wide table's messages short.
func firstFew(items []string) []string {
	const most = 20
	if len(items) <= most {
		return items
	}
	return append(items[:most], fmt.Sprintf("and the like in %d more columns", len(items)-most))
}
