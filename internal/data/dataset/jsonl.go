package dataset

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"
)

// startsWithMessage matches a file whose first row is a bare list of messages.
var startsWithMessage = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*\[\s*\{\s*"(role|from)"\s*:`) })

// readRows adds JSON rows: one to a line, or else in one list.
func (b *builder) readRows(stored io.Reader, path string) error {
	r := bufio.NewReader(asUTF8(stored))
	head, _ := r.Peek(r.Size())
	isList := bytes.HasPrefix(bytes.TrimSpace(head), []byte("[")) && !startsWithMessage().Match(head)
	lines := &lineCounter{r: r}
	d := json.NewDecoder(lines)
	if isList {
		_, _ = d.Token()
	}
	for d.More() {
		var row json.RawMessage
		err := d.Decode(&row)
		if err == nil {
			err = b.addRow(row)
		} else if lines.err != nil {
			err = lines.err
		} else {
			err = notJSON(err)
		}
		if line := lines.advance(d.InputOffset() - int64(len(row))); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, line, err)
		}
	}
	if isList {
		if _, err := d.Token(); err != nil && lines.err == nil {
			return fmt.Errorf("%s, line %d: the list is not closed; the file may be cut short", path, lines.advance(d.InputOffset()))
		}
	}
	if _, err := d.Token(); lines.err != nil {
		return fmt.Errorf("%s: %w", path, lines.err)
	} else if !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s, line %d: more follows a closing bracket; write one JSON object to a line", path, lines.advance(d.InputOffset()))
	}
	return nil
}

func notJSON(cause error) error {
	return fmt.Errorf("the row is not valid JSON (%s); mend or remove it", cause.Error())
}

// addWrappedRows adds the rows of a list that stands under a key, beside some others.
func (b *builder) addWrappedRows(key string, list json.RawMessage, others []string) error {
	d := json.NewDecoder(bytes.NewReader(list))
	_, _ = d.Token() // This is the opening bracket.
	for number := 1; d.More(); number++ {
		var row json.RawMessage
		_ = d.Decode(&row) // The whole list has been read once.
		if err := b.addOneRow(row); err != nil {
			return fmt.Errorf("row %d of %q: %w", number, key, err)
		}
		b.report.unused.addEach(others[:min(len(others), maxCounted)])
	}
	return nil
}
