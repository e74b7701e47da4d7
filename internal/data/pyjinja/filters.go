package pyjinja

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A function is a filter or a method. It panics on a value of the wrong type, as the library's do.
type function func(v jinja.Value, a arguments) jinja.Value

type arguments struct {
	positional []jinja.Value
	named      map[string]jinja.Value
}

// get returns the argument that has a place or a name. One that is not given is none.
func (a arguments) get(place int, name string) jinja.Value {
	if place < len(a.positional) {
		return a.positional[place]
	}
	if v, ok := a.named[name]; ok {
		return v
	}
	return jinja.None()
}

// text is get for a string. One that is not given is empty.
func (a arguments) text(place int, name string) string {
	if v := a.get(place, name); !v.IsNone() {
		return str(v)
	}
	return ""
}

// functions returns the variables through which a rewritten template calls filters and methods.
func functions() map[string]jinja.Value {
	values := map[string]jinja.Value{}
	for prefix, table := range map[string]map[string]function{filterPrefix: filters, methodPrefix: methods} {
		for name, f := range table {
			values[prefix+name] = jinja.NewCallable(name, f.callable(name))
		}
	}
	return values
}

func (f function) callable(name string) func([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
	return func(args []jinja.Value, named map[string]jinja.Value) (result jinja.Value, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%s cannot be applied to %.60s (%v)", name, args[0].String(), cause)
			}
		}()
		return f(args[0], arguments{args[1:], named}), nil
	}
}

// filters are those that the library lacks, or in which it differs from Jinja2.
var filters = map[string]function{
	"string": func(v jinja.Value, _ arguments) jinja.Value { return jinja.NewString(str(v)) },
	"lower":  func(v jinja.Value, _ arguments) jinja.Value { return jinja.NewString(strings.ToLower(str(v))) },
	"upper":  func(v jinja.Value, _ arguments) jinja.Value { return jinja.NewString(strings.ToUpper(str(v))) },
	"trim": func(v jinja.Value, a arguments) jinja.Value {
		return strip(strings.TrimFunc)(jinja.NewString(str(v)), a)
	},
	"list":  func(v jinja.Value, _ arguments) jinja.Value { return jinja.NewList(slices.Clone(items(v))) },
	"first": func(v jinja.Value, _ arguments) jinja.Value { return item(items(v), 0) },
	"last":  func(v jinja.Value, _ arguments) jinja.Value { return item(items(v), len(items(v))-1) },

	"tojson": toJSON, "join": joinFilter, "sort": sortFilter, "dictsort": dictSort,
}

// map calls other filters, so the table cannot name it in its declaration.
func init() { filters["map"] = mapFilter }

// items returns what a loop over v visits. The caller must not change them.
func items(v jinja.Value) []jinja.Value {
	switch {
	case v.IsList():
		return v.AsList().Items
	case v.IsDict():
		return stringList(v.AsDict().Keys).AsList().Items
	case v.IsString():
		return stringList(strings.Split(v.AsString(), "")).AsList().Items
	}
	return nil
}

func item(list []jinja.Value, i int) jinja.Value {
	if len(list) == 0 {
		return jinja.Undefined()
	}
	return list[i]
}

func stringList(texts []string) jinja.Value {
	list := make([]jinja.Value, len(texts))
	for i, text := range texts {
		list[i] = jinja.NewString(text)
	}
	return jinja.NewList(list)
}

// attribute follows a path such as "function.name". An empty path gives v itself.
func attribute(v jinja.Value, path string) jinja.Value {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		if !v.IsDict() {
			return jinja.Undefined()
		}
		v = v.AsDict().Data[name]
	}
	return v
}

// toJSON has the arguments of transformers' filter, in its order.
func toJSON(v jinja.Value, a arguments) jinja.Value {
	s := style{json: true, asciiOnly: a.get(0, "ensure_ascii").IsTruthy(), sortKeys: a.get(3, "sort_keys").IsTruthy(), comma: ", ", colon: ": "}
	switch indent := a.get(1, "indent"); {
	case indent.IsInt():
		s.comma, s.indent = ",", new(strings.Repeat(" ", int(max(0, indent.AsInt()))))
	case indent.IsString():
		s.comma, s.indent = ",", new(indent.AsString())
	}
	if separators := items(a.get(2, "separators")); len(separators) == 2 {
		s.comma, s.colon = str(separators[0]), str(separators[1])
	}
	return jinja.NewString(s.format(v))
}

func joinFilter(v jinja.Value, a arguments) jinja.Value {
	var texts []string
	for _, each := range items(v) {
		texts = append(texts, str(attribute(each, a.text(1, "attribute"))))
	}
	return jinja.NewString(strings.Join(texts, a.text(0, "d")))
}

func mapFilter(v jinja.Value, a arguments) jinja.Value {
	result := slices.Clone(items(v))
	for i, each := range result {
		switch path, byAttribute := a.named["attribute"]; {
		case byAttribute:
			result[i] = attribute(each, str(path))
			if result[i].IsUndefined() {
				result[i] = a.named["default"]
			}
		case filters[a.text(0, "")] != nil:
			result[i] = filters[a.text(0, "")](each, arguments{a.positional[1:], a.named})
		default:
			panic(fmt.Sprintf("map(%q) is not implemented", a.text(0, "")))
		}
	}
	return jinja.NewList(result)
}

func sortFilter(v jinja.Value, a arguments) jinja.Value {
	key := func(each jinja.Value) jinja.Value { return attribute(each, a.text(2, "attribute")) }
	return sorted(items(v), key, a.get(1, "case_sensitive").IsTruthy(), a.get(0, "reverse").IsTruthy())
}

func dictSort(v jinja.Value, a arguments) jinja.Value {
	key := func(pair jinja.Value) jinja.Value {
		if a.text(1, "by") == "value" {
			return pair.AsList().Get(1)
		}
		return pair.AsList().Get(0)
	}
	return sorted(items(dictItems(v, a)), key, a.get(0, "case_sensitive").IsTruthy(), a.get(2, "reverse").IsTruthy())
}

func sorted(list []jinja.Value, key func(jinja.Value) jinja.Value, caseSensitive, reverse bool) jinja.Value {
	number := func(v jinja.Value) float64 {
		if v.IsInt() {
			return float64(v.AsInt())
		}
		return v.AsFloat()
	}
	return jinja.NewList(slices.SortedStableFunc(slices.Values(list), func(a, b jinja.Value) int {
		if reverse {
			a, b = b, a
		}
		switch a, b := key(a), key(b); {
		case a.IsNumber() && b.IsNumber():
			return cmp.Compare(number(a), number(b))
		case caseSensitive:
			return cmp.Compare(str(a), str(b))
		default:
			return cmp.Compare(strings.ToLower(str(a)), strings.ToLower(str(b)))
		}
	}))
}
