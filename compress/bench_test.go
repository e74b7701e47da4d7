package compress

import (
	"slices"
	"sync"
	"testing"
)

// The benchmarks code 16M values, in pieces of the size that a link carries,
// and count their bytes as float32.
const benchValues, benchPiece = 1 << 24, 1 << 14

var benchInput = sync.OnceValue(func() []float32 { return bell(benchValues, 0.01, 1) })

func benchCodecs(b *testing.B, bench func(b *testing.B, c Codec, values []float32)) {
	for _, c := range []struct {
		name string
		Codec
	}{
		{"none", Codec{Kind: None}},
		{"fp16", Codec{Kind: FP16}},
		{"topk", Codec{Kind: TopK, Ratio: 0.01}},
		{"topk10", Codec{Kind: TopK, Ratio: 0.1}},
		{"qsgd", Codec{Kind: QSGD}},
		{"qsgd4", Codec{Kind: QSGD, Bits: 4}},
		{"lowbit", Codec{Kind: LowBit}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(4 * benchValues)
			b.ReportAllocs()
			bench(b, c.Codec, benchInput())
		})
	}
}

// loop times run once it is warm.
func loop(b *testing.B, run func()) {
	run()
	for b.Loop() {
		run()
	}
}

func BenchmarkCopy(b *testing.B) {
	b.SetBytes(4 * benchValues)
	src, dst := benchInput(), make([]float32, benchValues)
	loop(b, func() { copy(dst, src) })
}

func BenchmarkEncode(b *testing.B) {
	benchCodecs(b, func(b *testing.B, c Codec, values []float32) {
		var e Encoder
		out := make([]byte, 0, c.Estimate(benchValues)*5/4)
		loop(b, func() {
			out = out[:0]
			for piece := range slices.Chunk(values, benchPiece) {
				var err error
				if out, err = e.Append(out, c, piece, uint64(len(out))); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.ReportMetric(8*float64(len(out))/benchValues, "bits/value")
	})
}

func BenchmarkEncodeDelta(b *testing.B) {
	benchCodecs(b, func(b *testing.B, c Codec, values []float32) {
		var e Encoder
		out, replica := make([]byte, 0, c.Estimate(benchValues)*5/4), make([]float32, benchValues)
		loop(b, func() {
			out = out[:0]
			for base := 0; base < benchValues; base += benchPiece {
				out = e.AppendDelta(out, c, values[base:][:benchPiece], replica[base:][:benchPiece])
			}
			b.StopTimer()
			clear(replica)
			b.StartTimer()
		})
		b.ReportMetric(8*float64(len(out))/benchValues, "bits/value")
	})
}

func BenchmarkDecode(b *testing.B) { benchDecoder(b, (*Decoder).Decode, unbiased) }

func BenchmarkAdd(b *testing.B) { benchDecoder(b, (*Decoder).Add, unbiased) }

func BenchmarkApplyDelta(b *testing.B) { benchDecoder(b, (*Decoder).ApplyDelta, nearest) }

func benchDecoder(b *testing.B, decode func(*Decoder, []float32, []byte) error, round rounding) {
	benchCodecs(b, func(b *testing.B, c Codec, values []float32) {
		var e Encoder
		var pieces [][]byte
		for piece := range slices.Chunk(values, benchPiece) {
			src, err := e.encode(nil, c, piece, round)
			if err != nil {
				b.Fatal(err)
			}
			pieces = append(pieces, src)
		}
		var d Decoder
		dst := make([]float32, benchValues)
		loop(b, func() {
			for i, src := range pieces {
				if err := decode(&d, dst[i*benchPiece:][:benchPiece], src); err != nil {
					b.Fatal(err)
				}
			}
		})
	})
}
