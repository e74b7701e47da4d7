package roofline

import (
	"math"
	"strings"
	"testing"
)

func TestChipBandwidth(t *testing.T) {
	for chip, row := range map[string][4]float64{
		"M1": {68, 200, 400, 800}, "M2": {100, 200, 400, 800}, "M3": {100, 150, 400, 800}, "M4": {120, 273, 546, 0}, "M5": {0, 0, 540, 0},
	} {
		for i, size := range []string{"", " Pro", " Max", " Ultra"} {
			want, wantSource := row[i], Table
			if want == 0 {
				want, wantSource = 100, Guess
			}
			for _, name := range []string{"Apple " + chip + size, strings.ToUpper(chip + size), "Apple MacBook Pro (14-inch, " + chip + size + ", 2023)"} {
				if got, source := ChipBandwidth(name); got != want || source != wantSource {
					t.Errorf("%s: %g (%s), want %g (%s)", name, got, source, want, wantSource)
				}
			}
		}
	}
	for _, name := range []string{"", "Cortex-A76", "Intel(R) Core(TM) m3-7Y30", "Hardkernel ODROID-M1", "Apple M10"} {
		if got, source := ChipBandwidth(name); got != 100 || source != Guess {
			t.Errorf("%s: %g (%s), want a guess of 100", name, got, source)
		}
	}
}

func TestGPUPeaks(t *testing.T) {
	for name, want := range map[string]struct {
		Peaks
		ridge float64
	}{
		"NVIDIA GeForce RTX 4090":       {Peaks{82580, 1008, Table}, 82},
		"NVIDIA GeForce RTX 4080 SUPER": {Peaks{48740, 716.8, Table}, 68},
		"NVIDIA GeForce RTX 4070":       {Peaks{29150, 504.2, Table}, 57.8},
		"GeForce RTX 3090":              {Peaks{35580, 936, Table}, 38},
		"GeForce RTX 3080":              {Peaks{29770, 760, Table}, 39.2},
		"NVIDIA A100-SXM4-80GB":         {Peaks{19500, 2039, Table}, 9.6},
		"NVIDIA H100 80GB HBM3":         {Peaks{51200, 3350, Table}, 15.3},
		"NVIDIA RTX A1000":              {Peaks{30000, 800, Guess}, 37.5},
	} {
		if got := GPUPeaks(name); got != want.Peaks || math.Abs(got.Ridge()-want.ridge) > 0.1 {
			t.Errorf("%s: %+v with a ridge of %g", name, got, got.Ridge())
		}
	}
}

func TestPlace(t *testing.T) {
	p := Peaks{GFLOPS: 100, GBPS: 10}
	for _, c := range []struct {
		flops, bytes, seconds float64
		want                  Point
	}{
		{5e9, 5e9, 1, Point{1, 5, 5, "memory", 0.05, 0.5, 0.5}},
		{50e9, 5e9, 2, Point{10, 25, 2.5, "compute", 0.25, 0.25, 0.25}},
		{80e9, 1e9, 1, Point{80, 80, 1, "compute", 0.8, 0.1, 0.8}},
		{0, 0, 0, Point{Bound: "memory"}},
	} {
		if got := p.Place(c.flops, c.bytes, c.seconds); got != c.want {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
}

func TestMatrixBytes(t *testing.T) {
	for bits, want := range map[int]int64{32: 4 * 3 * 7, 16: 2 * 3 * 7, 8: 3 * (7 + 4), 4: 3 * (4 + 4)} {
		if got := MatrixBytes(3, 7, bits); got != want {
			t.Errorf("3 x 7 at %d bits takes %d bytes, want %d", bits, got, want)
		}
	}
}

func TestGrade(t *testing.T) {
	for speedup, want := range map[float64]string{2: "A+", 1.99: "A", 1.5: "A", 1.49: "B", 1: "B", 0.99: "C", 0.75: "C", 0.74: "D", 0.5: "D", 0.49: "F"} {
		if got := Grade(speedup); got != want {
			t.Errorf("%gx is %s, want %s", speedup, got, want)
		}
	}
}
