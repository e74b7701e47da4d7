// Package jsonvalue looks into JSON whose shape is not known in advance. Every value
// given to it must be valid JSON with no space around it, or nil.
package jsonvalue

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// An Object finds its keys in any letter case, and keeps track of those that were not taken.
// A key whose value is null does not count.
type Object struct {
	values   map[string]json.RawMessage
	spelling map[string]string // A key as it is written, by its lower case.

	Nulls []string // These are the keys whose value is null, in order of name.
}

// NewObject reports whether data is an object.
func NewObject(data json.RawMessage) (*Object, bool) {
	o := &Object{spelling: map[string]string{}}
	if !IsObject(data) || json.Unmarshal(data, &o.values) != nil {
		return nil, false
	}
	for key, value := range o.values {
		lower := strings.ToLower(strings.TrimSpace(key))
		if string(value) == "null" {
			delete(o.values, key)
			o.Nulls = append(o.Nulls, key)
		} else if other, ok := o.spelling[lower]; !ok || key > other { // Of two spellings, lower case wins.
			o.spelling[lower] = key
		}
	}
	slices.Sort(o.Nulls)
	return o, true
}

// Key returns, as the object spells it, the first of some lower-case names that it has, or "".
func (o *Object) Key(names ...string) string {
	for _, name := range names {
		if key, ok := o.spelling[name]; ok && o.values[key] != nil {
			return key
		}
	}
	return ""
}

// Value returns that of the first name that the object has, or nil. A name is in lower
// case, or else as the object spells it.
func (o *Object) Value(names ...string) json.RawMessage {
	for _, name := range names {
		if value := o.values[o.find(name)]; value != nil {
			return value
		}
	}
	return nil
}

// Take is Value, and removes the key.
func (o *Object) Take(names ...string) json.RawMessage {
	for _, name := range names {
		key := o.find(name)
		if value := o.values[key]; value != nil {
			delete(o.values, key)
			return value
		}
	}
	return nil
}

func (o *Object) find(name string) string {
	if key, ok := o.spelling[name]; ok && o.values[name] == nil {
		return key
	}
	return name
}

// Rest returns the keys that were not taken, in order of name.
func (o *Object) Rest() []string { return slices.Sorted(maps.Keys(o.values)) }

// HasMoreKeys reports whether data is an object with more keys than limit. It reads no further than that.
func HasMoreKeys(data json.RawMessage, limit int) bool {
	if !IsObject(data) || bytes.Count(data, []byte(":")) <= limit {
		return false
	}
	d := json.NewDecoder(bytes.NewReader(data))
	_, _ = d.Token() // This is the opening brace.
	for keys := 0; keys < limit && d.More(); keys++ {
		_, _ = d.Token()
		_ = d.Decode(new(json.RawMessage))
	}
	return d.More()
}

// IsObject reports whether data is an object.
func IsObject(data json.RawMessage) bool { return len(data) > 0 && data[0] == '{' }

// IsList reports whether data is a list.
func IsList(data json.RawMessage) bool { return len(data) > 0 && data[0] == '[' }

// IsString reports whether data is a string.
func IsString(data json.RawMessage) bool { return len(data) > 0 && data[0] == '"' }

// IsEmpty reports whether data is nil, null, or an empty string, list or object.
func IsEmpty(data json.RawMessage) bool {
	enclosed := IsObject(data) || IsList(data)
	return data == nil || string(data) == "null" || string(data) == `""` || enclosed && len(bytes.TrimSpace(data[1:len(data)-1])) == 0
}

// List returns the items of a list, and stops at one more than limit.
func List(data json.RawMessage, limit int) (items []json.RawMessage, ok bool) {
	if !IsList(data) {
		return nil, false
	}
	d := json.NewDecoder(bytes.NewReader(data))
	_, _ = d.Token() // This is the opening bracket.
	for d.More() && len(items) <= limit {
		var item json.RawMessage
		if d.Decode(&item) != nil {
			return nil, false
		}
		items = append(items, item)
	}
	return items, true
}

// Text returns a string, or a number as it is written.
func Text(data json.RawMessage) (text string, ok bool) {
	switch {
	case IsString(data):
		ok = json.Unmarshal(data, &text) == nil
		return text, ok
	case len(data) > 0 && (data[0] == '-' || '0' <= data[0] && data[0] <= '9'):
		return string(data), true
	}
	return "", false
}

// Flag reads true or 1, and false or 0, in any letter case and with or without quotes.
func Flag(data json.RawMessage) (set, ok bool) {
	const longest = len(`"false"`)
	if len(data) > longest {
		return false, false
	}
	switch strings.ToLower(strings.Trim(string(data), `"`)) {
	case "true", "1", "1.0":
		return true, true
	case "false", "0", "0.0":
		return false, true
	}
	return false, false
}

// Unquoted returns the list or object that a string holds as JSON. Any other data is returned as it is.
func Unquoted(data json.RawMessage) json.RawMessage {
	if !IsString(data) {
		return data
	}
	text, _ := Text(data)
	if inner := []byte(strings.TrimSpace(text)); (IsList(inner) || IsObject(inner)) && json.Valid(inner) {
		return inner
	}
	return data
}

// String returns text as a JSON string.
func String(text string) json.RawMessage {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(text) // Any string can be encoded.
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
