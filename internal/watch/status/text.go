package status

import (
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Printable replaces whatever a terminal would not show as one line of plain
// text: control characters, direction overrides and invalid UTF-8.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

// PrintableLines is Printable for text whose line ends matter, such as a traceback.
func PrintableLines(s string) string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimRight(s, "\r\n"), "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = Printable(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// Figure writes a measurement with three digits, or all of a larger whole number.
func Figure(x float64) string {
	if x < 100 {
		return fmt.Sprintf("%.3g", x)
	}
	return humanize.Comma(int64(x + 0.5))
}

// LastLine returns the end of a text, which in a traceback says the most.
func LastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

// Label makes a worker's text fit to show on one line.
func Label(s string) string { return fmt.Sprintf("%.200s", Printable(s)) }

// Finite reports whether x is a number that a float32 can hold.
func Finite(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }
