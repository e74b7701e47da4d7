// Package pyjinja makes ardanlabs/jinja render a chat template as transformers does.
//
// transformers runs Jinja2 with trim_blocks and lstrip_blocks, its own tojson, and
// Python's values. The library parses and runs templates, but differs from that in
// whitespace, in how values are written, and in some filters and methods. One space
// changes a model's tokens, so a template is rewritten before the library sees it:
// lex.go settles all whitespace, and rewrite.go routes the rest to filters.go.
package pyjinja

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A Template may run for any time, and take any amount of memory.
type Template struct {
	compiled  *jinja.Template
	functions map[string]jinja.Value // These are the ones that it calls.
}

// Compile reads a template whose lines end with \n.
func Compile(source string) (*Template, error) {
	pieces, err := lex(source)
	if err != nil {
		return nil, err
	}
	source = rewrite(pieces)
	t := &Template{functions: functions()}
	maps.DeleteFunc(t.functions, func(name string, _ jinja.Value) bool { return !strings.Contains(source, name) })
	t.compiled, err = jinja.Compile(source)
	return t, err
}

// RenderValues runs the template. It adds its own functions to variables.
func (t *Template) RenderValues(variables map[string]jinja.Value) (string, error) {
	maps.Copy(variables, t.functions)
	return t.compiled.RenderValues(variables)
}

// FromJSON converts valid JSON, and keeps the order of keys. Nil is none.
func FromJSON(data []byte) jinja.Value {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return nextValue(d)
}

func nextValue(d *json.Decoder) jinja.Value {
	token, _ := d.Token()
	var v jinja.Value
	switch token {
	case json.Delim('['):
		for v = jinja.NewList(nil); d.More(); {
			v.AsList().Append(nextValue(d))
		}
	case json.Delim('{'):
		for v = jinja.NewDict(); d.More(); {
			key := nextValue(d).AsString()
			v.AsDict().Set(key, nextValue(d))
		}
	default:
		return jinja.FromGoValue(token)
	}
	_, _ = d.Token() // This is the closing bracket.
	return v
}
