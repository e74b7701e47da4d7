// Package records is the layout of a sample as bytes, in which it is cached and
// sent to workers.
package records

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
)

// Limits on a Format.
const (
	MaxVocab   = 1 << 24
	MaxContext = 1 << 20
	MaxInputs  = 1 << 20
	MaxClasses = 1 << 16
)

// LabelBytes is the length of the label that begins a row of a table.
const LabelBytes = 2

// A Format says how records read. All numbers are little-endian.
//
//	text:    2 to Context+1 tokens, each of 1, 2 or 4 bytes as Vocab needs;
//	         if Masked, then a bit per token, lowest first, set where it is scored
//	table:   a uint16 label, then Inputs features: bytes, or float32 if Floats;
//	         under Regression, a float32 in place of the label
//	neither: empty; this is the zero Format, for an engine with its own data
type Format struct {
	Vocab   int  `json:"vocab,omitempty"`
	Context int  `json:"context,omitempty"`
	Masked  bool `json:"masked,omitempty"`

	Inputs  int  `json:"inputs,omitempty"`
	Classes int  `json:"classes,omitempty"`
	Floats  bool `json:"floats,omitempty"`

	// Regression goes with Floats, and with Classes of 1, which is the model's one output.
	Regression bool `json:"regression,omitempty"`
}

func (f Format) isText() bool  { return f.Vocab != 0 || f.Context != 0 || f.Masked }
func (f Format) isTable() bool { return f.Inputs != 0 || f.Classes != 0 || f.Floats || f.Regression }

// Validate checks a Format that came from outside. The other methods assume it.
func (f Format) Validate() error {
	within := func(name string, value, limit int) error {
		if value < 1 || value > limit {
			return fmt.Errorf("%s is %d; it must be from 1 to %d", name, value, limit)
		}
		return nil
	}
	switch {
	case f.isText() && f.isTable():
		return errors.New("the data's format is both text and a table")
	case f.Regression && (!f.Floats || f.Classes != 1):
		return errors.New("the data's format is a regression with classes, or with bytes for inputs")
	case f.isText():
		return errors.Join(within("the vocabulary's size", f.Vocab, MaxVocab), within("the context", f.Context, MaxContext))
	case f.isTable():
		return errors.Join(within("the number of inputs", f.Inputs, MaxInputs), within("the number of classes", f.Classes, MaxClasses))
	}
	return nil
}

// MaxRecord returns the length of the longest record.
func (f Format) MaxRecord() int {
	switch {
	case f.isText():
		return f.textBytes(f.Context + 1)
	case f.Regression:
		return 4 + 4*f.Inputs
	case f.Floats:
		return LabelBytes + 4*f.Inputs
	case f.isTable():
		return LabelBytes + f.Inputs
	}
	return 0
}

// DecodedBatch returns how many rows to decode at a time: at most rows, and fewer if they are large pictures.
func (f Format) DecodedBatch(rows int) int {
	const features, least = 1 << 22, 16
	return min(rows, max(features/max(f.Inputs, 1), least))
}

// Blank makes s a valid sample of full size, for warming an engine.
func (f Format) Blank(s *engine.Sample) {
	*s = engine.Sample{}
	if f.isText() {
		s.Tokens = make([]int32, f.Context+1)
	} else if f.isTable() {
		s.Features = make([]float32, f.Inputs)
	}
}

// Decode fills all of s but its Number from a record, reusing s's slices.
func (f Format) Decode(s *engine.Sample, record []byte) error {
	switch {
	case f.isText():
		return f.decodeText(s, record)
	case len(record) != f.MaxRecord():
		return fmt.Errorf("a sample has %d bytes and should have %d", len(record), f.MaxRecord())
	case f.isTable():
		return f.decodeRow(s, record)
	}
	return nil
}

// DecodeCompact is Decode, except that a row of bytes goes into s.Bytes and not s.Features.
// That is a quarter of the memory to write, and to read back.
func (f Format) DecodeCompact(s *engine.Sample, record []byte) error {
	if !f.isTable() || f.Floats || len(record) != LabelBytes+f.Inputs {
		return f.Decode(s, record)
	}
	s.Bytes = append(s.Bytes[:0], record[LabelBytes:]...)
	return f.decodeLabel(s, record)
}

func (f Format) decodeText(s *engine.Sample, record []byte) error {
	width := f.TokenBytes()
	n := len(record) / width
	if f.Masked && len(record) <= f.MaxRecord() {
		n = 8 * len(record) / (8*width + 1)
	}
	if n < 2 || n > f.Context+1 || len(record) != f.textBytes(n) {
		return fmt.Errorf("a sample of %d bytes does not hold 2 to %d tokens", len(record), f.Context+1)
	}
	s.Tokens = resize(s.Tokens, n)
	if top := ReadTokens(s.Tokens, record, width); top >= uint32(f.Vocab) {
		return fmt.Errorf("a sample has token %d, and the vocabulary has %d", top, f.Vocab)
	}
	if !f.Masked {
		s.Scored = nil
		return nil
	}
	mask := record[n*width:]
	s.Scored = resize(s.Scored, n)
	for i := range s.Scored {
		s.Scored[i] = mask[i/8]>>(i%8)&1 != 0
	}
	return nil
}

func (f Format) decodeLabel(s *engine.Sample, record []byte) error {
	if f.Regression {
		s.Label, s.Target = 0, math.Float32frombits(binary.LittleEndian.Uint32(record))
		if !(math.Abs(float64(s.Target)) <= math.MaxFloat32) {
			return errors.New("the label of a sample is not a finite number")
		}
		return nil
	}
	s.Label = int32(binary.LittleEndian.Uint16(record))
	if int(s.Label) >= f.Classes {
		return fmt.Errorf("a sample has label %d, and there are %d classes", s.Label, f.Classes)
	}
	return nil
}

func (f Format) decodeRow(s *engine.Sample, record []byte) error {
	if err := f.decodeLabel(s, record); err != nil {
		return err
	}
	s.Features = resize(s.Features, f.Inputs)
	features, src := s.Features, record[LabelBytes:]
	if f.Regression {
		src = record[4:]
	}
	if !f.Floats {
		kernel.WidenBytes(features, src)
		return nil
	}
	const exponent = 0xff << 23
	for i := range features {
		bits := binary.LittleEndian.Uint32(src[4*i:])
		if bits&exponent == exponent {
			return fmt.Errorf("input %d of a sample is not a finite number", i)
		}
		features[i] = math.Float32frombits(bits)
	}
	return nil
}

// TokenBytes returns the width of one token.
func (f Format) TokenBytes() int {
	switch {
	case f.Vocab <= 1<<8:
		return 1
	case f.Vocab <= 1<<16:
		return 2
	}
	return 4
}

// textBytes returns the length of a record of n tokens.
func (f Format) textBytes(n int) int {
	if f.Masked {
		return n*f.TokenBytes() + (n+7)/8
	}
	return n * f.TokenBytes()
}

// ReadTokens fills dst from tokens of width bytes each, and returns the largest.
func ReadTokens(dst []int32, src []byte, width int) (top uint32) {
	for i := range dst {
		var id uint32
		switch width {
		case 1:
			id = uint32(src[i])
		case 2:
			id = uint32(binary.LittleEndian.Uint16(src[2*i:]))
		default:
			id = binary.LittleEndian.Uint32(src[4*i:])
		}
		dst[i], top = int32(id), max(top, id)
	}
	return top
}

// AppendTokens appends tokens of width bytes each.
func AppendTokens(dst []byte, ids []int32, width int) []byte {
	for _, id := range ids {
		switch width {
		case 1:
			dst = append(dst, byte(id))
		case 2:
			dst = binary.LittleEndian.AppendUint16(dst, uint16(id))
		default:
			dst = binary.LittleEndian.AppendUint32(dst, uint32(id))
		}
	}
	return dst
}

// AppendMask appends n bits, of which bit i is scored(i).
func AppendMask(dst []byte, n int, scored func(i int) bool) []byte {
	for i := range n {
		if i%8 == 0 {
			dst = append(dst, 0)
		}
		if scored(i) {
			dst[len(dst)-1] |= 1 << (i % 8)
		}
	}
	return dst
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
