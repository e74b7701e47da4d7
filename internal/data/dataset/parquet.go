package dataset

import (
	"errors"
	"fmt"
	"os"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/parquet"
)

// readParquet adds each row's "text" as a document.
func (b *builder) readParquet(m *meter, f file) error {
	stored, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer stored.Close()
	column, err := parquet.Open(stored, f.size, "text")
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	var row, read int64
	err = column.Each(func(value parquet.Value) error {
		row++
		text := value.ByteArray()
		if !utf8.Valid(text) || len(text) > maxRowBytes {
			return fmt.Errorf("row %d is not UTF-8 text of at most %d MiB; mend or remove it", row, maxRowBytes>>20)
		}
		step := int64(float64(f.size)*float64(row)/float64(max(row, column.Rows))) - read
		read += step
		return errors.Join(b.addDocument(string(text)), m.add(step))
	})
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return m.add(f.size - read)
}
