package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"
)

// A cursor walks a message's fields, appending them to buf or reading them from
// it. Writing only reads the fields, so one message can go to many links at
// once. After the first error, reads give zeros.
type cursor struct {
	buf     []byte
	reading bool
	err     error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	if c.reading {
		c.buf = nil
	}
}

func (c *cursor) take(n int) []byte {
	if len(c.buf) < n {
		c.fail(ErrShort)
		return nil
	}
	field := c.buf[:n]
	c.buf = c.buf[n:]
	return field
}

func fixed[T ~uint8 | ~uint32 | ~uint64](c *cursor, v *T, size int) {
	var word [8]byte
	if c.reading {
		copy(word[:], c.take(size))
		*v = T(binary.LittleEndian.Uint64(word[:]))
		return
	}
	binary.LittleEndian.PutUint64(word[:], uint64(*v))
	c.buf = append(c.buf, word[:size]...)
}

func (c *cursor) u8(v *uint8)   { fixed(c, v, 1) }
func (c *cursor) u32(v *uint32) { fixed(c, v, 4) }
func (c *cursor) u64(v *uint64) { fixed(c, v, 8) }

func (c *cursor) flag(v *bool) {
	var b uint8
	if *v {
		b = 1
	}
	if c.u8(&b); c.reading {
		*v = b != 0
	}
}

func (c *cursor) f32(v *float32) {
	bits := math.Float32bits(*v)
	if c.u32(&bits); c.reading {
		*v = math.Float32frombits(bits)
	}
}

func (c *cursor) f64(v *float64) {
	bits := math.Float64bits(*v)
	if c.u64(&bits); c.reading {
		*v = math.Float64frombits(bits)
	}
}

// count is a varint that is never negative and fits T on this machine.
func count[T ~int | ~int64](c *cursor, v *T) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(max(*v, 0)))
		return
	}
	n, size := binary.Uvarint(c.buf)
	*v = 0
	switch {
	case size == 0:
		c.fail(ErrShort)
	case size < 0 || T(n) < 0 || uint64(T(n)) != n:
		c.fail(fmt.Errorf("%w: a count overflows", ErrField))
	default:
		*v, c.buf = T(n), c.buf[size:]
	}
}

// span is a duration as a varint of nanoseconds. Times of day are never sent.
func (c *cursor) span(v *time.Duration) { count(c, v) }

func (c *cursor) array(v []byte) {
	if c.reading {
		copy(v, c.take(len(v)))
		return
	}
	c.buf = append(c.buf, v...)
}

// text is a NUL-padded field. Longer text is cut to size-1 bytes of whole runes.
func (c *cursor) text(v *string, size int) {
	if c.reading {
		field := c.take(size)
		field, _, _ = bytes.Cut(field[:min(len(field), size-1)], []byte{0})
		*v = string(field)
		return
	}
	s := *v
	if len(s) >= size {
		s = strings.ToValidUTF8(s[:size-1], "")
	}
	c.buf = append(append(c.buf, s...), make([]byte, size-len(s))...)
}

// rest is everything up to the payload's end. It is read without a copy.
func (c *cursor) rest(v *[]byte) {
	if c.reading {
		*v, c.buf = c.buf, nil
		return
	}
	c.buf = append(widen(c.buf, len(*v)), *v...)
}
