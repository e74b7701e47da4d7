package pyjinja

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// A piece is literal text, or the words of a tag.
type piece struct {
	opener string // It is "{{" or "{%" for a tag, and "" for text.
	text   string
	words  []string // A string among them is in double quotes, as [quote] writes it.
}

type patterns struct{ opener, word, endRaw, escape *regexp.Regexp }

var syntax = sync.OnceValue(func() patterns {
	return patterns{
		opener: regexp.MustCompile(`\{[{%#][-+]?`),
		word:   regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|\w+|[=!<>]=|\*\*|//|[^"'])`),
		endRaw: regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`),
		escape: regexp.MustCompile(`(?s)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{1,3}|.)`),
	}
})

// isSpace is Python's str.isspace, which adds four separators to Unicode's spaces.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

// A lexer cuts a template into pieces. It drops comments, and the whitespace that Jinja2 drops.
type lexer struct {
	source string
	at     int
	pieces []piece
}

func lex(source string) ([]piece, error) {
	l := &lexer{source: source}
	for {
		found := syntax().opener.FindStringIndex(l.rest())
		if found == nil {
			l.addText(len(l.rest()), "{{", "")
			return l.pieces, nil
		}
		tag := l.rest()[found[0]:found[1]]
		l.addText(found[0], tag[:2], tag[2:])
		start := l.at
		l.at += len(tag)
		if !l.addTag(tag[:2]) {
			return nil, fmt.Errorf("the tag that opens on line %d is not closed", 1+strings.Count(source[:start], "\n"))
		}
	}
}

func (l *lexer) rest() string { return l.source[l.at:] }

// addText takes the n bytes before a tag. sign is the "-" or "+" after its opener, if any.
func (l *lexer) addText(n int, opener, sign string) {
	text := l.rest()[:n]
	line := strings.LastIndexByte(text, '\n') + 1
	startsLine := line > 0 || l.at == 0 || l.source[l.at-1] == '\n'
	switch {
	case sign == "-":
		text = strings.TrimRightFunc(text, isSpace)
	case sign == "" && opener != "{{" && startsLine && strings.TrimFunc(text[line:], isSpace) == "":
		text = text[:line]
	}
	if text != "" {
		l.pieces = append(l.pieces, piece{text: text})
	}
	l.at += n
}

// skipSpace passes what vanishes after a tag. sign is the "-" or "+" before its closer, if any.
func (l *lexer) skipSpace(opener, sign string) {
	switch {
	case sign == "-":
		l.at = len(l.source) - len(strings.TrimLeftFunc(l.rest(), isSpace))
	case sign == "" && opener != "{{" && strings.HasPrefix(l.rest(), "\n"):
		l.at++
	}
}

// addTag reads on from an opener, and reports whether the tag is closed.
func (l *lexer) addTag(opener string) bool {
	if opener == "{#" {
		comment, _, closed := strings.Cut(l.rest(), "#}")
		if closed {
			l.at += len(comment) + len("#}")
			l.skipSpace(opener, comment[max(len(strings.TrimRight(comment, "-+")), len(comment)-1):])
		}
		return closed
	}
	words, sign, closed := l.readWords(map[string]string{"{{": "}}", "{%": "%}"}[opener])
	if closed && opener == "{%" && len(words) == 1 && words[0] == "raw" {
		l.skipSpace("{{", sign)
		return l.addRaw()
	}
	l.pieces = append(l.pieces, piece{opener: opener, words: words})
	l.skipSpace(opener, sign)
	return closed
}

func (l *lexer) addRaw() (closed bool) {
	rest := l.rest()
	end := syntax().endRaw.FindStringSubmatchIndex(rest)
	if end == nil {
		return false
	}
	l.addText(end[0], "{%", rest[end[2]:end[3]])
	l.at += end[1] - end[0]
	l.skipSpace("{%", rest[end[4]:end[5]])
	return true
}

// readWords reads up to the first closer that is outside all strings and braces.
func (l *lexer) readWords(closer string) (words []string, sign string, closed bool) {
	for braces := 0; ; {
		l.at = len(l.source) - len(strings.TrimLeftFunc(l.rest(), isSpace))
		for _, sign := range []string{"", "-", "+"} {
			if braces <= 0 && strings.HasPrefix(l.rest(), sign+closer) {
				l.at += len(sign + closer)
				return words, sign, true
			}
		}
		word := syntax().word.FindString(l.rest())
		l.at += len(word)
		switch {
		case word == "":
			return nil, "", false
		case word == "{":
			braces++
		case word == "}":
			braces--
		case '0' <= word[0] && word[0] <= '9' && !strings.Contains(word, "."): // The library reads an exponent only after a point.
			word = strings.Replace(strings.ToLower(word), "e", ".0e", 1)
		case word[0] == '"' || word[0] == '\'':
			word = quote(syntax().escape.ReplaceAllStringFunc(word[1:len(word)-1], unescape))
		}
		if last := len(words) - 1; last >= 0 && word[0] == '"' && words[last][0] == '"' { // Adjacent strings are one.
			words[last] = strings.TrimSuffix(words[last], `"`) + word[1:]
		} else {
			words = append(words, word)
		}
	}
}

// unescape reads one of Python's escapes. One that Python does not know stays as it is.
func unescape(escape string) string {
	switch c := escape[1]; {
	case c == '\n':
		return ""
	case c == '\'' || c == '"':
		return escape[1:]
	case '0' <= c && c <= '7':
		r, _ := strconv.ParseInt(escape[1:], 8, 32)
		return string(rune(r))
	}
	if r, _, _, err := strconv.UnquoteChar(escape, 0); err == nil {
		return string(r)
	}
	return escape
}

// quote writes a string with the only two escapes that the library needs.
func quote(text string) string {
	return `"` + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), `"`, `\"`) + `"`
}
