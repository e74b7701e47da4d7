package parquet

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/format"

	"github.com/swarm/swarm/internal/data/jsonvalue"
)

// maxLeaves bounds the columns of values that are read together. A list of tools has one
// for each parameter of each tool.
const maxLeaves = 4096

// An assembler writes each row as JSON, from the values and levels of its columns.
type assembler struct {
	columns  map[*node][]*Column // These are the columns of values at or under each node.
	out      []byte
	maxBytes int
	steps    int // The values that the row has used. Nulls count too, though they write nothing.
}

// EachRow calls use with each row as a JSON object of the wanted columns, which is only valid
// during the call. A null within a struct is left out, since a struct has the fields of all
// rows. A row may have up to maxBytes, and as many values.
func (f *File) EachRow(wanted func(name string) bool, maxBytes int, use func(row []byte) error) error {
	a := &assembler{columns: map[*node][]*Column{}, maxBytes: maxBytes}
	top, memory := &node{}, new(pageMemory)
	defer memory.close()
	for _, n := range f.root.children {
		if wanted(n.Name) {
			top.children = append(top.children, n)
		}
	}
	if err := a.open(f, top, memory, new(int)); err != nil {
		return err
	}
	defer func() {
		for _, c := range a.columns[top] {
			c.closeChunk()
		}
	}()
	for range f.Rows {
		a.out, a.steps = a.out[:0], 0
		if err := a.writeObject(top); err != nil {
			return err
		}
		if err := use(a.out); err != nil {
			return err
		}
	}
	for _, c := range a.columns[top] {
		if _, err := c.peek(); !errors.Is(err, io.EOF) {
			return damaged("a column has more values than its rows")
		}
	}
	return nil
}

func (a *assembler) open(f *File, n *node, memory *pageMemory, leaves *int) error {
	if len(n.children) == 0 {
		*leaves++
		if *leaves > maxLeaves {
			return fmt.Errorf("its rows have more than %d fields; write such a column as JSON in a string", maxLeaves)
		}
		c, err := f.column(n, memory)
		a.columns[n] = []*Column{c}
		return err
	}
	for _, child := range n.children {
		if err := a.open(f, child, memory, leaves); err != nil {
			return err
		}
		a.columns[n] = append(a.columns[n], a.columns[child]...)
	}
	return nil
}

// take passes the next value of a column, and returns it.
func (a *assembler) take(c *Column) (Value, error) {
	v, err := c.peek()
	a.steps++
	switch {
	case errors.Is(err, io.EOF):
		return v, damaged("a column ends before its rows do")
	case err != nil:
		return v, err
	case max(a.steps, len(a.out)) > a.maxBytes:
		return v, fmt.Errorf("a row is longer than %d MiB; split it", a.maxBytes>>20)
	}
	c.skip()
	return v, nil
}

// skipAbsent reports whether the next value stops short of n, and then passes it in each of n's columns.
func (a *assembler) skipAbsent(n *node) (absent bool, err error) {
	if v, err := a.columns[n][0].peek(); err == nil && v.DefinitionLevel() >= int(n.levels.definition) {
		return false, nil
	}
	for _, c := range a.columns[n] {
		if _, err := a.take(c); err != nil {
			return true, err
		}
	}
	return true, nil
}

// writeField writes what n holds: a list if it is repeated, and otherwise a value or null.
func (a *assembler) writeField(n *node) (isNull bool, err error) {
	if n.RepetitionType.V == format.Repeated {
		return false, a.writeItems(n, "[]", func() error { return a.writeValue(n) })
	}
	if absent, err := a.skipAbsent(n); absent {
		a.out = append(a.out, "null"...)
		return true, err
	}
	return false, a.writeValue(n)
}

// writeItems calls writeItem for each repetition of n.
func (a *assembler) writeItems(n *node, brackets string, writeItem func() error) error {
	a.out = append(a.out, brackets[0])
	absent, err := a.skipAbsent(n)
	for more := !absent; more && err == nil; {
		err = writeItem()
		next, errNext := a.columns[n][0].peek() // An error comes again at the next value that is taken.
		more = errNext == nil && next.RepetitionLevel() == int(n.levels.repetition)
		if more {
			a.out = append(a.out, ',')
		}
	}
	a.out = append(a.out, brackets[1])
	return err
}

// writeValue writes one value of n that is not null. A list or a map is a group of one repeated group.
func (a *assembler) writeValue(n *node) error {
	if len(n.children) == 0 {
		return a.writeScalar(n)
	}
	items := n.children[0]
	switch isWrapper := len(n.children) == 1 && items.RepetitionType.V == format.Repeated; {
	case isWrapper && len(items.children) == 2 && (items.Name == "key_value" || items.Name == "map") && items.children[0].isRequiredString():
		return a.writeItems(items, "{}", func() error {
			_, errKey := a.writeField(items.children[0])
			a.out = append(a.out, ':')
			_, err := a.writeField(items.children[1])
			return errors.Join(errKey, err)
		})
	case isWrapper && len(items.children) == 1 && items.Name == "list":
		return a.writeItems(items, "[]", func() error {
			_, err := a.writeField(items.children[0])
			return err
		})
	case isWrapper && (items.Name == "array" || items.Name == "list" || strings.HasSuffix(items.Name, "_tuple")): // Older writers have no level between.
		_, err := a.writeField(items)
		return err
	}
	return a.writeObject(n)
}

func (a *assembler) writeObject(n *node) error {
	a.out = append(a.out, '{')
	first := len(a.out)
	for _, child := range n.children {
		start := len(a.out)
		if start > first {
			a.out = append(a.out, ',')
		}
		a.out = append(append(a.out, jsonvalue.String(child.Name)...), ':')
		isNull, err := a.writeField(child)
		if err != nil {
			return err
		}
		if isNull && n.parent != nil {
			a.out = a.out[:start]
		}
	}
	a.out = append(a.out, '}')
	return nil
}

func (a *assembler) writeScalar(n *node) error {
	v, err := a.take(a.columns[n][0])
	switch kind := n.Type.V; {
	case err != nil:
		return err
	case v.IsNull():
		return damaged("its columns disagree on which values are null")
	case kind == format.Boolean:
		a.out = strconv.AppendBool(a.out, v.Boolean())
	case kind == format.Int32:
		a.out = strconv.AppendInt(a.out, int64(v.Int32()), 10)
	case kind == format.Int64:
		a.out = strconv.AppendInt(a.out, v.Int64(), 10)
	case kind == format.Float:
		a.out = appendFloat(a.out, float64(v.Float()))
	case kind == format.Double:
		a.out = appendFloat(a.out, v.Double())
	case !utf8.Valid(v.ByteArray()) || len(v.ByteArray()) > a.maxBytes:
		return fmt.Errorf("a value of %.40q is not UTF-8 text of at most %d MiB; mend or remove its row", n.Name, a.maxBytes>>20)
	default:
		a.out = append(a.out, jsonvalue.String(string(v.ByteArray()))...)
	}
	return nil
}

// appendFloat keeps the point of a whole number, as Python does. pandas writes NaN for a missing value.
func appendFloat(dst []byte, f float64) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(dst, "null"...)
	}
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return append(dst, text...)
}
