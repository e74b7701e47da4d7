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

// Update ends the open step and writes its delta to out, piece by piece, so that
// sending overlaps the optimizer and each piece is worked on while in cache. It
// returns the bytes that the delta would have taken as float32.
func (m *Model) Update(rate float64, codec compress.Codec, out *wire.Writer) (plain int64, err error) {
	step := optim.Step{Rate: rate, Weights: m.master, Gradient: m.sum}
	if m.terms > 0 {
		step.Scale = optim.Clip(math.Sqrt(kernel.SumSquares(m.sum))/m.terms) / m.terms
	}

	var frame wire.Piece
	for i, piece := range m.Pieces {
		if m.touched[piece.Tensor] {
			m.optimizer.Apply(step, piece.Tensor, piece.Start, piece.End)
		} else if codec.Kind != compress.None { // an exact delta is the whole replica
			continue
		}
		weights := piece.Of(m.Weights)
		m.before = append(m.before[:0], weights...)
		m.encoded = m.encoder.AppendDelta(m.encoded[:0], codec, piece.Of(m.master), weights)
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
	m.Step++
	m.Checksum = replica.Checksum(m.Weights, m.Buffers)
	return plain, out.Send(&wire.DeltaEnd{Step: m.Step, Checksum: m.Checksum})
}
