package dataset

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/data/picture"
	"github.com/swarm/swarm/internal/data/records"
)

// maxTableBytes is 4 GiB, or 512 MiB on a 32-bit machine.
const maxTableBytes = 1 << (29 + 3*(bits.UintSize/64))

var errTableSize = fmt.Errorf("a table is held in memory and may have %d inputs and %s; use part of it, or a --script with its own data set",
	records.MaxInputs, humanize.IBytes(maxTableBytes))

// A table collects rows as the records that Format describes. Features stay
// bytes until one does not fit a byte.
type table struct {
	format     records.Format // Classes is set last
	data       []byte
	pixels     bool // the inputs are an image's, and share one scale
	width      int  // It is that of IDX images.
	unlabelled bool
	v1         bool // as in Options

	label   string   // the label column's name
	columns []string // nil until a file names them
	notes   []string

	// Classes are numbered as they appear, until sortClasses.
	classes  []string
	classOf  map[string]uint16
	hasModel bool // inputs and classes are a trained model's, and cannot change
}

func newTable(o Options) *table {
	t := &table{
		format:     records.Format{Inputs: o.Inputs},
		unlabelled: o.Unlabelled,
		v1:         o.v1,
		columns:    o.Columns,
		classes:    slices.Clone(o.Classes),
		classOf:    map[string]uint16{},
		hasModel:   o.Inputs > 0,
	}
	for i, name := range t.classes {
		t.classOf[classKey(name)] = uint16(i)
	}
	for i, name := range t.classes {
		t.classOf[name] = uint16(i)
	}
	return t
}

func (t *table) len() int {
	if len(t.data) == 0 {
		return 0
	}
	return len(t.data) / t.format.MaxRecord()
}

func (t *table) setInputs(n int) error {
	switch {
	case n > records.MaxInputs:
		return errTableSize
	case t.format.Inputs == 0 || t.format.Inputs == n:
		t.format.Inputs = n
		return nil
	case t.hasModel:
		return fmt.Errorf("it has %d inputs, and the model takes %d; give data like that it was trained on", n, t.format.Inputs)
	}
	return fmt.Errorf("it has %d inputs, and the data before it has %d; give files of one shape", n, t.format.Inputs)
}

// reserve makes room for the rows that a header promises, as far as a
// compressed file of that size is likely to hold them.
func (t *table) reserve(rows, fileSize int64) {
	t.data = slices.Grow(t.data, int(min(rows*int64(t.format.MaxRecord()), 16*fileSize, maxTableBytes)))
}

// startRow appends a row's label.
func (t *table) startRow(label string) error {
	if int64(len(t.data)+t.format.MaxRecord()) > maxTableBytes {
		return errTableSize
	}
	class, err := t.class(label)
	t.data = binary.LittleEndian.AppendUint16(t.data, class)
	return err
}

func (t *table) addBytes(label string, features []byte) error {
	err := t.startRow(label)
	t.appendBytes(features)
	return err
}

func (t *table) appendBytes(features []byte) {
	if !t.format.Floats {
		t.data = append(t.data, features...)
		return
	}
	for _, b := range features {
		t.data = binary.LittleEndian.AppendUint32(t.data, math.Float32bits(float32(b)))
	}
}

func (t *table) addFloats(label string, features []float32) error {
	if !t.format.Floats && slices.ContainsFunc(features, func(x float32) bool { return float32(byte(int32(x))) != x }) {
		if 4*int64(len(t.data)) > maxTableBytes {
			return errTableSize
		}
		narrow := newRows(t.data, t.format.MaxRecord())
		t.data, t.format.Floats = nil, true
		for i := range int(narrow.Len()) {
			t.data = append(t.data, narrow.row(i)[:records.LabelBytes]...)
			t.appendBytes(narrow.row(i)[records.LabelBytes:])
		}
	}
	err := t.startRow(label)
	for _, x := range features {
		if t.format.Floats {
			t.data = binary.LittleEndian.AppendUint32(t.data, math.Float32bits(x))
		} else {
			t.data = append(t.data, byte(x))
		}
	}
	return err
}

// shape returns that of the rows as grey pictures, or zero if they are none. A CSV file's must be square.
func (t *table) shape() picture.Shape {
	width := cmp.Or(t.width, int(math.Sqrt(float64(t.format.Inputs))))
	if t.width == 0 && (!isImage(t.format.Inputs) || width*width != t.format.Inputs) {
		return picture.Shape{}
	}
	return picture.Shape{Height: t.format.Inputs / width, Width: width, Channels: 1}
}
