package cells

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A mark is what a number's spelling says about the decimal mark.
type mark uint8

const (
	markPoint mark = 1 << iota
	markComma
)

// ErrNotNumber is the error for a cell that is no number under any notation.
var ErrNotNumber = errors.New("not a number")

// grouped matches numbers with thousands marks, in each convention.
var grouped = sync.OnceValue(func() map[mark]*regexp.Regexp {
	return map[mark]*regexp.Regexp{
		markPoint: regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([, '](\d{2}|\d{3}))*[, ']\d{3}(\.\d*)?$`),
		markComma: regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?$`),
	}
})

var typography = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "’", "'", "−", "-")

// readNumber reads a cell with the given decimal mark, and the other for thousands.
func readNumber(cell string, decimal mark) (float64, bool) {
	plain := func(s string) (float64, bool) {
		if decimal == markComma {
			if strings.Contains(s, ".") {
				return 0, false
			}
			s = strings.Replace(s, ",", ".", 1)
		}
		x, err := strconv.ParseFloat(s, 64)
		return x, err == nil && math.Abs(x) <= math.MaxFloat32 && !strings.ContainsAny(s, "xX_")
	}
	if x, ok := plain(cell); ok || !strings.ContainsAny(cell, "0123456789") {
		return x, ok
	}
	cell = typography.Replace(cell)
	if grouped()[decimal].MatchString(cell) {
		thousands := map[mark]rune{markPoint: ',', markComma: '.'}[decimal]
		cell = strings.Join(strings.FieldsFunc(cell, func(r rune) bool { return r == thousands || r == ' ' || r == '\'' }), "")
	}
	return plain(cell)
}

// readings returns the decimal marks with which a cell is a number.
func readings(cell string) (marks mark) {
	for _, decimal := range [...]mark{markPoint, markComma} {
		if _, ok := readNumber(cell, decimal); ok {
			marks |= decimal
		}
	}
	return marks
}

// IsNumber reports whether a cell is a finite number under some notation.
func IsNumber(cell string) bool {
	_, ok := SmallInteger(cell)
	return ok || readings(cell) != 0
}

// SmallInteger is the quick way for pixels.
func SmallInteger(cell string) (n int, ok bool) {
	for i := range len(cell) {
		if cell[i]-'0' > 9 || i == 6 {
			return 0, false
		}
		n = 10*n + int(cell[i]-'0')
	}
	return n, cell != ""
}

// A Notation is how one file writes numbers. "1,234" and "1.234" can each mean
// two things; the file's other numbers decide, or else its delimiter.
type Notation struct {
	seen      mark // the marks that some number needed
	Delimiter rune
}

// Observe learns from a cell which decimal mark its file uses.
func (n *Notation) Observe(cell string) {
	if !strings.ContainsAny(cell, ".,") {
		return
	}
	if marks := readings(cell); marks != markPoint|markComma {
		n.seen |= marks
	}
}

// Parse reads a number. Its error is [ErrNotNumber], or else says that the cell has two readings.
func (n *Notation) Parse(cell string) (float64, error) {
	if i, ok := SmallInteger(cell); ok {
		return float64(i), nil
	}
	if n.seen == markPoint || n.seen == markComma {
		if x, ok := readNumber(cell, n.seen); ok {
			return x, nil
		}
	}
	n.Observe(cell)
	point, isPoint := readNumber(cell, markPoint)
	comma, isComma := readNumber(cell, markComma)
	switch hasComma := strings.Contains(cell, ","); {
	case !isPoint && !isComma:
		return 0, ErrNotNumber
	case !isPoint, isComma && n.seen == 0 && hasComma && n.Delimiter == ';':
		return comma, nil
	case !isComma, point == comma, n.seen == 0 && !hasComma && n.Delimiter != ';':
		return point, nil
	}
	return 0, fmt.Errorf("%q could be %v or %v; save the file with one decimal mark and no thousands separators", cell, min(point, comma), max(point, comma))
}

// Amount is Parse for a cell that may have a currency's sign, a percent sign, or an accountant's brackets.
func (n *Notation) Amount(cell string) (float64, error) {
	if cell != "" && 'a' <= cell[0]|0x20 && cell[0]|0x20 <= 'z' { // No amount begins with a letter, and trying takes long.
		return 0, ErrNotNumber
	}
	x, err := n.Parse(cell)
	if !errors.Is(err, ErrNotNumber) {
		return x, err
	}
	bare, scale := strings.TrimPrefix(cell, "'"), 1.0 // A spreadsheet marks text with an apostrophe.
	if strings.HasPrefix(bare, "(") && strings.HasSuffix(bare, ")") {
		bare, scale = bare[1:len(bare)-1], -1
	} else if rest, negative := strings.CutPrefix(typography.Replace(bare), "-"); negative {
		bare, scale = rest, -1
	}
	if rest, ok := strings.CutSuffix(bare, "%"); ok {
		bare, scale = rest, 100*scale
	}
	bare = strings.TrimFunc(bare, func(r rune) bool { return unicode.Is(unicode.Sc, r) || unicode.IsSpace(r) })
	bare = norm.NFKC.String(bare)
	if bare == cell {
		return 0, err
	}
	x, err = n.Parse(bare)
	return x / scale, err
}

// CutUnit splits "12.5 kg" after the number that it begins with.
func CutUnit(cell string) (number, unit string) {
	end := strings.IndexFunc(cell, func(r rune) bool {
		return !unicode.IsDigit(r) && !unicode.IsSpace(r) && !strings.ContainsRune("-+.,'−", r)
	})
	if end < 0 {
		end = len(cell)
	}
	number = strings.TrimRightFunc(cell[:end], func(r rune) bool { return !unicode.IsDigit(r) })
	return number, strings.TrimSpace(cell[len(number):])
}
