package dataset

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/jsonrow"
	"github.com/swarm/swarm/internal/data/parquet"
)

// readParquet adds a file's rows. It decodes only the columns that can bear on them.
func (b *builder) readParquet(m *meter, f file) error {
	stored, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer stored.Close()
	table, err := parquet.Open(stored, f.size)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	var row, read int64
	advance := func(err error) error {
		row++
		if err != nil {
			return fmt.Errorf("row %d: %w", row, err)
		}
		step := int64(float64(f.size)*float64(row)/float64(max(row, table.Rows))) - read
		read += step
		return m.add(step)
	}
	wanted := slices.DeleteFunc(table.Columns(), func(name string) bool { return !jsonrow.IsKey(name) })
	switch {
	case b.v1 || len(wanted) == 1 && strings.EqualFold(wanted[0], "text"):
		err = b.readTextColumn(table, advance)
	case !jsonrow.CanRead(wanted):
		err = &jsonrow.UnknownError{Keys: table.Columns()}
	default:
		err = table.EachRow(jsonrow.IsKey, maxRowBytes, func(row []byte) error { return advance(b.addOneRow(row)) })
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	for _, name := range table.Columns() {
		if !jsonrow.IsKey(name) {
			b.report.unused.add(name, table.Rows)
		}
	}
	return m.add(f.size - read)
}

// readTextColumn spares a large corpus of documents the way through JSON.
func (b *builder) readTextColumn(table *parquet.File, advance func(error) error) error {
	column, err := table.Strings("text")
	if err != nil {
		return err
	}
	return column.Each(func(value parquet.Value) error {
		text := value.ByteArray()
		b.report.rows++
		switch {
		case !utf8.Valid(text) || len(text) > maxRowBytes:
			return advance(fmt.Errorf("it is not UTF-8 text of at most %d MiB; mend or remove it", maxRowBytes>>20))
		case len(text) == 0:
			b.report.leftOut.add(`"text" has no value`, 1)
		}
		return advance(b.addDocument(b.withoutBOS(string(text))))
	})
}
