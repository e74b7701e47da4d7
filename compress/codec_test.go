package compress

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestKindNames(t *testing.T) {
	for number, name := range []string{"none", "fp16", "topk", "qsgd", "lowbit"} {
		kind, err := ParseKind(name)
		if err != nil || int(kind) != number || kind.String() != name {
			t.Errorf("%s is %d, %v: %v", name, kind, kind, err)
		}
	}
	if _, err := ParseKind("zip"); err == nil || !strings.Contains(err.Error(), "lowbit") {
		t.Errorf("the error does not list the choices: %v", err)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, c := range []Codec{
		{Kind: Coarse + 1}, {Kind: QSGD, Bits: 1}, {Kind: QSGD, Bits: 9}, {Kind: QSGD, Bits: -8},
		{Kind: TopK, Ratio: -0.1}, {Kind: TopK, Ratio: 1.5}, {Kind: TopK, Ratio: nan},
	} {
		if _, err := new(Encoder).Append(nil, c, []float32{1}, 0); err == nil || c.Validate() == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
	if _, err := new(Encoder).Append(nil, Codec{}, make([]float32, MaxPiece+1), 0); err == nil {
		t.Error("an overlong piece was accepted")
	}
}

func TestDownlink(t *testing.T) {
	for up, want := range map[Codec]Codec{
		{Kind: None}:             {Kind: None},
		{Kind: FP16}:             {Kind: FP16},
		{Kind: TopK, Ratio: 0.5}: {Kind: LowBit},
		{Kind: QSGD}:             {Kind: QSGD},
		{Kind: QSGD, Bits: 4}:    {Kind: QSGD, Bits: 4},
		{Kind: QSGD, Bits: 3}:    {Kind: LowBit},
		{Kind: LowBit}:           {Kind: LowBit},
	} {
		if got := up.Downlink(); got != want {
			t.Errorf("%+v: got %+v, want %+v", up, got, want)
		}
	}
}

// heavy returns values with the tails of a transformer's gradient, whose rows
// and columns differ in scale.
func heavy(n int, seed uint64) []float32 {
	values, rows, columns := bell(n, 1, seed), bell(n/128+1, 0.3, seed+1), bell(128, 0.3, seed+2)
	for i := range values {
		values[i] *= (1 + rows[i/128]) * (1 + columns[i%128])
	}
	return values
}

func TestEstimate(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		for _, n := range []int{1, 128, 1000, 16384, 2*MaxPiece + 77} {
			size := 0
			for piece := range slices.Chunk(heavy(n, 1), MaxPiece) {
				size += len(encoded(t, c, piece, 1))
			}
			slack := 0
			switch c.Kind {
			case TopK:
				slack = size/12 + 8
			case LowBit, Grid, Coarse:
				slack = size/5 + 8
			}
			if estimate := int(c.Estimate(n)); estimate < size-slack || estimate > size+slack {
				t.Errorf("%d values take %d bytes, estimated at %d", n, size, estimate)
			}
		}
	})
	if got := (Codec{}).Estimate(1 << 30); got != 1<<32+1<<14 {
		t.Errorf("4 GiB is estimated at %d", got)
	}
}

// Tables, scales and Huffman's rounding together must not undo the 39 times
// that an ideal coder of independent draws reaches.
func TestLowBitIsSmall(t *testing.T) {
	var values, size int
	for seed, n := range []int{128, 16384, 16384, 16384, 16384, 128, 45056, 45056, 45056} { // a layer of llama-small
		gradient, lag := heavy(n, uint64(3*seed)), bell(n, 1, uint64(seed))
		size += len(encoded(t, Codec{Kind: LowBit}, gradient, 1))
		size += len(checkedDelta(t, Codec{Kind: LowBit}, lag, make([]float32, n)))
		values += 2 * n
	}
	if ratio := 4 * float64(values) / float64(size); ratio < 39 {
		t.Errorf("lowbit is %.1f times smaller than float32", ratio)
	}
}

func TestGridsKeepMostOfEachValue(t *testing.T) {
	values, got := heavy(16384, 1), make([]float32, 16384)
	values[7] = 100 // An outlier must not outgrow the largest code.
	for kind, mayLose := range map[Kind]float64{Grid: 0.1, Coarse: 0.34} {
		if err := new(Decoder).Decode(got, encoded(t, Codec{Kind: kind}, values, 0)); err != nil {
			t.Fatal(err)
		}
		var lost, all float64
		for i, x := range values[256:] {
			lost, all = lost+math.Pow(float64(x-got[256+i]), 2), all+float64(x*x)
		}
		if lost/all > mayLose || math.Abs(float64(got[7]-100)) > 10 {
			t.Errorf("%v loses %.3f of the energy, and 100 comes back as %v", kind, lost/all, got[7])
		}
	}
}
