package pyjinja

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// methods are those of Python's strings and dicts that the library lacks, or in which it differs.
// It takes a dict's key before its method, and every JSON schema of a list has the key "items".
var methods = map[string]function{
	"strip": strip(strings.TrimFunc), "lstrip": strip(strings.TrimLeftFunc), "rstrip": strip(strings.TrimRightFunc),
	"startswith": hasAffix(strings.HasPrefix), "endswith": hasAffix(strings.HasSuffix),
	"removeprefix": removeAffix(strings.TrimPrefix), "removesuffix": removeAffix(strings.TrimSuffix),
	"find": find(strings.Index), "rfind": find(strings.LastIndex),
	"split": split, "rsplit": splitFromRight,
	"join": func(v jinja.Value, a arguments) jinja.Value {
		return joinFilter(a.get(0, ""), arguments{positional: []jinja.Value{v}})
	},
	"items": dictItems,
}

func strip(trim func(string, func(rune) bool) string) function {
	return func(v jinja.Value, a arguments) jinja.Value {
		unwanted := isSpace
		if chars := a.get(0, "chars"); !chars.IsNone() {
			unwanted = func(r rune) bool { return strings.ContainsRune(chars.AsString(), r) }
		}
		return jinja.NewString(trim(v.AsString(), unwanted))
	}
}

// hasAffix takes one string, or a tuple of them.
func hasAffix(has func(text, affix string) bool) function {
	return func(v jinja.Value, a arguments) jinja.Value {
		affixes := []jinja.Value{a.get(0, "")}
		if affixes[0].IsList() {
			affixes = items(affixes[0])
		}
		return jinja.NewBool(slices.ContainsFunc(affixes, func(affix jinja.Value) bool { return has(v.AsString(), affix.AsString()) }))
	}
}

func removeAffix(remove func(text, affix string) string) function {
	return func(v jinja.Value, a arguments) jinja.Value {
		return jinja.NewString(remove(v.AsString(), a.text(0, "")))
	}
}

// find counts characters, as slices do, and not bytes.
func find(index func(text, part string) int) function {
	return func(v jinja.Value, a arguments) jinja.Value {
		text, skipped := v.AsString(), 0
		if start := a.get(1, ""); start.IsInt() {
			runes := []rune(text)
			skipped = int(min(max(start.AsInt(), 0), int64(len(runes))))
			text = string(runes[skipped:])
		}
		i := index(text, a.text(0, ""))
		if i < 0 {
			return jinja.NewInt(-1)
		}
		return jinja.NewInt(int64(skipped + utf8.RuneCountInString(text[:i])))
	}
}

func split(v jinja.Value, a arguments) jinja.Value {
	return stringList(splitText(v.AsString(), a.text(0, "sep"), a.get(1, "maxsplit")))
}

func splitFromRight(v jinja.Value, a arguments) jinja.Value {
	backward := func(text string) string {
		runes := []rune(text)
		slices.Reverse(runes)
		return string(runes)
	}
	parts := splitText(backward(v.AsString()), backward(a.text(0, "sep")), a.get(1, "maxsplit"))
	slices.Reverse(parts)
	for i, part := range parts {
		parts[i] = backward(part)
	}
	return stringList(parts)
}

// splitText cuts at runs of whitespace if separator is empty.
func splitText(text, separator string, maxCuts jinja.Value) (parts []string) {
	most := len(text) + 1
	if maxCuts.IsInt() && maxCuts.AsInt() >= 0 {
		most = int(min(maxCuts.AsInt(), int64(len(text)))) + 1
	}
	if separator != "" {
		return strings.SplitN(text, separator, min(most, strings.Count(text, separator)+1))
	}
	for {
		text = strings.TrimLeftFunc(text, isSpace)
		end := strings.IndexFunc(text, isSpace)
		switch {
		case text == "":
			return parts
		case end < 0 || len(parts) == most-1:
			return append(parts, text)
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
}

func dictItems(v jinja.Value, _ arguments) jinja.Value {
	var pairs []jinja.Value
	for _, key := range v.AsDict().Keys {
		pairs = append(pairs, jinja.NewList([]jinja.Value{jinja.NewString(key), v.AsDict().Data[key]}))
	}
	return jinja.NewList(pairs)
}
