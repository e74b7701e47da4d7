package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// asUTF8 drops a byte-order mark, and converts the text if the mark says UTF-16.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// unixLines turns "\r\n" and "\r" into "\n".
func unixLines(r io.Reader) io.Reader { return &lineEnds{r: r} }

type lineEnds struct {
	r           io.Reader
	afterReturn bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if !l.afterReturn && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !l.afterReturn {
			kept = append(kept, b)
		}
		l.afterReturn = b == '\r'
	}
	return len(kept), err
}

const maxRowBytes = 64 << 20

var errLongRow = fmt.Errorf("the row is longer than %d MiB; split it", maxRowBytes>>20)

// A lineCounter finds the line of a place in what it has read, and stops a
// reader from getting more than a row's limit ahead of the last such place.
type lineCounter struct {
	r           io.Reader
	err         error // other than io.EOF
	ahead       []byte
	place, line int64
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := 0, errLongRow
	if len(c.ahead) <= maxRowBytes {
		n, err = c.r.Read(p)
	}
	c.ahead = append(c.ahead, p[:n]...)
	if err != nil && !errors.Is(err, io.EOF) {
		c.err = err
	}
	return n, err
}

// advance moves to an offset and past any space there, and returns that line's number.
func (c *lineCounter) advance(offset int64) int64 {
	rest := bytes.TrimLeft(c.ahead[max(0, offset-c.place):], " \t\r\n")
	passed := c.ahead[:len(c.ahead)-len(rest)]
	c.ahead, c.place, c.line = rest, c.place+int64(len(passed)), c.line+int64(bytes.Count(passed, []byte{'\n'}))
	return c.line + 1
}
