package kernel

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/x448/float16"

	"github.com/swarm/swarm/internal/compute/raw"
)

const halfInfinity = 0x7c00

// oddBytes returns a misaligned copy of b, and a check that nothing was written past it.
func oddBytes(t *testing.T, b []byte) (copied []byte, checkEnd func()) {
	past := bytes.Repeat([]byte{0xFF}, 4*MaxLanes) // NaNs, if read
	whole := slices.Concat([]byte{0}, b, past)
	return whole[1 : 1+len(b)], func() {
		t.Helper()
		if !bytes.HasSuffix(whole, past) {
			t.Fatalf("wrote past %d bytes", len(b))
		}
	}
}

func TestMaxMagnitudeAndCopy(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		for _, top := range []float32{-9, float32(math.Inf(-1)), float32(math.NaN())} {
			for _, at := range []int{0, n / 2, n - 1} {
				x := draw()
				x[at] = top
				src, _ := oddBytes(t, raw.Bytes(x))
				dst, checkEnd := oddBytes(t, make([]byte, 4*n))
				want := math.Float32bits(top) & magnitudeMask
				if got, copied := MaxMagnitude(src), CopyFloats(dst, src); got != want || copied != want || !bytes.Equal(dst, src) {
					t.Fatalf("%v at %d of %d: got %#x and %#x", top, at, n, got, copied)
				}
				checkEnd()
			}
		}
	})
}

func TestCodecArithmetic(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		a, b, got := draw(), draw(), draw()
		if top := Subtract(got, a, b); top != maxMagnitudeGo(raw.Bytes(got)) {
			t.Fatalf("the largest of %d differences is not %#x", n, top)
		}
		expect(t, "a-b", got, 0, func(i int) float64 { return float64(a[i] - b[i]) })

		copy(got, a)
		addend, _ := oddBytes(t, raw.Bytes(b))
		AddFloats(got, addend)
		expect(t, "a+b", got, 0, func(i int) float64 { return float64(a[i] + b[i]) })

		Zero(got)
		expect(t, "zero", got, 0, func(int) float64 { return 0 })

		if got, want := SumWholeSquares(a, 300), sumWholeSquaresGo(a, 300); got != want {
			t.Fatalf("the squares of %d values sum to %d, want %d", n, got, want)
		}
	})
}

func TestQuantize(t *testing.T) {
	const step = 1.0 / 16
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		x, got := draw(), draw()
		x[0], x[n/2] = 127*step, -127*step
		for _, dither := range []Dither{NoDither, 0x9E3779B9_FFFFFFFF} {
			codes, checkEnd := oddBytes(t, make([]byte, n))
			Quantize(codes, x, step, dither)
			checkEnd()
			Dequantize(got, codes, step)
			expect(t, "rounded", got, 0, func(i int) float64 {
				fraction := (uint32(dither) + uint32(i)*uint32(dither>>32)) >> 16
				return step * math.Floor((math.Trunc(float64(x[i])/step*0x1p16)+float64(fraction))/0x1p16)
			})
		}
	})
}

// Every half, and the float32 at and beside each midpoint between two halves.
func TestHalvesAgreeWithIEEE(t *testing.T) {
	onEachSet(t, func(t *testing.T, _ *rand.Rand) {
		halves, wide := make([]uint16, 1<<16), make([]float32, 1<<16)
		for i := range halves {
			halves[i] = uint16(i)
		}
		if FromHalves(wide, raw.Bytes(halves), 1) || !FromHalves(wide[:halfInfinity], raw.Bytes(halves), 1) {
			t.Error("finiteness is misreported")
		}
		x := []float32{65519.996, 65520, -1e30, 1e-30}
		for i, v := range wide {
			h := float16.Frombits(uint16(i))
			if h.IsNaN() != (v != v) || !h.IsNaN() && math.Float32bits(v) != math.Float32bits(h.Float32()) {
				t.Fatalf("%#04x became %v, want %v", i, v, h)
			}
			if h.IsFinite() {
				middle := math.Float32bits((v + wide[i+1]) / 2)
				x = append(x, v, math.Float32frombits(middle-1), math.Float32frombits(middle))
				x = append(x, math.Float32frombits(min(middle+1, middle&^magnitudeMask|0x7F800000)))
			}
		}
		got := make([]uint16, len(x))
		ToHalves(raw.Bytes(got), x, 1)
		for i, v := range x {
			if want := float16.Fromfloat32(v).Bits(); got[i] != want {
				t.Fatalf("%v became %#04x, want %#04x", v, got[i], want)
			}
		}
	})
}

func TestHalvesAreScaled(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		x, got := draw(), draw()
		halves, checkEnd := oddBytes(t, make([]byte, 2*n))
		ToHalves(halves, x, 8)
		checkEnd()
		if !FromHalves(got, halves, 0.5) {
			t.Fatal("finite halves were refused")
		}
		expect(t, "4x", got, 0, func(i int) float64 { return float64(float16.Fromfloat32(8*x[i]).Float32()) / 2 })
		binary.LittleEndian.PutUint16(halves[2*n-2:], halfInfinity)
		if FromHalves(got, halves, 0.5) {
			t.Fatal("an infinity was missed")
		}
	})
}

func TestPicks(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		const spacing, shift = 8, 0xC0000000
		x, base := draw(), 1<<16-n
		x[0], x[n/2], x[n-1] = 0, -0.5, spacing
		wantLarge, wantCombed, end := []uint32{7}, []uint32{7}, float64(shift)/0x1p32
		for i, v := range x {
			size, entry := math.Abs(float64(v)), uint32(2*(base+i))+math.Float32bits(v)>>31
			if size >= 0.5 {
				wantLarge = append(wantLarge, entry)
			}
			if end += math.Trunc(size/spacing*(1<<combBits)) / (1 << combBits); end >= 1 {
				wantCombed = append(wantCombed, entry)
				end--
			}
		}
		if got := AppendAtLeast([]uint32{7}, x, base, math.Float32bits(0.5)); !slices.Equal(got, wantLarge) {
			t.Fatalf("of %d values, picked %v as large; want %v", n, got, wantLarge)
		}
		if got := AppendComb([]uint32{7}, x, base, spacing, shift); !slices.Equal(got, wantCombed) {
			t.Fatalf("of %d values, combed %v; want %v", n, got, wantCombed)
		}
	})
}

func TestEntryGaps(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for n := range 70 {
			entries, want := []uint32{math.MaxUint32 - 1}, []byte{}
			for i := range n {
				distance, flip := 1+rng.Uint32N(127), rng.Uint32N(2)
				if i%5 == 4 {
					distance, flip = 0, 0
				}
				entries = append(entries, entries[i]+2*distance^flip)
				want = append(want, byte(max(2*distance+flip, 1)))
			}
			gaps, checkEnd := oddBytes(t, make([]byte, n))
			if widest := EntryGaps(gaps, entries); widest != uint32(slices.Max(append(want, 0))) || !bytes.Equal(gaps, want) {
				t.Fatalf("got %v, %v; want %v", gaps, widest, want)
			}
			checkEnd()
			if entries[n] += 256; n > 0 && EntryGaps(gaps, entries) < 256 {
				t.Fatalf("gap %d is too wide, and was missed", n)
			}
		}
	})
}

func TestFollowGaps(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		const limit = 127
		for n := 1; n < 70; n++ {
			want, gaps := []uint32{math.MaxUint32 - uint32(n%2)}, make([]byte, n)
			for i := range gaps {
				want = append(want, want[i]+2*(1+rng.Uint32N(limit/2))^rng.Uint32N(2))
			}
			EntryGaps(gaps, want)
			got := make([]uint32, n+1)
			if !FollowGaps(got, gaps, want[0], limit) || !slices.Equal(got, append(want[1:], 0)) {
				t.Fatalf("gaps %v gave %v, want %v", gaps, got, want[1:])
			}
			for _, bad := range []byte{0, 1, limit + 1} {
				spoiled := slices.Clone(gaps)
				if spoiled[rng.IntN(n)] = bad; FollowGaps(got, spoiled, want[0], limit) {
					t.Fatalf("gaps %v were accepted", spoiled)
				}
			}
		}
	})
}

func TestMaximaAndCount(t *testing.T) {
	onEachLength(t, func(t *testing.T, n int, draw func() []float32) {
		a, b, maxima := draw(), draw(), make([]uint32, n+1)
		a[n/2], b[n/2] = -1, 0.5 // equal to the limit, so not above it
		RaiseMaxima(maxima, a)
		top := RaiseMaxima(maxima, b)
		want, above := make([]uint32, n+1), 0
		for i := range n {
			size := max(a[i], -a[i], b[i], -b[i])
			if want[i] = math.Float32bits(size); size > 1 {
				above++
			}
		}
		if !slices.Equal(maxima, want) || top != slices.Max(want) {
			t.Fatalf("got maxima %x up to %x, want %x", maxima, top, want)
		}
		maxima[n] = math.MaxInt32 // counted, if read
		if got := CountAbove(maxima[:n], math.Float32bits(1)); got != above {
			t.Fatalf("%d of %d keys are above 1, not %d", above, n, got)
		}
	})
}
