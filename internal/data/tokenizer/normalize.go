package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// normalForm returns a Unicode normalizer that agrees with the tokenizers
// library. Package norm's own would not: it puts U+034F into a run of more than
// 30 marks or Korean vowels, and it changes characters that the library, whose
// tables are those of Unicode 9, leaves alone.
func normalForm(form norm.Form) normalizer {
	known := rangetable.Assigned("9.0.0")
	decomposed := map[norm.Form]norm.Form{norm.NFC: norm.NFD, norm.NFD: norm.NFD, norm.NFKC: norm.NFKD, norm.NFKD: norm.NFKD}[form]
	return func(text string, _ place) string {
		var done strings.Builder
		for {
			n := form.QuickSpanString(text)
			if n == len(text) && done.Len() == 0 {
				return text
			}
			if done.WriteString(text[:n]); n == len(text) {
				return done.String()
			}
			// Nothing joins or moves across the start of an ASCII character.
			end := n + 1
			for end < len(text) && text[end] >= utf8.RuneSelf {
				end++
			}
			characters := decompose(text[n:end], decomposed, known)
			if form != decomposed {
				characters = compose(characters)
			}
			for _, c := range characters {
				done.WriteRune(c.rune)
			}
			text = text[end:]
		}
	}
}

type character struct {
	rune
	class uint8 // the combining class, by which marks are ordered; zero for a base
	joins bool  // it may compose with a character before it
}

// decompose returns text's parts, with each run of marks in order of class.
func decompose(text string, form norm.Form, known *unicode.RangeTable) (parts []character) {
	for _, r := range text {
		if !unicode.Is(known, r) {
			parts = append(parts, character{rune: r})
			continue
		}
		for _, part := range form.String(string(r)) {
			p := norm.NFC.PropertiesString(string(part))
			parts = append(parts, character{part, p.CCC(), !p.BoundaryBefore()})
		}
	}
	for start, i := 0, 0; i <= len(parts); i++ {
		if i == len(parts) || parts[i].class == 0 {
			slices.SortStableFunc(parts[start:i], func(a, b character) int { return cmp.Compare(a.class, b.class) })
			start = i + 1
		}
	}
	return parts
}

// compose joins each part to the last base, if one character stands for both
// and no mark of the same class lies between them.
func compose(parts []character) []character {
	kept, base := parts[:0], -1
	for _, c := range parts {
		if last := len(kept) - 1; c.joins && base >= 0 && (base == last || kept[last].class < c.class) {
			if both := []rune(norm.NFC.String(string([]rune{kept[base].rune, c.rune}))); len(both) == 1 {
				kept[base].rune = both[0]
				continue
			}
		}
		if c.class == 0 {
			base = len(kept)
		}
		kept = append(kept, c)
	}
	return kept
}
