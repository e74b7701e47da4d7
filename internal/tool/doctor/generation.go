package doctor

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/profile"
)

// precisions are the bits a weight may take. swarm generates at the first two;
// the others are for programs that quantise an exported model.
var precisions = []int{32, 16, 8, 4}

// Generation is what the CPU's bandwidth allows, given that each token reads
// every weight once.
type Generation struct {
	WantedSpeed  float64     `json:"wanted_tokens_per_second"`
	LargestBytes int64       `json:"largest_model_bytes"` // at that speed
	LimitedBy    string      `json:"limited_by"`          // "bandwidth" or "memory"
	Precisions   []Precision `json:"precisions"`
}

// A Precision is Generation for one way to store weights.
type Precision struct {
	Bits              int     `json:"bits"`
	BillionSpeed      float64 `json:"tokens_per_second_at_1b"` // with 10^9 parameters
	LargestParameters int64   `json:"largest_parameters"`      // at the wanted speed
}

func generation(gbps, wanted float64, plan profile.Plan) Generation {
	const exabyte, typicalRow = 1e18, 2048
	g := Generation{WantedSpeed: wanted, LargestBytes: int64(min(gbps*1e9/wanted, exabyte)), LimitedBy: "bandwidth"}
	if !plan.Fits(0, g.LargestBytes) {
		g.LargestBytes, g.LimitedBy = plan.MappedBudget, "memory"
	}
	for _, bits := range precisions {
		each := float64(roofline.MatrixBytes(1, typicalRow, bits)) / typicalRow
		g.Precisions = append(g.Precisions, Precision{bits, gbps / each, int64(float64(g.LargestBytes) / each)})
	}
	return g
}

// A Speed is how fast one model generates at one precision.
type Speed struct {
	Bits            int     `json:"bits"`
	Bytes           int64   `json:"bytes"`
	Fits            bool    `json:"fits"`
	TokensPerSecond float64 `json:"tokens_per_second"`
}

func speeds(layout engine.Layout, gbps float64, plan profile.Plan) []Speed {
	var all []Speed
	for _, bits := range precisions {
		var bytes int64
		for _, t := range layout {
			if len(t.Shape) == 2 {
				bytes += roofline.MatrixBytes(int64(t.Shape[0]), int64(t.Shape[1]), bits)
			} else {
				bytes += 4 * int64(t.Len())
			}
		}
		all = append(all, Speed{bits, bytes, plan.Fits(0, bytes), gbps * 1e9 / float64(bytes)})
	}
	return all
}
