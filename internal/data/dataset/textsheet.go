package dataset

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/jsonrow"
	"github.com/swarm/swarm/internal/data/jsonvalue"
)

// A textHeader is the header of a CSV file whose rows a language model can read.
type textHeader struct {
	delimiter rune
	line      int
	names     []string
}

// findTextHeader looks among a file's first rows, and returns nil if there is no such header.
func findTextHeader(head []byte) (best *textHeader) {
	const maxTitles = 10
	for _, delimiter := range ",;\t|" {
		seen := 0
		_ = eachRow(unixLines(bytes.NewReader(head)), delimiter, func(row sheetRow) error {
			seen++
			isHeader := jsonrow.CanRead(row.cells)
			if isHeader && (best == nil || len(row.cells) > len(best.names)) {
				best = &textHeader{delimiter, row.line, slices.Clone(row.cells)}
			}
			if isHeader || seen > maxTitles {
				return io.EOF
			}
			return nil
		})
	}
	return best
}

// isChats reports whether the file is for a language model, whichever model was named. h may be nil.
func (h *textHeader) isChats() bool { return h != nil && jsonrow.AreChats(h.names) }

// readSheetRows adds each row of a CSV file as JSON would have it. Cells keep their spaces.
func (b *builder) readSheetRows(m *meter, f file) error {
	h := f.textHeader
	return f.read(m, func(stored *bufio.Reader) error {
		lines := &lineCounter{r: unixLines(asUTF8(stored))}
		r := csv.NewReader(lines)
		r.Comma, r.FieldsPerRecord, r.ReuseRecord = h.delimiter, -1, true
		for line := 0; ; {
			// Above the data, and between tabs, a quote is often just a character.
			r.LazyQuotes = line < h.line || h.delimiter == '\t'
			cells, err := r.Read()
			if errors.Is(err, io.EOF) {
				return nil
			} else if lines.err != nil {
				return fmt.Errorf("%s, after line %d: %w", f.path, line, lines.err)
			} else if err != nil {
				return fmt.Errorf("%s: %w; put a cell that holds a quote in quotes, and double that quote", f.path, err)
			}
			lines.advance(r.InputOffset())
			line, _ = r.FieldPos(0)
			if line == h.line { // A file that has a space after each delimiter shows it in its header.
				r.TrimLeadingSpace = h.delimiter != '\t' && len(cells) > 1 && strings.HasPrefix(cells[1], " ")
			}
			if line <= h.line {
				continue
			}
			if err := b.addCells(h, cells); err != nil {
				return fmt.Errorf("%s, line %d: %w", f.path, line, err)
			}
		}
	})
}

func (b *builder) addCells(h *textHeader, cells []string) error {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	switch {
	case len(cells) == 0 || slices.EqualFunc(cells, h.names, func(cell, name string) bool { return strings.Trim(cell, " \uFEFF") == name }):
		return nil
	case len(cells) > len(h.names):
		return fmt.Errorf("it has %d cells, and the header has %d; put a cell that holds a %q in quotes", len(cells), len(h.names), h.delimiter)
	case slices.ContainsFunc(cells, func(cell string) bool { return !utf8.ValidString(cell) }):
		return errNotUTF8
	}
	var members []string
	for i, name := range h.names {
		value := "null"
		if i < len(cells) && strings.TrimSpace(cells[i]) != "" {
			value = string(jsonvalue.String(cells[i]))
		}
		if name == "" {
			name = fmt.Sprint("column ", i+1)
		}
		members = append(members, string(jsonvalue.String(name))+":"+value)
	}
	return b.addOneRow([]byte("{" + strings.Join(members, ",") + "}"))
}
