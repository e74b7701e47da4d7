package cells

import (
	"strings"
	"time"
)

// An Order is how a date such as 01/02/2024 is read.
type Order uint8

// The orders. A date that names its month, or begins with its year, fits both.
const (
	DayFirst Order = 1 << iota
	MonthFirst
)

const compactDate = "20060102"

var (
	plainDates = []string{"2006-1-2", "2-Jan-2006", "2-January-2006", "Jan-2-2006", "January-2-2006", "2-Jan-06", "2006-Jan-2", "2006-1", "Jan-2006", "January-2006", compactDate}
	orderDates = map[Order][]string{DayFirst: {"2-1-2006", "2-1-06"}, MonthFirst: {"1-2-2006", "1-2-06"}}
	clocks     = []string{"15:04:05", "15:04", "15:04:05Z07:00", "15:04Z07:00", "15:04:05Z0700", "15:04:05Z07", "3:04:05PM", "3:04PM", "15:04:05UTC"}

	separators = strings.NewReplacer(", ", "-", ". ", "-", "/", "-", ".", "-", " ", "-")
)

// Date reads a date, a time of day, or both. It prefers one order, and returns all in which
// the cell is a date, which are none if it is not one. A time zone is ignored, since what
// people do follows their own clock.
func Date(cell string, prefer Order) (date time.Time, fits Order) {
	const shortest, longest = len("1:00"), len("September 30, 2024 12:00:00.000000000 +00:00")
	if len(cell) < shortest || len(cell) > longest || !strings.ContainsAny(cell, "0123456789") {
		return date, 0
	}
	day, sinceMidnight := cell, time.Duration(0)
	if colon := strings.IndexByte(cell, ':'); colon >= 0 {
		start := strings.LastIndexAny(cell[:colon], " T") + 1
		clock, ok := parseAny(clocks, strings.ToUpper(strings.ReplaceAll(cell[start:], " ", "")))
		if !ok {
			return date, 0
		}
		hour, minute, second := clock.Clock()
		day, sinceMidnight = strings.TrimRight(cell[:start], " T,"), time.Duration(3600*hour+60*minute+second)*time.Second
	}
	if day == "" {
		return time.Unix(0, 0).UTC().Add(sinceMidnight), DayFirst | MonthFirst
	}
	day = separators.Replace(day)
	if date, ok := parseAny(plainDates, day); ok && (strings.Count(cell, ".") != 1 || !IsNumber(cell)) {
		return date.Add(sinceMidnight), DayFirst | MonthFirst
	}
	for _, order := range []Order{prefer ^ (DayFirst | MonthFirst), prefer} {
		if reading, ok := parseAny(orderDates[order], day); ok {
			date, fits = reading.Add(sinceMidnight), fits|order
		}
	}
	return date, fits
}

// IsCompactDate reports whether a number such as 20240131 is a date of these centuries.
func IsCompactDate(cell string) bool {
	if len(cell) != len(compactDate) || cell < "1800" || cell > "2200" {
		return false
	}
	_, err := time.Parse(compactDate, cell)
	return err == nil
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
