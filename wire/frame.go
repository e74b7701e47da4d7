package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A Reader reads frames from a stream. It allocates nothing once warm.
type Reader struct {
	src     io.Reader
	header  [headerSize]byte
	unread  io.LimitedReader // of the current payload
	own     [ownBuffer]byte
	payload []byte
	cursor  cursor
}

// NewReader returns a Reader that takes from src no more than each frame.
func NewReader(src io.Reader) *Reader {
	return &Reader{src: src, unread: io.LimitedReader{R: src}}
}

// Next skips what is left of the current frame, and returns the next one's type
// and payload length. It returns io.EOF only between frames.
func (r *Reader) Next() (Type, int, error) {
	if r.unread.N > 0 {
		if _, err := io.CopyN(io.Discard, &r.unread, r.unread.N); err != nil {
			return 0, 0, cutShort(err)
		}
	}
	release(r.payload)
	r.payload, r.cursor.buf = r.own[:0], nil
	// The magic is checked alone first, so a stranger is known by four bytes.
	if _, err := io.ReadFull(r.src, r.header[:4]); err != nil {
		return 0, 0, err
	}
	if binary.LittleEndian.Uint32(r.header[:]) != magic {
		return 0, 0, fmt.Errorf("%w (it sent %q)", ErrMagic, r.header[:4])
	}
	if _, err := io.ReadFull(r.src, r.header[4:]); err != nil {
		return 0, 0, cutShort(err)
	}
	t, length := Type(r.header[4]), binary.LittleEndian.Uint32(r.header[5:])
	if length > MaxPayload {
		return 0, 0, tooLarge(t, int64(length), MaxPayload)
	}
	r.unread.N = int64(length)
	return t, int(length), nil
}

// Decode reads the current frame into m. A payload over limit is refused before
// any of it is read. Byte slices in m last until the next call to Next.
func (r *Reader) Decode(m Message, limit int) error {
	if r.unread.N > int64(limit) {
		return tooLarge(Type(r.header[4]), r.unread.N, limit)
	}
	return r.decode(m, int(r.unread.N))
}

// DecodeGradients is Decode without m.Data, which can be as large as the model
// and is returned as a stream.
func (r *Reader) DecodeGradients(m *Gradients, limit int) (*io.LimitedReader, error) {
	if r.unread.N > int64(limit) {
		return nil, tooLarge(Type(r.header[4]), r.unread.N, limit)
	}
	return &r.unread, r.decode(m, min(int(r.unread.N), gradientsHeadSize))
}

func (r *Reader) decode(m Message, length int) error {
	t := Type(r.header[4])
	if t != m.Type() {
		return fmt.Errorf("%w: got %v where %v was due", ErrField, t, m.Type())
	}
	// The buffer grows as bytes arrive, not on the header's word.
	r.payload = widen(r.payload[:0], min(length, spareBuffer))
	for have := 0; have < length; have = len(r.payload) {
		more := min(length-have, max(have, spareBuffer))
		r.payload = slices.Grow(r.payload, more)[:have+more]
		if _, err := io.ReadFull(&r.unread, r.payload[have:]); err != nil {
			return cutShort(err)
		}
	}
	r.cursor = cursor{buf: r.payload, reading: true}
	m.fields(&r.cursor)
	if err := r.cursor.err; err != nil {
		return fmt.Errorf("%v of %d bytes: %w", t, length, err)
	}
	return nil
}

func tooLarge(t Type, length int64, limit int) error {
	return fmt.Errorf("%w: %v has %d bytes, and the limit is %d", ErrTooLarge, t, length, limit)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", ErrShort, io.ErrUnexpectedEOF)
	}
	return err
}

// flushAt is how much a Writer gathers before it writes unasked.
const flushAt = 16 << 10

// A Writer writes frames to a stream, gathering small ones into one write. It
// allocates nothing once warm.
type Writer struct {
	dst    io.Writer
	own    [ownBuffer]byte
	cursor cursor
}

// NewWriter returns a Writer. Except in Stream, each write to dst is whole frames.
func NewWriter(dst io.Writer) *Writer {
	w := &Writer{dst: dst}
	w.cursor.buf = w.own[:0]
	return w
}

// Write adds a frame, which may wait for Flush.
func (w *Writer) Write(m Message) error {
	c := &w.cursor
	start := len(c.buf)
	c.buf = appendHeader(widen(c.buf, fixedFields), m.Type(), 0)
	m.fields(c)
	length := len(c.buf) - start - headerSize
	if length > MaxPayload {
		c.fail(tooLarge(m.Type(), int64(length), MaxPayload))
	}
	if err := c.err; err != nil {
		c.buf, c.err = c.buf[:start], nil
		return err
	}
	binary.LittleEndian.PutUint32(c.buf[start+5:], uint32(length))
	if len(c.buf) >= flushAt {
		return w.Flush()
	}
	return nil
}

// Stream writes a frame whose payload is the next length bytes of src, without
// holding them. An error leaves the stream unusable.
func (w *Writer) Stream(t Type, src io.Reader, length int64) error {
	if length > MaxPayload {
		return tooLarge(t, length, MaxPayload)
	}
	w.cursor.buf = appendHeader(w.cursor.buf, t, uint32(length))
	if err := w.Flush(); err != nil {
		return err
	}
	_, err := io.CopyN(w.dst, src, length)
	return err
}

func appendHeader(dst []byte, t Type, length uint32) []byte {
	return binary.LittleEndian.AppendUint32(append(binary.LittleEndian.AppendUint32(dst, magic), byte(t)), length)
}

// Flush writes the frames that are waiting.
func (w *Writer) Flush() error {
	frames := w.cursor.buf
	if len(frames) == 0 {
		return nil
	}
	_, err := w.dst.Write(frames)
	release(frames)
	w.cursor.buf = w.own[:0]
	return err
}

// Send writes a frame and flushes.
func (w *Writer) Send(m Message) error {
	if err := w.Write(m); err != nil {
		return err
	}
	return w.Flush()
}
