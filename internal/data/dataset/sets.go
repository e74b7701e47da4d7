package dataset

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/swarm/swarm/internal/data/records"
)

// windows is a text in consecutive windows of Context+1 tokens that overlap by one.
type windows struct {
	numbers
	text   part
	format records.Format
}

func (w windows) Append(dst []byte, number int64) ([]byte, error) {
	if err := w.check(number); err != nil {
		return dst, err
	}
	return w.appendAt(dst, number*int64(w.format.Context))
}

func (w windows) appendAt(dst []byte, offset int64) ([]byte, error) {
	n, width := w.format.Context+1, w.format.TokenBytes()
	dst, err := appendRange(dst, w.text.body, (w.text.start+offset)*int64(width), n*width)
	if err == nil && w.format.Masked {
		dst = records.AppendMask(dst, n, func(int) bool { return true })
	}
	return dst, err
}

// shiftingWindows moves the windows by another amount in each epoch, so that a
// token is seen at many positions. A window's number is its first token's offset.
type shiftingWindows struct{ windows }

func (w shiftingWindows) offsets() numbers {
	return numbers(w.text.end - w.text.start - int64(w.format.Context))
}

func (w shiftingWindows) Draw(seed uint64, position int64) int64 {
	context := int64(w.format.Context)
	shift := int64(mix(^epochKey(seed, position/w.Len())) % uint64(context))
	return (w.numbers.Draw(seed, position)*context + shift) % w.offsets().Len()
}

func (w shiftingWindows) Append(dst []byte, number int64) ([]byte, error) {
	if err := w.offsets().check(number); err != nil {
		return dst, err
	}
	return w.appendAt(dst, number)
}

// recordSet is a set of samples that each have their own length and mask.
type recordSet struct {
	numbers
	stored part
	format records.Format
}

func (r recordSet) Append(dst []byte, number int64) ([]byte, error) {
	if err := r.check(number); err != nil {
		return dst, err
	}
	// The spare end of dst holds the two index entries for a moment.
	n := len(dst)
	dst, err := appendRange(dst, r.stored.index, 8*(r.stored.start+number), 16)
	if err != nil {
		return dst, err
	}
	from, to := binary.LittleEndian.Uint64(dst[n:]), binary.LittleEndian.Uint64(dst[n+8:])
	if to-from > uint64(r.format.MaxRecord()) {
		return dst[:n], fmt.Errorf("the index of the token cache is damaged; %s", cacheRemedy())
	}
	return appendRange(dst[:n], r.stored.body, int64(from), int(to-from))
}

func appendRange(dst []byte, r io.ReaderAt, offset int64, n int) ([]byte, error) {
	dst = slices.Grow(dst, n)
	if got, err := r.ReadAt(dst[len(dst):len(dst)+n], offset); got < n {
		return dst, fmt.Errorf("reading the cache: %w; %s", err, cacheRemedy())
	}
	return dst[:len(dst)+n], nil
}

// rows is a set of records of one size, in memory.
type rows struct {
	numbers
	data []byte
	size int
}

func newRows(data []byte, size int) rows { return rows{numbers(len(data) / size), data, size} }

func (r rows) Append(dst []byte, number int64) ([]byte, error) {
	if err := r.check(number); err != nil {
		return dst, err
	}
	return append(dst, r.row(int(number))...), nil
}

func (r rows) row(i int) []byte { return r.data[i*r.size:][:r.size] }

// storedRows is a set of records of one size, in a file if there are many.
type storedRows struct {
	numbers
	body io.ReaderAt
	size int
}

func (r storedRows) Append(dst []byte, number int64) ([]byte, error) {
	if err := r.check(number); err != nil {
		return dst, err
	}
	return appendRange(dst, r.body, number*int64(r.size), r.size)
}
