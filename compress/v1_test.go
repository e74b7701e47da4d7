package compress

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/x448/float16"

	"github.com/swarm/swarm/internal/compute/raw"
)

// testdata/v1.json holds what the original C codecs give, as little-endian hex.
func TestV1MatchesTheOriginal(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var tensors []struct {
		Tensor, Values string
		Cases          []struct {
			Kind, Bytes, Decoded string
			Ratio                float32
		}
	}
	if err := json.Unmarshal(data, &tensors); err != nil || len(tensors) == 0 {
		t.Fatalf("%d tensors: %v", len(tensors), err)
	}
	for _, tensor := range tensors {
		values := unhexFloats(t, tensor.Values)
		for _, c := range tensor.Cases {
			t.Run(fmt.Sprint(tensor.Tensor, "/", c.Kind, c.Ratio), func(t *testing.T) {
				kind, err := ParseKind(c.Kind)
				if err != nil {
					t.Fatal(err)
				}
				want := unhex(t, c.Bytes)
				decoded := filled(len(values), 9)
				rest, err := DecodeV1(decoded, kind, append(slices.Clone(want), 42))
				// As numbers, since the original reads the half -0 as 0.
				if err != nil || !bytes.Equal(rest, []byte{42}) || !slices.Equal(decoded, unhexFloats(t, c.Decoded)) {
					t.Errorf("decoded %x, leaving %x: %v", raw.Bytes(decoded), rest, err)
				}
				if kind == FP16 { // the original truncates; swarm rounds as IEEE 754 does
					for i, x := range values {
						binary.LittleEndian.PutUint16(want[2*i:], float16.Fromfloat32(x).Bits())
					}
				}
				got, err := AppendV1(nil, Codec{Kind: kind, Ratio: c.Ratio}, values)
				if err != nil || !bytes.Equal(got, want) {
					t.Errorf("encoded %x, want %x: %v", got, want, err)
				}
			})
		}
	}
}

func unhex(t testing.TB, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(s)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func unhexFloats(t testing.TB, s string) []float32 {
	t.Helper()
	values := make([]float32, len(s)/8)
	copy(raw.Bytes(values), unhex(t, s))
	return values
}

// words lays out ints as uint32 and float64s as float32.
func words(fields ...any) (b []byte) {
	for _, field := range fields {
		switch v := field.(type) {
		case int:
			b = binary.LittleEndian.AppendUint32(b, uint32(v))
		case float64:
			b = appendFloat(b, float32(v))
		}
	}
	return b
}

func TestV1Gradient(t *testing.T) {
	for _, c := range []struct {
		name string
		kind Kind
		src  []byte
		want []float32
		err  error
	}{
		{"none", None, words(1., 2., 3., 4., 5., 6.), []float32{1, 2, 3, 4, 5, 6}, nil},
		{"qsgd", QSGD, slices.Concat(words(127.), []byte{1, 255, 127}, words(254.), []byte{0, 2, 127}), []float32{1, -1, 127, 0, 4, 254}, nil},
		{"float32 under qsgd", QSGD, words(1., 2., 3., 4., 5., 6.), []float32{1, 2, 3, 4, 5, 6}, nil},
		// These two have the same length.
		{"top-k", TopK, words(1, 2, 7., 1, 0, -8.), []float32{0, 0, 7, -8, 0, 0}, nil},
		{"flat top-k", TopK, words(1, 5, 3, 7., -8., 9.), []float32{0, 7, 0, 9, 0, -8}, nil},
		{"top-k of any k", TopK, words(0, 3, 0, 1., 1, 2., 2, 3.), []float32{0, 0, 0, 1, 2, 3}, nil},
		{"index past the tensor", TopK, words(1, 3, 7., 0), nil, ErrMalformed},
		{"flat index past the end", TopK, words(1, 6, 3, 7., -8., 9.), nil, ErrMalformed},
		{"huge k", TopK, words(-1, 0, 1.), nil, ErrMalformed},
		{"short", None, words(1., 2., 3., 4., 5.), nil, ErrMalformed},
		{"long", FP16, make([]byte, 13), nil, ErrMalformed},
		{"lowbit", LowBit, nil, nil, ErrMalformed},
		{"NaN", None, words(1., 2., float64(nan), 4., 5., 6.), nil, ErrNotFinite},
		{"infinite half", FP16, words(0, 0x7c00, 0), nil, ErrNotFinite},
	} {
		got := filled(6, 9)
		err := DecodeV1Gradient(got, []int{3, 3}, c.kind, 0.5, c.src)
		if !errors.Is(err, c.err) || err == nil && !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, %v; want %v, %v", c.name, got, err, c.want, c.err)
		}
	}
}

func TestV1Refuses(t *testing.T) {
	if _, err := AppendV1(nil, Codec{Kind: LowBit}, []float32{1}); err == nil {
		t.Error("lowbit was accepted")
	}
	for kind := range LowBit {
		if _, err := AppendV1(nil, Codec{Kind: kind}, []float32{1, nan}); !errors.Is(err, ErrNotFinite) {
			t.Errorf("%v of NaN: %v", kind, err)
		}
	}
}

func FuzzDecodeV1Gradient(f *testing.F) {
	sizes, values := []int{7, 33}, bell(40, 1, 1)
	for kind := range LowBit {
		src, _ := AppendV1(nil, Codec{Kind: kind}, values[:7])
		src, _ = AppendV1(src, Codec{Kind: kind}, values[7:])
		f.Add(src, uint8(kind), float32(0.1))
	}
	f.Add(raw.Bytes(values), uint8(QSGD), float32(0))
	f.Add(words(1, 39, 7., -8.), uint8(TopK), float32(0.05))
	f.Fuzz(func(t *testing.T, src []byte, kind uint8, ratio float32) {
		dst := filled(len(values), nan)
		err := DecodeV1Gradient(dst, sizes, Kind(kind), ratio, src)
		if err == nil && !allFinite(dst) || err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrNotFinite) {
			t.Fatalf("got %v, %v", dst, err)
		}
	})
}
