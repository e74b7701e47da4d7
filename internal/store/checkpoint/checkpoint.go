// Package checkpoint stores a run's state so that it survives any crash.
//
// A checkpoint is one file, step-NNNNNNNNNN.ckpt. Numbers are little-endian:
//
//	"SWARMCKP" | version u32 | header length u32 | header | sections | CRC-32C u32
//
// The header is JSON: the sections' lengths, and the caller's own state. The CRC
// covers everything before it.
package checkpoint

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/edsrzf/mmap-go"
)

const (
	magic     = "SWARMCKP"
	version   = 1
	leadSize  = len(magic) + 8
	maxHeader = 64 << 20

	// Spaces pad the header, so that the first section's numbers can be used where they lie.
	alignment = 8
)

// ErrDamaged means that a file is not a whole checkpoint.
var ErrDamaged = errors.New("damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header struct {
	Sections []int64         `json:"sections"`
	State    json.RawMessage `json:"state"`
}

// Encode writes the bytes of a checkpoint's file.
func Encode(w io.Writer, state json.RawMessage, sections [][]byte) error {
	h := header{State: state}
	for _, s := range sections {
		h.Sections = append(h.Sections, int64(len(s)))
	}
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	encoded = append(encoded, bytes.Repeat([]byte{' '}, -len(encoded)&(alignment-1))...)
	lead := binary.LittleEndian.AppendUint32([]byte(magic), version)
	lead = binary.LittleEndian.AppendUint32(lead, uint32(len(encoded)))

	sum := crc32.New(castagnoli)
	for _, part := range append([][]byte{lead, encoded}, sections...) {
		if _, err := io.MultiWriter(w, sum).Write(part); err != nil {
			return err
		}
	}
	return binary.Write(w, binary.LittleEndian, sum.Sum32())
}

// A Checkpoint is a file whose checksum has been verified.
type Checkpoint struct {
	State json.RawMessage

	sections []int64
	body     *io.SectionReader
}

func parse(r io.ReaderAt, size int64) (*Checkpoint, error) {
	var lead [leadSize]byte
	var stored [4]byte
	end := size - int64(len(stored))
	if end < int64(leadSize) {
		return nil, fmt.Errorf("%w: it has only %d bytes", ErrDamaged, size)
	}
	sum := crc32.New(castagnoli)
	_, leadErr := r.ReadAt(lead[:], 0)
	_, sumErr := r.ReadAt(stored[:], end)
	_, bodyErr := io.Copy(sum, io.NewSectionReader(r, 0, end))
	if err := errors.Join(leadErr, sumErr, bodyErr); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if string(lead[:len(magic)]) != magic || sum.Sum32() != binary.LittleEndian.Uint32(stored[:]) {
		return nil, fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	if v := binary.LittleEndian.Uint32(lead[len(magic):]); v != version {
		return nil, fmt.Errorf("it has format version %d, and this swarm reads %d; use a newer swarm", v, version)
	}

	length := int64(binary.LittleEndian.Uint32(lead[len(magic)+4:]))
	start := int64(leadSize) + length
	var h header
	if length > maxHeader || start > end || json.NewDecoder(io.NewSectionReader(r, int64(leadSize), length)).Decode(&h) != nil {
		return nil, fmt.Errorf("%w: its header cannot be read", ErrDamaged)
	}
	left := end - start
	for _, n := range h.Sections {
		if n < 0 || n > left {
			return nil, fmt.Errorf("%w: a section runs past its end", ErrDamaged)
		}
		left -= n
	}
	return &Checkpoint{h.State, h.Sections, io.NewSectionReader(r, start, end-start)}, nil
}

// Size returns the bytes in all sections.
func (c *Checkpoint) Size() int64 { return c.body.Size() }

// Fill reads the sections into dst, which must have their lengths.
func (c *Checkpoint) Fill(dst [][]byte) error {
	if len(dst) != len(c.sections) {
		return fmt.Errorf("it has %d sections, not %d", len(c.sections), len(dst))
	}
	for i, section := range dst {
		if int64(len(section)) != c.sections[i] {
			return fmt.Errorf("section %d has %d bytes, not %d", i, c.sections[i], len(section))
		}
		if _, err := io.ReadFull(c.body, section); err != nil {
			return err
		}
	}
	return nil
}

// Map verifies the checkpoint at path, and lends use its state and sections, which take no memory
// of their own. They must not be written, or kept.
func Map(path string, use func(state json.RawMessage, sections [][]byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = data.Unmap() }()
	c, err := parse(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	_, offset, _ := c.body.Outer()
	sections := make([][]byte, len(c.sections))
	for i, size := range c.sections {
		sections[i], offset = data[offset:offset+size], offset+size
	}
	return use(c.State, sections)
}
