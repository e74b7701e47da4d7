// Package roofline knows how fast a device can compute and move memory, from
// tables or by measuring, and what that allows.
package roofline

// Source says where a figure comes from.
type Source string

// The sources, from the most trusted.
const (
	Measured Source = "measured"
	Table    Source = "table"
	Guess    Source = "guess"
)

// Peaks are the two ceilings on a device's speed.
type Peaks struct {
	GFLOPS float64 `json:"gflops"`     // float32
	GBPS   float64 `json:"gb_per_sec"` // 10^9 bytes a second
	Source Source  `json:"source"`
}

// Ridge returns the intensity, in FLOPs per byte, at which the ceilings meet.
func (p Peaks) Ridge() float64 { return p.GFLOPS / p.GBPS }

// A Point is where an operation stands under the ceilings.
type Point struct {
	Intensity float64 `json:"intensity"` // FLOPs per byte
	GFLOPS    float64 `json:"gflops"`
	GBPS      float64 `json:"gb_per_sec"`
	Bound     string  `json:"bound"` // "memory" or "compute"

	// Achieved over peak. Efficiency is the one for the Bound. Bandwidth passes
	// 1 when the operands stay in a cache.
	ComputeEfficiency   float64 `json:"compute_efficiency"`
	BandwidthEfficiency float64 `json:"bandwidth_efficiency"`
	Efficiency          float64 `json:"efficiency"`
}

// Place returns the point for so much work in so much time.
func (p Peaks) Place(flops, bytes, seconds float64) Point {
	pt := Point{Intensity: ratio(flops, bytes), GFLOPS: ratio(flops/1e9, seconds), GBPS: ratio(bytes/1e9, seconds)}
	pt.ComputeEfficiency, pt.BandwidthEfficiency = ratio(pt.GFLOPS, p.GFLOPS), ratio(pt.GBPS, p.GBPS)
	pt.Bound, pt.Efficiency = "compute", pt.ComputeEfficiency
	if flops == 0 || flops < bytes*p.Ridge() {
		pt.Bound, pt.Efficiency = "memory", pt.BandwidthEfficiency
	}
	return pt
}

// ratio is 0 where a/b would not be finite, since JSON has no such numbers.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// MatrixBytes returns the size of a matrix stored at 32, 16, 8 or 4 bits a
// value. Below 16, each row also has a float32 scale.
func MatrixBytes(rows, cols int64, bits int) int64 {
	row := (cols*int64(bits) + 7) / 8
	if bits < 16 {
		row += 4
	}
	return rows * row
}

// Grade marks a speed by its ratio to a baseline's.
func Grade(speedup float64) string {
	switch {
	case speedup >= 2:
		return "A+"
	case speedup >= 1.5:
		return "A"
	case speedup >= 1:
		return "B"
	case speedup >= 0.75:
		return "C"
	case speedup >= 0.5:
		return "D"
	}
	return "F"
}
