package stepprofile

import (
	"math"
	"slices"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/optrace"
	"github.com/swarm/swarm/internal/proto/replica"
)

// updateBytes is what an update holds for each weight, its coded form included.
const updateBytes = 5 * 4

// An update is all that happens between one gradient and the next, but for the
// network: the uplink, the optimizer and the downlink.
type update struct {
	worker            engine.State
	master, m, v, sum []float32
	step              int

	up, down compress.Codec
	pieces   []engine.Span
	coded    []byte
	ends     []int // of each piece in coded
	encoder  compress.Encoder
	decoder  compress.Decoder
	trace    *optrace.Trace
}

func newUpdate(layout engine.Layout, worker engine.State, up compress.Codec, trace *optrace.Trace) *update {
	n := len(worker.Weights)
	u := &update{
		worker: worker, master: slices.Clone(worker.Weights), m: make([]float32, n), v: make([]float32, n), sum: make([]float32, n),
		up: up, down: up.Downlink(), trace: trace,
	}
	for i, span := range layout.Spans() {
		for start := span.Start; start < span.End && layout[i].Role == engine.Trained; start += compress.MaxPiece {
			u.pieces = append(u.pieces, engine.Span{Start: start, End: min(start+compress.MaxPiece, span.End)})
		}
	}
	return u
}

// apply moves the worker's weights by its gradient, a sum of so many terms.
func (u *update) apply(terms int64) error {
	n := int64(len(u.master))
	lap := func(op string, flops, bytes int64) { u.trace.Lap(op, optrace.NoLayer, trainingCategory, flops, bytes) }
	u.step++

	// The codecs' work is in integers and bits, and counts as no FLOPs.
	u.coded, u.ends = u.coded[:0], u.ends[:0]
	for i, p := range u.pieces {
		var err error
		u.coded, err = u.encoder.Append(u.coded, u.up, u.worker.Gradient[p.Start:p.End], uint64(u.step*len(u.pieces)+i))
		if err != nil {
			return err
		}
		u.ends = append(u.ends, len(u.coded))
	}
	lap("encode gradient", 0, 4*n+int64(len(u.coded)))
	if err := u.decode(u.sum, u.decoder.Add); err != nil {
		return err
	}
	lap("add gradient", n, 8*n+int64(len(u.coded)))

	norm := math.Sqrt(kernel.SumSquares(u.sum))
	lap("gradient norm", 2*n, 4*n)
	kernel.AdamW(u.master, u.m, u.v, u.sum, adamStep(u.step, 1/max(norm, float64(terms))))
	lap("adamw", 14*n, 32*n)

	// Coding a delta advances a replica. The coordinator's would be the worker's
	// twin, so a piece of the spent gradient stands in for it.
	u.coded, u.ends = u.coded[:0], u.ends[:0]
	for _, p := range u.pieces {
		replica := u.worker.Gradient[:p.End-p.Start]
		copy(replica, u.worker.Weights[p.Start:p.End])
		u.coded = u.encoder.AppendDelta(u.coded, u.down, u.master[p.Start:p.End], replica)
		u.ends = append(u.ends, len(u.coded))
	}
	lap("encode delta", 0, 12*n+int64(len(u.coded)))
	if err := u.decode(u.worker.Weights, u.decoder.ApplyDelta); err != nil {
		return err
	}
	lap("apply delta", n, 8*n+int64(len(u.coded)))
	replica.Checksum(u.worker.Weights, nil)
	lap("checksum", 0, 4*n)
	return nil
}

func (u *update) decode(values []float32, use func([]float32, []byte) error) error {
	start := 0
	for i, p := range u.pieces {
		if err := use(values[p.Start:p.End], u.coded[start:u.ends[i]]); err != nil {
			return err
		}
		start = u.ends[i]
	}
	return nil
}

// adamStep has a rate so low that the one batch is not learned by heart, which
// would leave gradients unlike a real run's.
func adamStep(step int, scale float64) kernel.AdamStep {
	const lr, beta1, beta2, decay = 1e-5, 0.9, 0.99, 0.1
	return kernel.AdamStep{
		GradScale: float32(scale), Beta1: beta1, Beta2: beta2, Eps: 1e-8, Shrink: 1 - lr*decay,
		StepSize:     float32(lr / (1 - math.Pow(beta1, float64(step)))),
		InvSqrtBias2: float32(1 / math.Sqrt(1-math.Pow(beta2, float64(step)))),
	}
}
