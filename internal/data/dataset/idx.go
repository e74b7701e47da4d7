package dataset

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/swarm/swarm/internal/data/records"
)

// An IDX file begins with one of these, then each dimension as a big-endian uint32.
const (
	idxImages = "\x00\x00\x08\x03" // 2051
	idxLabels = "\x00\x00\x08\x01" // 2049
)

// stem is what the names of an IDX pair's two files share.
func (f file) stem() string {
	return strings.NewReplacer("images", "", "labels", "", "idx3", "", "idx1", "", ".", "", "-", "", "_", "").Replace(path.Base(f.name))
}

// readIDX adds a file of images to t, with the labels that lie beside it.
func (t *table) readIDX(m *meter, images file, beside []file) error {
	var labels []byte
	if !t.unlabelled {
		i := slices.IndexFunc(beside, func(f file) bool { return f.kind == kindLabels && f.stem() == images.stem() })
		if i < 0 {
			return fmt.Errorf("%s has no labels; put its labels file beside it, named like train-labels-idx1-ubyte", images.path)
		}
		err := beside[i].read(&meter{ctx: m.ctx}, func(r *bufio.Reader) (err error) {
			count, _, _, err := readIDXHeader(r, beside[i], 1)
			if err == nil {
				labels, err = io.ReadAll(io.LimitReader(r, count+1))
				if err == nil && int64(len(labels)) != count {
					err = fmt.Errorf("%s should hold %d labels and does not; download it again", beside[i].path, count)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return images.read(m, func(r *bufio.Reader) error {
		count, pixels, width, err := readIDXHeader(r, images, 3)
		if err != nil {
			return err
		}
		if !t.unlabelled && count != int64(len(labels)) {
			return fmt.Errorf("%s has %d images, and its labels file has %d labels; give two files of the same set", images.path, count, len(labels))
		}
		if err := t.setInputs(int(pixels)); err != nil {
			return fmt.Errorf("%s: %w", images.path, err)
		}
		t.pixels, t.width = true, width
		t.reserve(count, images.size)
		image := make([]byte, pixels)
		for i := range count {
			if _, err := io.ReadFull(r, image); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return fmt.Errorf("%s ends after %d of its %d images; download it again", images.path, i, count)
			} else if err != nil {
				return err
			}
			var label string
			if !t.unlabelled {
				label = strconv.Itoa(int(labels[i]))
			}
			if err := t.addBytes(label, image); err != nil {
				return fmt.Errorf("%s, image %d: %w", images.path, i+1, err)
			}
		}
		_, err = io.Copy(io.Discard, r) // reaches gzip's checksum
		return err
	})
}

// readIDXHeader returns the number of items, the bytes in each, and the last dimension.
func readIDXHeader(r io.Reader, f file, dimensions int) (count, size int64, last int, err error) {
	header := make([]uint32, 1+dimensions)
	if err := binary.Read(r, binary.BigEndian, header); err != nil {
		return 0, 0, 0, fmt.Errorf("%s ends inside its IDX header; download it again", f.path)
	}
	count, size = int64(header[1]), 1
	for _, n := range header[2:] {
		size = min(size*int64(n), records.MaxInputs+1)
	}
	switch {
	case count == 0 || size == 0:
		err = fmt.Errorf("%s is empty; give a file that holds data", f.path)
	case size > records.MaxInputs || count*size > maxTableBytes:
		err = fmt.Errorf("%s has the shape %v: %w", f.path, header[1:], errTableSize)
	}
	return count, size, int(header[dimensions]), err
}
