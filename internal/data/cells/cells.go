// Package cells reads the cells of a table as people and spreadsheets write them.
// Every cell given to it has no space around it.
package cells

import (
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Key is the same for names that differ in case, spacing or Unicode form.
func Key(name string) string {
	return strings.ToLower(strings.Join(strings.Fields(norm.NFKC.String(name)), " "))
}

// Shown returns a name with anything that would disturb a terminal escaped. A name longer than
// letters loses its middle, since names that begin alike mostly end differently.
func Shown(name string, letters int) string {
	const gap = "..."
	if runes := []rune(name); len(runes) > letters {
		end := (letters - len(gap)) / 2
		name = string(runes[:letters-len(gap)-end]) + gap + string(runes[len(runes)-end:])
	}
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}

// longestMark is the length of the longest word that IsMissing, MayBeMissing or Boolean knows.
const longestMark = len("#value!") + 1

func short(cell string) string {
	if len(cell) > longestMark {
		return cell
	}
	return strings.ToLower(cell)
}

// IsMissing reports whether a cell is empty, or has a program's mark for a missing value.
func IsMissing(cell string) bool {
	switch short(cell) {
	case "", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", `\n`, "#div/0!", "#value!", "#ref!", "#num!", "#name?":
		return true
	}
	return false
}

// MayBeMissing reports whether a cell is missing if it stands among numbers or dates. Among words, it may be one of them.
func MayBeMissing(cell string) bool {
	switch short(cell) {
	case "none", "nil", "unknown", "missing", "-", "--", "–", "—", ".":
		return true
	}
	return IsMissing(cell)
}

// Boolean reads true and false, yes and no, or on and off, also as their first letters.
func Boolean(cell string) (value, ok bool) {
	switch strings.TrimSuffix(short(cell), ".") {
	case "true", "t", "yes", "y", "on":
		return true, true
	case "false", "f", "no", "n", "off":
		return false, true
	}
	return false, false
}
