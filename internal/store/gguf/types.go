package gguf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/swarm/swarm/internal/compute/raw"
)

// A Type is how a tensor's values are stored. Its number is ggml's.
type Type uint32

// The types.
const (
	F32 Type = 0
	F16 Type = 1
	Q8  Type = 8 // q8_0: blocks of a float16 unit and Q8Block signed bytes
)

// Q8Block is how many values share a unit. A row in Q8 must be whole blocks.
const Q8Block = 32

const (
	largestHalf = 65504
	largestQ8   = 127
)

// FileType returns the "general.file_type" of a file whose matrices have this type.
func (t Type) FileType() uint32 { return map[Type]uint32{F32: 0, F16: 1, Q8: 7}[t] }

func (t Type) bytes(values int) int {
	switch t {
	case F16:
		return 2 * values
	case Q8:
		return values / Q8Block * (2 + Q8Block)
	}
	return 4 * values
}

// check refuses values that the type cannot hold.
func (t Type) check(values []float32) error {
	limit := map[Type]float32{F32: math.MaxFloat32, F16: largestHalf, Q8: largestHalf * largestQ8}[t]
	for _, v := range values {
		switch {
		case -limit <= v && v <= limit:
		case math.Abs(float64(v)) <= math.MaxFloat32:
			return fmt.Errorf("holds %g, which only f32 has room for", v)
		default:
			return errors.New("holds values that are not finite; the weights are damaged, or their training diverged")
		}
	}
	return nil
}

func (t Type) append(dst []byte, values []float32) []byte {
	switch t {
	case F32:
		return append(dst, raw.Bytes(values)...)
	case F16:
		for _, v := range values {
			dst = appendHalf(dst, v)
		}
	case Q8:
		for block := range slices.Chunk(values, Q8Block) {
			dst = appendQ8(dst, block)
		}
	}
	return dst
}

func appendHalf(dst []byte, v float32) []byte {
	return binary.LittleEndian.AppendUint16(dst, float16.Fromfloat32(v).Bits())
}

// appendQ8 rounds a block to multiples of the unit that takes its largest magnitude to 127.
func appendQ8(dst []byte, block []float32) []byte {
	var largest, inverse float32
	for _, v := range block {
		largest = max(largest, v, -v)
	}
	unit := largest / largestQ8
	if float16.Fromfloat32(unit) != 0 {
		inverse = 1 / unit
	}
	dst = appendHalf(dst, unit)
	for _, v := range block {
		dst = append(dst, byte(int8(math.Round(float64(v*inverse)))))
	}
	return dst
}
