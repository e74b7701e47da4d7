package gguf

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/x448/float16"
)

func tensorOf(name string, kind Type, values []float32, shape ...int) Tensor {
	return Tensor{name, shape, kind, func(dst []float32, first int) error {
		copy(dst, values[first*shape[len(shape)-1]:])
		return nil
	}}
}

func noProgress(int64) error { return nil }

func TestAFileByteForByte(t *testing.T) {
	f := &File{Tensors: []Tensor{tensorOf("m", F16, []float32{1, 2, -2, 0.5, 0, 1}, 2, 3), tensorOf("v", F32, []float32{1}, 1)}}
	Set(f, "a", uint32(7))
	Set(f, "b", true)
	Set(f, "c", []string{"x", ""})
	Set(f, "d", []int32{-1})
	want, _ := hex.DecodeString(strings.Join(strings.Fields(`
		47475546 03000000 0200000000000000 0400000000000000
		0100000000000000 61 04000000 07000000
		0100000000000000 62 07000000 01
		0100000000000000 63 09000000 08000000 0200000000000000 0100000000000000 78 0000000000000000
		0100000000000000 64 09000000 05000000 0100000000000000 ffffffff
		0100000000000000 6d 02000000 0300000000000000 0200000000000000 01000000 0000000000000000
		0100000000000000 76 01000000 0100000000000000 00000000 2000000000000000`+strings.Repeat(" 00", 24)+`
		003c 0040 00c0 0038 0000 003c`+strings.Repeat(" 00", 20)+`
		0000803f`+strings.Repeat(" 00", 28)), ""))
	var got bytes.Buffer
	var done int64
	err := f.Write(&got, func(n int64) error { done = n; return nil })
	if err != nil || !bytes.Equal(got.Bytes(), want) || done != 64 || f.DataBytes() != 64 {
		t.Errorf("got %v after %d of %d bytes:\n%swant\n%s", err, done, f.DataBytes(), hex.Dump(got.Bytes()), hex.Dump(want))
	}
}

func TestQ8IsWithinHalfAUnit(t *testing.T) {
	const rows, cols = 700, 3 * Q8Block // more than one piece
	rng := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, rows*cols)
	for i := cols; i < len(values); i++ { // The first row is zeros.
		values[i] = float32(rng.NormFloat64() * math.Pow(10, float64(i/Q8Block%5-2)))
	}
	var data []byte
	if err := tensorOf("m", Q8, values, rows, cols).encode(func(piece []byte) error { data = append(data, piece...); return nil }); err != nil {
		t.Fatal(err)
	}
	for i, want := range values {
		block := data[i/Q8Block*(2+Q8Block):]
		unit := float16.Frombits(binary.LittleEndian.Uint16(block)).Float32()
		// The unit's own rounding adds up to 127 / 2048 of it.
		if got := unit * float32(int8(block[2+i%Q8Block])); max(got-want, want-got) > 0.57*unit {
			t.Fatalf("value %d is %v, want %v, with a unit of %v", i, got, want, unit)
		}
	}
}

func TestValuesThatDoNotFitAreRefused(t *testing.T) {
	for _, c := range []struct {
		kind  Type
		value float64
		want  string
	}{{F16, -7e4, "only f32"}, {Q8, 1e7, "only f32"}, {F32, math.NaN(), "not finite"}, {Q8, math.Inf(1), "not finite"}} {
		values := make([]float32, Q8Block)
		values[5] = float32(c.value)
		f := &File{Tensors: []Tensor{tensorOf("big", c.kind, values, 1, Q8Block)}}
		if err := f.Write(io.Discard, noProgress); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "big") {
			t.Errorf("%v as type %d gives %v", c.value, c.kind, err)
		}
	}
	f := &File{Tensors: []Tensor{tensorOf("v", F32, []float32{1}, 1)}}
	if err := f.Write(io.Discard, func(int64) error { return io.ErrClosedPipe }); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("progress did not stop the writing: %v", err)
	}
}
