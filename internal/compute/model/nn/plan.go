package nn

import (
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
)

// A Plan says how an engine spreads its work.
//
// Threads work in lanes. A lane has its own activations, its own copy of the
// gradient and its own samples, so lanes never wait for each other until the
// end. The threads of one lane share each operation, which costs no memory but
// pays only when operations are large.
type Plan struct {
	Threads, Lanes int

	// A pass, which is one lane's forward and backward, holds at most this much.
	PassSamples, PassRows int

	// Pack says to keep trained matrices in the layout that products read,
	// rather than convert them in every pass. It takes two more copies.
	Pack bool

	// Rounded says that training rounds the factors of its products to 16 bits.
	Rounded bool

	// Unshared says that a lane's other threads add little to its first, so that more lanes are always better.
	Unshared bool
}

const (
	// smallModel is the most parameters for which lanes and packing pay.
	smallModel = 16 << 20

	// laneFloats caps all lanes' gradients together, which must be added up.
	laneFloats = 128 << 20
)

// NewPlan returns the fastest plan that has at most batch samples and at most
// maxLanes lanes at work. A sample has at most sampleRows rows, and a pass is
// most efficient with goodRows.
func NewPlan(layout engine.Layout, threads, maxLanes, batch, sampleRows, goodRows int) Plan {
	var parameters int64
	for _, t := range layout {
		parameters += int64(t.Len())
	}
	batch = max(batch, 1)
	p := Plan{Threads: min(max(threads, 1), kernel.MaxThreads), Lanes: 1}
	if parameters <= smallModel {
		p.Lanes = max(1, min(p.Threads, maxLanes, batch, laneFloats/int(parameters)))
		p.Pack = layout.Len(engine.Frozen) == 0
	}
	p.PassSamples = min(batch/p.Lanes, goodRows)
	p.PassRows = max(sampleRows, min(p.PassSamples*sampleRows, goodRows))
	return p
}

// Bytes returns the memory that the parameters and a Runner hold under the plan.
func (p Plan) Bytes(layout engine.Layout) int64 {
	floats := int64(1+p.Lanes) * int64(layout.Len(engine.Trained))
	for _, t := range layout {
		if len(t.Shape) == 1 && t.Role == engine.Frozen {
			floats += int64(t.Len())
		} else if len(t.Shape) == 2 && p.Pack {
			floats += int64(kernel.PackedLen(t.Shape[0], t.Shape[1]) + kernel.PackedLen(t.Shape[1], t.Shape[0]))
		}
	}
	floats += int64(p.Threads) * kernel.RounderLen // whether or not they round, so that any machine can predict it
	return 4*floats + int64(p.Threads)*int64(kernel.ThreadBytes)
}

// lanesFor returns the number of lanes that keeps the threads busiest on n samples.
func (p Plan) lanesFor(n int) int {
	if p.Unshared {
		return max(min(p.Lanes, n), 1)
	}
	const sharing = 0.7 // what a lane's second thread is worth, beside its first
	best, bestTime := 1, float64(n)
	for lanes := 1; lanes <= min(p.Lanes, n); lanes++ {
		longest, helpers := (n+lanes-1)/lanes, p.Threads/lanes-1
		if time := float64(longest) / (1 + sharing*float64(helpers)); time < bestTime {
			best, bestTime = lanes, time
		}
	}
	return best
}
