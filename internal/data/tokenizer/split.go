package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// A finder reports the matches in text, in order.
type finder func(text string, match func(start, end int))

func newSplit(s stage) (splitter, error) {
	if !slices.Contains([]string{"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext"}, s.Behavior) {
		return nil, unsupported("the Split behavior", s.Behavior)
	}
	if s.Pattern.String != "" {
		return splitAt(literal(s.Pattern.String), s.Behavior, s.Invert), nil
	}
	if scan := scannerFor(s.Pattern.Regex); scan != nil && s.Behavior == "Isolated" {
		return scanWith(scan), nil
	}
	find, err := compile(s.Pattern.Regex)
	if err != nil {
		return nil, err
	}
	return splitAt(find, s.Behavior, s.Invert), nil
}

// splitAt cuts a text at delimiters: the matches or, if invert, what lies
// between them. A delimiter never merges with another.
func splitAt(find finder, behavior string, invert bool) splitter {
	return func(text string, at place, word func(string, place)) {
		var from, to int // the word so far
		var afterDelimiter bool
		flush := func() {
			if from < to {
				word(text[from:to], at)
			}
			from = to
			if to > 0 {
				at = inside
			}
		}
		extend := func(end int, delimiter bool) {
			if end == to {
				return
			}
			joins := behavior == "MergedWithPrevious" && delimiter && !afterDelimiter ||
				behavior == "MergedWithNext" && afterDelimiter && !delimiter
			if !joins {
				flush()
			}
			to, afterDelimiter = end, delimiter
			if delimiter && behavior == "Removed" {
				from = to
			}
		}
		find(text, func(start, end int) {
			extend(start, invert)
			extend(end, !invert)
		})
		extend(len(text), invert)
		flush()
	}
}

func literal(pattern string) finder {
	return func(text string, match func(start, end int)) {
		for end := 0; ; {
			i := strings.Index(text[end:], pattern)
			if i < 0 {
				return
			}
			end += i + len(pattern)
			match(end-len(pattern), end)
		}
	}
}

// compile refuses a pattern that backtracks for long on runs of one character.
func compile(pattern string) (finder, error) {
	const trialRun, trialTime = 200, 5 * time.Second
	re, err := regexp2.Compile(pattern, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", unsupported("the Split pattern", pattern), err)
	}
	var trial strings.Builder
	for _, r := range "aA1 \n.é漢" {
		trial.WriteString(strings.Repeat(string(r), trialRun) + "\x00")
	}
	re.MatchTimeout = trialTime
	if _, err := re.FindAllStringIndex(trial.String(), -1); err != nil {
		return nil, fmt.Errorf("the Split pattern %q takes more than %v on a short text; use a tokenizer with a simpler one", pattern, trialTime)
	}
	re.MatchTimeout = regexp2.DefaultMatchTimeout
	return func(text string, match func(start, end int)) {
		found, _ := re.FindAllStringIndex(text, -1) // only the limits, which are off, give errors
		for _, m := range found {
			match(m[0], m[1])
		}
	}, nil
}
