package compress

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/compute/raw"
)

// awkward returns a piece of random length, scale and shape.
func awkward(seed uint64) []float32 {
	r := rand.New(rand.NewPCG(seed, 2))
	n := r.IntN([]int{4, 70, 1100, 5000}[r.IntN(4)])
	if seed%50 == 49 {
		n = MaxPiece
	}
	scale := []float32{1e-20, 1e-9, 1e-3, 1, 7e4, 1e30}[r.IntN(6)]
	values, shape := bell(n, scale, seed), r.IntN(6)
	for i, x := range values {
		switch {
		case shape == 0: // equal magnitudes
			values[i] = float32(math.Copysign(float64(scale), float64(x)))
		case shape == 1 && r.IntN(300) > 0, shape == 2 && i/700%2 == 0:
			values[i] = 0
		case shape == 3 && r.IntN(100) == 0:
			values[i] *= 1000
		case shape == 4 && i%528 < 4: // crowds into a few of top-k's groups
			values[i] *= 50
		}
	}
	return values
}

func cases() uint64 {
	if testing.Short() {
		return 20
	}
	return 150
}

func TestErrorBounds(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		var e Encoder
		for seed := range cases() {
			values := awkward(seed)
			// The prefix misaligns the piece, and the used encoder must not show.
			out, err := e.Append([]byte{1, 2}, c, values, seed)
			if err != nil || !bytes.Equal(out, append([]byte{1, 2}, encoded(t, c, values, seed)...)) {
				t.Fatalf("case %d: a used encoder gives other bytes than a new one: %v", seed, err)
			}
			got := decoded(t, out[2:], len(values))
			if c.Kind == TopK {
				values = topBySorting(values, c.keep(len(values)))
			}
			for base := 0; base < len(values); base += bucketSize {
				bucket := values[base:min(base+bucketSize, len(values))]
				top := largest(bucket)
				for i, x := range bucket {
					if y := got[base+i]; !(abs(y-x) <= allowedError(c, abs(x), top)) || float64(x)*float64(y) < 0 {
						t.Fatalf("case %d: value %d of %d is %v, and came back as %v", seed, base+i, len(values), x, y)
					}
				}
			}
		}
	})
}

func allowedError(c Codec, size, top float64) float64 {
	switch c.Kind {
	case FP16:
		return max(size*0x1p-11, top*0x1p-39)
	case TopK:
		return size * 0x1p-9
	case QSGD:
		return top / float64(int(1)<<(c.bits()-1)-1) * 1.008
	case LowBit, Grid, Coarse:
		return top * 17 / 16
	}
	return 0
}

func topBySorting(values []float32, k int) []float32 {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(abs(values[b]), abs(values[a])), a-b) })
	kept := make([]float32, len(values))
	for _, i := range order[:k] {
		kept[i] = values[i]
	}
	return kept
}

// Over consecutive seeds, each value's mean is the value, and the error of the
// mean is that of independent draws.
func TestUnbiased(t *testing.T) {
	const n, draws = 600, 1000
	for _, c := range []Codec{{Kind: LowBit}, {Kind: QSGD, Bits: 2}, {Kind: QSGD, Bits: 5}, {Kind: QSGD}} {
		var e Encoder
		var d Decoder
		var piece []byte
		values, sum := bell(n, 3, 1), make([]float32, n)
		for seed := range uint64(draws) {
			piece, _ = e.Append(piece[:0], c, values, seed)
			if err := d.Add(sum, piece); err != nil {
				t.Fatal(err)
			}
		}
		deviation := allowedError(c, 0, largest(values)) / 2 / math.Sqrt(draws)
		for i := range sum {
			if sum[i] /= draws; abs(sum[i]-values[i]) > 4.5*deviation {
				t.Errorf("%s: value %d is %v, with mean %v", name(c), i, values[i], sum[i])
			}
		}
		if rms := distance(sum, values) / math.Sqrt(n); rms > deviation {
			t.Errorf("%s: the means are off by %v, more than %v", name(c), rms, deviation)
		}
	}
}

func TestNotFiniteIsRefused(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		for _, bad := range []float32{nan, inf, -inf} {
			pieces := [][]float32{{bad}, filled(3000, bad)}
			for _, at := range []int{0, 251, 1000, 2999} {
				values := bell(3000, 1, 1)
				values[at] = bad
				pieces = append(pieces, values)
			}
			for i, values := range pieces {
				out, err := new(Encoder).Append([]byte{7}, c, values, 1)
				if !errors.Is(err, ErrNotFinite) || !bytes.Equal(out, []byte{7}) {
					t.Errorf("%v in piece %d: %d bytes, %v", bad, i, len(out), err)
				}
			}
		}
	})
}

func TestEveryFiniteScaleIsAccepted(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		allowed := 0.01
		if c.Kind == Grid || c.Kind == Coarse { // Its steps follow the typical value, so the largest need not fall on one.
			allowed = 0.1
		}
		for exponent := -149; exponent <= 128; exponent++ {
			x := float32(min(math.Ldexp(1, exponent), math.MaxFloat32))
			values := append([]float32{-x, x / 3}, make([]float32, 254)...)
			got := decoded(t, encoded(t, c, values, 1), len(values))
			if exponent >= -88 && exponent <= 120 && abs(got[0]+x) > float64(x)*allowed {
				t.Errorf("%v came back as %v", -x, got[0])
			}
			for _, master := range [][]float32{values, {x, 0}, {x, x, x, 0, 0, 0, 0}, {x}} {
				checkedDelta(t, c, master, make([]float32, len(master)))
			}
		}
	})
}

func TestZerosCostNextToNothing(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		if c.Kind == None {
			return
		}
		values := make([]float32, MaxPiece)
		if size := len(encoded(t, c, values, 1)); size > 260 {
			t.Errorf("zeros take %d bytes", size)
		}
		copy(values[MaxPiece-bucketSize:], bell(bucketSize, 1, 1))
		if size := len(encoded(t, c, values, 1)); size > 260+3*bucketSize {
			t.Errorf("zeros and one bucket take %d bytes", size)
		}
	})
}

func TestNoAllocationOnceWarm(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under emulation, and the race detector allocates")
	}
	eachCodec(t, func(t *testing.T, c Codec) {
		const n = 40000
		var e Encoder
		var d Decoder
		var piece []byte
		values, replica, feedback := bell(n, 1, 1), make([]float32, n), NewFeedback(n, 0.5)
		round := func() {
			for _, n := range []int{n, 3000, 128} {
				piece, _ = e.Append(piece[:0], c, values[:n], 1)
				err := errors.Join(d.Decode(replica[:n], piece), d.Add(replica[:n], piece))
				piece, _ = feedback.Append(&e, piece[:0], c, 0, values[:n], 1)
				feedback.Discard()
				piece = e.AppendDelta(piece[:0], c, values[:n], replica[:n])
				if err != nil || d.ApplyDelta(replica[:n], piece) != nil {
					t.Fatal("a piece was refused")
				}
			}
		}
		if allocations := testing.AllocsPerRun(3, round); allocations > 0 {
			t.Errorf("%v allocations a round", allocations)
		}
	})
}

// Any bits at all, as a gradient or as weights, give a piece that the decoders accept.
func FuzzEncode(f *testing.F) {
	for i := range codecs {
		f.Add(raw.Bytes(heavy(300, 1)), uint8(i))
		f.Add(raw.Bytes([]float32{math.MaxFloat32, 1e-40, -math.MaxFloat32, 0}), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		c, values := codecs[int(choice)%len(codecs)], make([]float32, min(len(data)/4, MaxPiece))
		copy(raw.Bytes(values), data)
		piece, err := new(Encoder).Append(nil, c, values, uint64(choice))
		if err == nil {
			err = checkDecoders(t, piece, len(values))
		}
		if (err == nil) == slices.ContainsFunc(values, func(x float32) bool { return !finite(x) }) {
			t.Fatalf("%v gave %v", values, err)
		}
		half := len(values) / 2
		checkedDelta(t, c, values[:half], values[half:2*half])
	})
}
