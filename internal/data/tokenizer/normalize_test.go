package tokenizer

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

func TestNFCIsTheLibrarys(t *testing.T) {
	for text, want := range map[string]string{
		"a\u0302\u0323 \u1112\u1161\u11ab":            "\u1ead \ud55c",
		"a\u1df6\u0323":                               "a\u1df6\u0323", // a mark of Unicode 10 is not moved
		strings.Repeat("ㅠ", 40):                       strings.Repeat("ㅠ", 40),
		"a" + strings.Repeat("\u0301", 40) + "\u0323": "\u1ea1" + strings.Repeat("\u0301", 40),
	} {
		if got := normalForm(norm.NFC)(text, atStart); got != want {
			t.Errorf("%+q gives %+q, want %+q", text, got, want)
		}
	}
}

func FuzzNormalFormsOtherwiseAgreeWithNorm(f *testing.F) {
	for _, text := range mixtures(100, 8) {
		f.Add(text)
	}
	isNew := func(r rune) bool { return !unicode.Is(rangetable.Assigned("9.0.0"), r) }
	f.Fuzz(func(t *testing.T, text string) {
		for _, form := range []norm.Form{norm.NFC, norm.NFD, norm.NFKC, norm.NFKD} {
			got, want := normalForm(form)(text, atStart), form.String(text)
			if got != want && utf8.ValidString(text) && !strings.ContainsFunc(text, isNew) && !strings.Contains(want, norm.GraphemeJoiner) {
				t.Fatalf("form %d of %+q is %+q, want %+q", form, text, got, want)
			}
		}
	})
}
