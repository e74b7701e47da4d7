package pyjinja

import (
	"strings"
	"testing"
)

// Package chat compares what templates render with transformers.

func TestOpenTagsNameTheirLine(t *testing.T) {
	for _, source := range []string{"\n{{ 'a }}", "\n{% if", "\n{# a", "\n{% raw %}a", "\n{{ { }}"} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), "line 2 is not closed") {
			t.Errorf("%q: got %v", source, err)
		}
	}
}

// FuzzRewrite does not run its templates, which may loop for ever.
func FuzzRewrite(f *testing.F) {
	f.Add("a {%- for k, v in x.items() if k %}{% set a, b = v ~ -1e3 | tojson %}{{ 'a\\n' \"b\" is eq 1 }}{% endfor +%} {# c -#} {% raw %}{{{% endraw %}")
	f.Fuzz(func(t *testing.T, source string) {
		pieces, err := lex(source)
		if err != nil {
			return
		}
		for _, p := range pieces {
			if !strings.Contains(source, p.text) {
				t.Fatalf("the text %q is not in the source", p.text)
			}
		}
		if rewritten := rewrite(pieces); rewritten != "" && (rewritten[0] != '{' || rewritten[len(rewritten)-1] != '}') {
			t.Fatalf("%q has text outside its tags", rewritten)
		}
	})
}
