package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// The patterns that most models split words by. Each has a scanner, which
// gives the same words as a backtracking matcher, faster and in linear time.
const (
	GPT2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	Llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	Qwen2Pattern  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// A scanner returns the length of the first word of a text that is not empty.
type scanner func(text string) int

func scannerFor(pattern string) scanner {
	switch pattern {
	case GPT2Pattern:
		return scanGPT2
	case Llama3Pattern:
		return func(text string) int { return scanLlama3(text, 3) }
	case Qwen2Pattern:
		return func(text string) int { return scanLlama3(text, 1) }
	}
	return nil
}

func scanWith(scan scanner) splitter {
	return func(text string, at place, word func(string, place)) {
		for ; text != ""; at = inside {
			n := scan(text)
			word(text[:n], at)
			text = text[n:]
		}
	}
}

func scanGPT2(text string) int {
	if n := contraction(text, func(a, b string) bool { return a == b }); n > 0 {
		return n
	}
	rest := strings.TrimPrefix(text, " ")
	for _, class := range [...]func(rune) bool{unicode.IsLetter, unicode.IsNumber, isSymbol} {
		if n := span(rest, class); n > 0 {
			return len(text) - len(rest) + n
		}
	}
	return spaces(text, span(text, unicode.IsSpace))
}

func scanLlama3(text string, digits int) int {
	if n := contraction(text, strings.EqualFold); n > 0 {
		return n
	}
	first, size := utf8.DecodeRuneInString(text)
	if unicode.IsNumber(first) {
		return span(text, func(r rune) bool { digits--; return digits >= 0 && unicode.IsNumber(r) })
	}
	if !isNewline(first) {
		if n := span(text[size:], unicode.IsLetter); n > 0 || unicode.IsLetter(first) {
			return size + n
		}
	}
	rest := strings.TrimPrefix(text, " ")
	if n := span(rest, isSymbol); n > 0 {
		return len(text) - len(rest) + n + span(rest[n:], isNewline)
	}
	n := span(text, unicode.IsSpace)
	if last := strings.LastIndexAny(text[:n], "\r\n"); last >= 0 {
		return last + 1
	}
	return spaces(text, n)
}

// contraction returns the length of the 's, 'll or the like that text begins with.
func contraction(text string, equal func(a, b string) bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
		left := len(ending)
		if n := span(text[1:], func(rune) bool { left--; return left >= 0 }); equal(text[1:1+n], ending) {
			return 1 + n
		}
	}
	return 0
}

// spaces matches `\s+(?!\S)|\s+` on a text that begins with n bytes of
// whitespace: the last of several is left for the next word.
func spaces(text string, n int) int {
	if _, last := utf8.DecodeLastRuneInString(text[:n]); n < len(text) && n > last {
		return n - last
	}
	return n
}

// span returns the length of the start of text whose characters are all in a class.
func span(text string, class func(rune) bool) int {
	for i, r := range text {
		if !class(r) {
			return i
		}
	}
	return len(text)
}

func isNewline(r rune) bool { return r == '\r' || r == '\n' }
func isSymbol(r rune) bool {
	return !unicode.IsSpace(r) && !unicode.IsLetter(r) && !unicode.IsNumber(r)
}
