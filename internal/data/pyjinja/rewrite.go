package pyjinja

import (
	"fmt"
	"slices"
	"strings"
)

// These begin the names under which a rewritten template finds this package's filters and methods.
const (
	filterPrefix = "python_filter_"
	methodPrefix = "python_method_"
	asString     = filterPrefix + "string"
)

// A loop is a for block that is being rewritten. The library keeps what its body sets
// for the next item, where Jinja2 starts each item afresh. So each such variable is saved
// before the loop, and restored at the top of its body.
type loop struct {
	tag   int             // The index of its "for" tag in the output.
	known map[string]bool // The variables that start afresh already.

	saves, restores []string
}

// rewrite returns a template of nothing but tags, so that the library trims no text.
func rewrite(pieces []piece) string {
	var tags []string
	var loops []*loop
	for _, p := range pieces {
		switch p.opener {
		case "":
			tags = append(tags, "{{ "+quote(p.text)+" }}")
			continue
		case "{{":
			tags = append(tags, "{{ ("+join(expression(p.words))+") | "+asString+" }}")
			continue
		}
		words := expression(p.words)
		switch keyword := at(words, 0); {
		case keyword == "for":
			l := &loop{tag: len(tags), known: map[string]bool{}}
			words = l.open(words)
			loops = append(loops, l)
		case keyword == "endfor" && len(loops) > 0:
			l := loops[len(loops)-1]
			tags[l.tag] = strings.Join(l.saves, "") + tags[l.tag] + strings.Join(l.restores, "")
			loops = loops[:len(loops)-1]
		case keyword == "set" && at(words, 2) != ".":
			names := targets(words, "=")
			if len(loops) > 0 {
				loops[len(loops)-1].sets(names)
			}
			if equals := slices.Index(words, "="); len(names) > 1 && equals > 0 {
				tags = append(tags, unpack(names, words[equals+1:]))
				continue
			}
		}
		tags = append(tags, "{% "+join(words)+" %}")
	}
	return strings.Join(tags, "")
}

// at returns "" for a word beyond either end.
func at(words []string, i int) string {
	if i < 0 || i >= len(words) {
		return ""
	}
	return words[i]
}

// join leaves no space around a dot, which the library would take as part of a name.
func join(words []string) string {
	var text strings.Builder
	for i, word := range words {
		if i > 0 && word != "." && words[i-1] != "." {
			text.WriteByte(' ')
		}
		text.WriteString(word)
	}
	return text.String()
}

// targets returns the names between a tag's keyword and the word end.
func targets(words []string, end string) (names []string) {
	for _, word := range words[1:] {
		if word == end || word == "|" {
			break
		}
		if word != "," && word != "(" && word != ")" {
			names = append(names, word)
		}
	}
	return names
}

// unpack rewrites "set a, b = pair".
func unpack(names, value []string) string {
	tags := []string{"{% set python_tuple = (" + join(value) + ") %}"}
	for i, name := range names {
		tags = append(tags, fmt.Sprintf("{%% set %s = python_tuple[%d] %%}", name, i))
	}
	return strings.Join(tags, "")
}

// open rewrites "for key, value in items if condition". While the library tests the
// condition, it has not unpacked the item, and knows it by the second name.
func (l *loop) open(words []string) []string {
	names, in := targets(words, "in"), slices.Index(words, "in")
	if in < 0 {
		return words
	}
	for _, name := range names {
		l.known[name] = true
	}
	result := []string{"for", strings.Join(names, ", ")}
	inCondition := false
	for i := in; i < len(words); i++ {
		word := words[i]
		inCondition = inCondition || word == "if"
		if place := slices.Index(names, word); inCondition && len(names) == 2 && place >= 0 && words[i-1] != "." {
			word = fmt.Sprintf("%s[%d]", names[1], place)
		}
		result = append(result, word)
	}
	return result
}

func (l *loop) sets(names []string) {
	for _, name := range names {
		if !l.known[name] {
			l.known[name] = true
			saved := fmt.Sprintf("python_saved_%d_%s", l.tag, name)
			l.saves = append(l.saves, "{% set "+saved+" = "+name+" %}")
			l.restores = append(l.restores, "{% set "+name+" = "+saved+" %}")
		}
	}
}

// expression routes filters, methods and the operands of ~ to this package's functions.
// A method becomes a filter, which the library lets stand wherever a method can.
func expression(words []string) (result []string) {
	stringEnds := map[int]bool{} // These words end a right operand of ~.
	closers := matchBrackets(words)
	for i := 0; i < len(words); i++ {
		word, next := words[i], at(words, i+1)
		isTest := at(words, i-1) == "is" || at(words, i-1) == "not" && at(words, i-2) == "is"
		switch {
		case word == "|" && filters[next] != nil:
			result = append(result, "|", filterPrefix+next)
			i++
		case word == "." && methods[next] != nil && at(words, i+2) == "(":
			result = append(result, "|", methodPrefix+next)
			i++
		case word == "~":
			result = append(result, "|", asString, "~")
			stringEnds[operandEnd(words, closers, i+1)] = true
		case isTest && word == "sequence": // In Python, strings and dicts are sequences too.
			result = append(result, "iterable")
		case isTest && word != "not" && isArgument(next): // The library needs brackets in "is equalto 3".
			result = append(result, word, "(", next, ")")
			i++
		default:
			result = append(result, word)
		}
		if stringEnds[i] {
			result = append(result, "|", asString)
		}
	}
	return result
}

func isArgument(word string) bool {
	return word != "" && (word[0] == '"' || '0' <= word[0] && word[0] <= '9' || slices.Contains([]string{"true", "false", "none"}, strings.ToLower(word)))
}

// matchBrackets returns, by the index of each opening bracket, that of its closing one.
func matchBrackets(words []string) map[int]int {
	closers := map[int]int{}
	var open []int
	for i, word := range words {
		switch {
		case word == "(" || word == "[" || word == "{":
			open = append(open, i)
		case (word == ")" || word == "]" || word == "}") && len(open) > 0:
			closers[open[len(open)-1]] = i
			open = open[:len(open)-1]
		}
	}
	return closers
}

// operandEnd returns the last word of the value that begins at i, with its attributes, calls and filters.
func operandEnd(words []string, closers map[int]int, i int) int {
	if at(words, i) == "-" {
		i++
	}
	for i = max(i, closers[i]); ; {
		switch at(words, i+1) {
		case ".", "|":
			i += 2
		case "(", "[":
			i = max(i+1, closers[i+1])
		default:
			return i
		}
	}
}
