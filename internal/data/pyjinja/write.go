package pyjinja

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// str is Python's str, except that an undefined value is empty, as in Jinja2.
func str(v jinja.Value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	}
	return style{comma: ", ", colon: ": "}.format(v)
}

// ToJSON writes v as the tojson filter does with no arguments.
func ToJSON(v jinja.Value) string { return style{json: true, comma: ", ", colon: ": "}.format(v) }

// A style is Python's repr, or its json.dumps with some settings.
type style struct {
	json, asciiOnly, sortKeys bool
	comma, colon              string
	indent                    *string // It is nil to write one line.
}

func (s style) format(v jinja.Value) string {
	var out strings.Builder
	s.write(&out, v, 0)
	return out.String()
}

func (s style) write(out *strings.Builder, v jinja.Value, depth int) {
	switch {
	case v.IsList():
		items := v.AsList().Items
		s.writeItems(out, "[]", len(items), depth, func(i int) { s.write(out, items[i], depth+1) })
	case v.IsDict():
		keys := v.AsDict().Keys
		if s.sortKeys {
			keys = slices.Sorted(slices.Values(keys))
		}
		s.writeItems(out, "{}", len(keys), depth, func(i int) {
			s.writeString(out, keys[i])
			out.WriteString(s.colon)
			s.write(out, v.AsDict().Data[keys[i]], depth+1)
		})
	case v.IsString():
		s.writeString(out, v.AsString())
	case v.IsFloat():
		out.WriteString(formatFloat(v.AsFloat()))
	case s.json && v.IsBool():
		out.WriteString(strconv.FormatBool(v.AsBool()))
	case s.json && !v.IsInt():
		out.WriteString("null")
	default:
		out.WriteString(v.String())
	}
}

func (s style) writeItems(out *strings.Builder, brackets string, n, depth int, writeItem func(i int)) {
	newLine := func(depth int) {
		if s.indent != nil && n > 0 {
			out.WriteString("\n" + strings.Repeat(*s.indent, depth))
		}
	}
	out.WriteByte(brackets[0])
	for i := range n {
		if i > 0 {
			out.WriteString(s.comma)
		}
		newLine(depth + 1)
		writeItem(i)
	}
	newLine(depth)
	out.WriteByte(brackets[1])
}

func (s style) writeString(out *strings.Builder, text string) {
	mark := '\''
	if s.json || strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		mark = '"'
	}
	out.WriteRune(mark)
	for _, r := range text {
		switch {
		case r == mark || r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n' || r == '\r' || r == '\t' || s.json && (r == '\b' || r == '\f'):
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		case s.json && (r < ' ' || s.asciiOnly && r > '~'):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(out, `\u%04x`, unit)
			}
		case s.json || unicode.IsPrint(r):
			out.WriteRune(r)
		case r <= 0xff:
			fmt.Fprintf(out, `\x%02x`, r)
		case r <= 0xffff:
			fmt.Fprintf(out, `\u%04x`, r)
		default:
			fmt.Fprintf(out, `\U%08x`, r)
		}
	}
	out.WriteRune(mark)
}

// formatFloat is Python's repr: 1.0, 0.0001, 1e-05 and 1e+16.
func formatFloat(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
