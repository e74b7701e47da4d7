package schema

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Slips names what is probably mistyped in a table, though it can be read. choices are as [ParseChoices] gives them.
func Slips(s Schema, profiles []Profile, choices []string, labelIsQuantity bool) (slips []string) {
	for i, c := range s {
		var found []string
		switch p := &profiles[i]; {
		case c.Kind == Number || c.Kind == Label && labelIsQuantity:
			found = p.outliers()
		case c.Kind == Category || c.Kind == Label:
			found = p.misspellings()
		case c.Kind == Date && !strings.HasPrefix(choices[i], "date-"):
			found = p.doubtfulOrder(c.DayFirst)
		}
		if found != nil {
			slips = append(slips, fmt.Sprintf("in %s, %s", s.Title(i), strings.Join(found[:min(len(found), 5)], "; ")))
		}
	}
	return firstFew(slips)
}

// outliers finds a value that lies far beyond all others, as a lost decimal point or a code such as -999 does.
func (p *Profile) outliers() (found []string) {
	const leastRows, leastValues, gap = 20, 6, 5
	if p.numbers < leastRows || p.values != nil && len(p.values) < leastValues {
		return nil
	}
	low, high := p.lowest[1], p.highest[1]
	for _, far := range []extreme{p.lowest[0], p.highest[0]} {
		if max(low.x-far.x, far.x-high.x) > gap*(high.x-low.x) {
			found = append(found, fmt.Sprintf("%v is far from the other values; if it is a slip or stands for a missing value, mend it or empty the cell", far.Place))
		}
	}
	return found
}

// misspellings finds categories that are spelt in several ways, and rare ones that are a letter away from a common one.
func (p *Profile) misspellings() (found []string) {
	const rare, leastLetters, mostBytes, compared = 2, 4, 40, 64
	groups := p.groups()
	for i, g := range groups {
		if len(g.spellings) > 1 {
			found = append(found, fmt.Sprintf("%v is read as %.40q", g.spellings[1].first, g.spellings[0].first.Value))
		}
		if g.count > rare || len(g.key) > mostBytes || strings.ContainsAny(g.key, "0123456789") {
			continue
		}
		for _, common := range groups[:min(i, compared)] {
			if common.count >= 5*g.count && utf8.RuneCountInString(common.key) >= leastLetters && areNear(g.key, common.key) {
				found = append(found, fmt.Sprintf("%v may be a slip for %.40q", g.spellings[0].first, common.spellings[0].first.Value))
				break
			}
		}
	}
	if p.words > 0 && p.words <= p.slipAllowance() && p.numbers > 0 && len(groups) > 0 {
		found = append(found, fmt.Sprintf("%v stands among numbers", groups[0].spellings[0].first))
	}
	return found
}

// areNear reports whether two words differ by one letter, or by two that are swapped.
func areNear(a, b string) bool {
	if max(len(a)-len(b), len(b)-len(a)) > utf8.UTFMax {
		return false
	}
	x, y := []rune(a), []rune(b)
	for i := 0; len(x) == len(y) && i+1 < len(x); i++ {
		if x[i] != y[i] {
			x[i], x[i+1] = x[i+1], x[i]
			break
		}
	}
	return string(x) == b || levenshtein.ComputeDistance(a, b) == 1
}

func (p *Profile) doubtfulOrder(dayFirst bool) []string {
	first := map[bool]string{true: "day", false: "month"}[dayFirst]
	switch _, known := p.DayFirst(); {
	case !known:
		return []string{fmt.Sprintf("%v has two readings, and is read with the %s first; --columns NAME=date-dmy or NAME=date-mdy settles it", p.ambiguous, first)}
	case p.onlyDay > 0 && p.onlyMonth > 0:
		return []string{fmt.Sprintf("%d dates have the day first and %d the month; those that could be either are read with the %s first", p.onlyDay, p.onlyMonth, first)}
	}
	return nil
}
