package learner

import (
	"errors"
	"math"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/wire"
)

// ErrOverflow means that an update left the weights useless.
var ErrOverflow = errors.New("the weights overflowed")

// An Update says how to turn the sum of a round's uploads into new weights.
type Update struct {
	// LocalSteps is 0 if the uploads are gradients, which the optimizer applies at Rate.
	// Otherwise they are of that many steps on each worker, and are averaged with Momentum.
	LocalSteps     int
	Rate, Momentum float64

	Codec compress.Codec // of the delta
}

// Update ends the open step and writes its delta to out, piece by piece, so that
// sending overlaps the optimizer and each piece is worked on while in cache. It
// returns the bytes that the delta would have taken as float32.
func (m *Model) Update(u Update, out *wire.Writer) (plain int64, err error) {
	if local := u.LocalSteps > 0; local != m.Averaging {
		m.Averaging = local
		m.optimizer.Reset()
	}
	step := optim.Step{Rate: u.Rate, Weights: m.master, Gradient: m.sum}
	if m.terms > 0 && m.Averaging {
		step.Scale = 1 / m.terms
	} else if m.terms > 0 {
		step.Scale = optim.Clip(math.Sqrt(kernel.SumSquares(m.sum))/m.terms) / m.terms
	}

	var frame wire.Piece
	for i, piece := range m.Pieces {
		switch touched := m.touched[piece.Tensor]; {
		case touched && m.Averaging:
			m.optimizer.Average(step, float32(u.Momentum), piece.Tensor, piece.Start, piece.End)
		case touched:
			m.optimizer.Apply(step, piece.Tensor, piece.Start, piece.End)
		case u.Codec.Kind != compress.None: // An exact delta is the whole replica.
			continue
		}
		weights := piece.Of(m.Weights)
		m.before = append(m.before[:0], weights...)
		m.encoded = m.encoder.AppendDelta(m.encoded[:0], u.Codec, piece.Of(m.master), weights)
		frame = wire.Piece{Index: i, Data: m.encoded}
		if err := out.Write(&frame); err != nil {
			return 0, err
		}
		kernel.Axpy(m.before, -1, weights)
		if !m.Heat.observe(piece, m.before) {
			return 0, ErrOverflow
		}
		plain += 4 * int64(len(weights))
	}
	m.Heat.endStep()

	m.applyBuffers()
	for _, tensor := range m.merge.changed {
		if err := m.WriteBuffer(out.Write, tensor, m.Buffers); err != nil {
			return 0, err
		}
		plain += int64(m.Spans[tensor].End - m.Spans[tensor].Start)
	}
	m.reset()
	m.Step += int64(max(u.LocalSteps, 1))
	m.Checksum = replica.Checksum(m.Weights, m.Buffers)
	return plain, out.Send(&wire.DeltaEnd{Step: m.Step, Checksum: m.Checksum})
}
