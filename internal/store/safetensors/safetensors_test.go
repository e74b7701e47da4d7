package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
)

func encode(header string, data []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.safetensors")
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t *testing.T, paths ...string) *Set {
	t.Helper()
	s, err := Open(paths...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestEveryTypeAndShapeComesBackAligned(t *testing.T) {
	var sources []Source
	want := map[string][]byte{}
	for _, dtype := range []engine.DType{
		engine.Bool, engine.U8, engine.I8, engine.BF16, engine.F16, engine.I16, engine.F32, engine.I32, engine.F64, engine.I64,
	} {
		for kind, shape := range map[string][]int{"scalar": nil, "empty": {0, 3}, "odd": {3, 1, 5}} {
			info := Info{string(dtype) + "." + kind, dtype, shape}
			want[info.Name] = bytes.Repeat([]byte{byte(len(sources))}, int(info.Len())*dtype.Size())
			sources = append(sources, FromBytes(info, want[info.Name]))
		}
	}
	path := filepath.Join(t.TempDir(), "all.safetensors")
	if err := Write(path, sources); err != nil {
		t.Fatal(err)
	}
	set := open(t, path)
	if len(set.Tensors()) != len(sources) {
		t.Fatalf("%d tensors, want %d", len(set.Tensors()), len(sources))
	}
	for _, source := range sources {
		got := set.Tensor(source.Name)
		data, err := got.Bytes()
		if err != nil || !bytes.Equal(data, want[source.Name]) || got.DType != source.DType || !slices.Equal(got.Shape, source.Shape) {
			t.Errorf("%v came back as %v %v, %v", source.Info, got.Info, data, err)
		}
		if _, start, _ := got.Outer(); start%int64(got.DType.Size()) != 0 {
			t.Errorf("%s is stored at %d", got.Name, start)
		}
	}
}

func TestFloats(t *testing.T) {
	want := []float32{1, -2.5, 0x1p-24, 0}
	for dtype, data := range map[string][]byte{
		"F32":  raw.Bytes(want),
		"F64":  raw.Bytes([]float64{1, -2.5, 0x1p-24, 0}),
		"F16":  raw.Bytes([]uint16{0x3c00, 0xc100, 0x0001, 0}),
		"BF16": raw.Bytes([]uint16{0x3f80, 0xc020, 0x3380, 0}),
	} {
		// A byte in front misaligns the tensor, as writers that do not pad can.
		header := `{"x":{"dtype":"` + dtype + `","shape":[4],"data_offsets":[1,` + map[int]string{8: "9", 16: "17", 32: "33"}[len(data)] + `]}}`
		header += strings.Repeat(" ", -len(header)&7)
		x := open(t, save(t, encode(header, append([]byte{0}, data...)))).Tensor("x")

		got := make([]float32, 3)
		if err := x.Floats(got, 1); err != nil || !slices.Equal(got, want[1:]) {
			t.Errorf("%s: %v, %v; want %v", dtype, got, err, want[1:])
		}
		if err := x.Floats(got, 2); err == nil {
			t.Errorf("%s: read past the end", dtype)
		}
		b, err := x.Bytes()
		if err != nil || !bytes.Equal(b, data) || uintptr(unsafe.Pointer(&b[0]))%uintptr(x.DType.Size()) != 0 {
			t.Errorf("%s: bytes %v at %p, %v", dtype, b, b, err)
		}
		if dtype != "F64" {
			if b, exact := Narrow(nil, want, x.DType); !exact || !bytes.Equal(b, data) {
				t.Errorf("%s: narrowed to %v, exact %v", dtype, b, exact)
			}
		}
	}
}

func TestFloatsAcrossPieces(t *testing.T) {
	want := make([]float32, 2*pieceLen+7)
	for i := range want {
		want[i] = float32(i)
	}
	path := filepath.Join(t.TempDir(), "x")
	if err := Write(path, []Source{FromBytes(Info{"x", engine.F32, []int{len(want)}}, raw.Bytes(want))}); err != nil {
		t.Fatal(err)
	}
	got := make([]float32, len(want)-3)
	if err := open(t, path).Tensor("x").Floats(got, 3); err != nil || !slices.Equal(got, want[3:]) {
		t.Errorf("the values differ: %v", err)
	}
}

func TestNarrowReportsLoss(t *testing.T) {
	for dtype, v := range map[engine.DType]float32{engine.BF16: 1 + 0x1p-8, engine.F16: 65536} {
		if _, exact := Narrow(nil, []float32{v, 1}, dtype); exact {
			t.Errorf("%s cannot hold %v", dtype, v)
		}
	}
}

func TestShards(t *testing.T) {
	a := save(t, encode(`{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}`, []byte{1}))
	b := save(t, encode(`{"__metadata__":{"format":"pt"},"b":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}}`, []byte{2, 3}))
	set := open(t, a, b)
	if data, _ := set.Tensor("b").Bytes(); !bytes.Equal(data, []byte{2, 3}) || set.Tensor("a") == nil || set.Tensor("c") != nil {
		t.Errorf("tensors %v, b = %v", set.Tensors(), data)
	}
	if err := set.Tensor("b").Floats(make([]float32, 2), 0); err == nil || !strings.Contains(err.Error(), "F8_E4M3") {
		t.Errorf("reading 8-bit floats: %v", err)
	}
	if _, err := Open(a, a); err == nil || !strings.Contains(err.Error(), "in both") {
		t.Errorf("a repeated tensor: %v", err)
	}
}

var malformed = []struct {
	content []byte
	want    string
}{
	{nil, "cut short"},
	{[]byte("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
	{[]byte("<!DOCTYPE html><html>"), "not a safetensors file"},
	{binary.LittleEndian.AppendUint64(nil, math.MaxUint64), "limit"},
	{encode(`{}`, nil)[:9], "cut short"},
	{encode(`[]`, nil), "not a safetensors file"},
	{encode(`{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}`, make([]byte, 7)), "cut short"},
	{encode(`{"x":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}}`, make([]byte, 8)), "12 bytes, not 8"},
	{encode(`{"x":{"dtype":"F32","shape":[65536,65536,65536,65536],"data_offsets":[0,0]}}`, nil), "bytes, not 0"},
	{encode(`{"x":{"dtype":"U8","shape":[-1,-1],"data_offsets":[0,1]}}`, []byte{0}), "negative"},
	{encode(`{"x":{"dtype":"U8","shape":[1,1,1,1,1,1,1,1,1],"data_offsets":[0,1]}}`, []byte{0}), "limit is 8"},
	{encode(`{"x":{"dtype":"U8","shape":[1],"data_offsets":[-1,0]}}`, nil), "data_offsets"},
	{encode(`{"x":null}`, nil), "data_offsets"},
	{encode(`{"x":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},"y":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}}`, make([]byte, 2)), "overlap"},
}

func TestMalformedFilesAreRefused(t *testing.T) {
	for _, c := range malformed {
		path := save(t, c.content)
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: %v; want the path and %q", c.content, err, c.want)
		}
	}
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	path := save(t, []byte("old"))
	info := Info{"x", engine.F32, []int{2}}
	for name, sources := range map[string][]Source{
		"short":    {FromBytes(info, make([]byte, 4))},
		"repeated": {FromBytes(info, make([]byte, 8)), FromBytes(info, make([]byte, 8))},
		"failing":  {{info, func(io.Writer) error { return errors.New("disk full") }}},
	} {
		err := Write(path, sources)
		if content, _ := os.ReadFile(path); err == nil || string(content) != "old" {
			t.Errorf("%s: error %v, file %q", name, err, content)
		}
	}
}

func FuzzReadHeader(f *testing.F) {
	f.Add(encode(`{"x":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]}}`, make([]byte, 4)))
	for _, c := range malformed {
		f.Add(c.content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		tensors, _ := readHeader(bytes.NewReader(content), int64(len(content)))
		for _, st := range tensors {
			if size := int64(st.DType.Size()); size > 0 && int64(len(content[st.start:st.end])) != st.Len()*size {
				t.Errorf("accepted %+v", st)
			}
		}
	})
}
