package compress

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/compute/raw"
)

var (
	nan = float32(math.NaN())
	inf = float32(math.Inf(1))
)

var codecs = []Codec{
	{Kind: Grid},
	{Kind: Coarse},
	{Kind: None}, {Kind: FP16}, {Kind: LowBit},
	{Kind: TopK}, {Kind: TopK, Ratio: 0.01}, {Kind: TopK, Ratio: 1},
	{Kind: QSGD}, {Kind: QSGD, Bits: 2}, {Kind: QSGD, Bits: 3}, {Kind: QSGD, Bits: 4},
	{Kind: QSGD, Bits: 5}, {Kind: QSGD, Bits: 6}, {Kind: QSGD, Bits: 7},
}

func name(c Codec) string {
	switch c.Kind {
	case TopK:
		return fmt.Sprintf("topk%d", c.keep(100))
	case QSGD:
		return fmt.Sprintf("qsgd%d", c.bits())
	}
	return c.Kind.String()
}

func eachCodec(t *testing.T, test func(t *testing.T, c Codec)) {
	for _, c := range codecs {
		t.Run(name(c), func(t *testing.T) { test(t, c) })
	}
}

// bell returns nearly normal values of the given RMS, the same on every architecture.
func bell(n int, rms float32, seed uint64) []float32 {
	random := rand.NewPCG(seed, 1)
	values := make([]float32, n)
	for i := range values {
		r := random.Uint64()
		sum := int32(int16(r)) + int32(int16(r>>16)) + int32(int16(r>>32)) + int32(int16(r>>48))
		values[i] = float32(sum) / 37837 * rms
	}
	return values
}

func filled(n int, x float32) []float32 { return slices.Repeat([]float32{x}, n) }

func sameBits(a, b []float32) bool { return bytes.Equal(raw.Bytes(a), raw.Bytes(b)) }

func abs(x float32) float64 { return math.Abs(float64(x)) }

func largest(values []float32) (top float64) {
	for _, x := range values {
		top = max(top, abs(x))
	}
	return top
}

func distance(a, b []float32) float64 {
	var sum float64
	for i := range a {
		d := float64(a[i]) - float64(b[i])
		sum += d * d
	}
	return math.Sqrt(sum)
}

func norm(a []float32) float64 { return distance(a, make([]float32, len(a))) }

func encoded(t testing.TB, c Codec, values []float32, seed uint64) []byte {
	t.Helper()
	piece, err := new(Encoder).Append(nil, c, values, seed)
	if err != nil {
		t.Fatal(err)
	}
	return piece
}

func decoded(t testing.TB, piece []byte, n int) []float32 {
	t.Helper()
	values := filled(n, nan)
	if err := new(Decoder).Decode(values, piece); err != nil {
		t.Fatal(err)
	}
	return values
}
