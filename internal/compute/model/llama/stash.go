package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A stash keeps one layer's activations as integers until the backward pass, so that all
// layers can work in one set of floats. The loss is not changed, only its gradient.
type stash []stashed

type stashed struct {
	floats kernel.Matrix
	format kernel.Format
	data   []byte
}

// newStash returns the stash for a, or only for its input if the rest will be recomputed.
//
// Gate and up are over half of the values, and an error in one of them reaches only its own
// gradient, so they take 8 bits. The others have outliers, or feed an exponential.
func newStash(arena *nn.Arena, a *activations, recomputed bool) stash {
	s := stash{
		{floats: a.input, format: kernel.Q16}, {floats: a.middle, format: kernel.Q16},
		{floats: a.q, format: kernel.Q16}, {floats: a.k, format: kernel.Q16},
		{floats: a.v, format: kernel.Q16}, {floats: a.mixed, format: kernel.Q16},
		{floats: a.gate, format: kernel.Q8}, {floats: a.up, format: kernel.Q8},
	}
	for _, raw := range []kernel.Matrix{a.rawQ, a.rawK, a.rawO, a.rawDown} {
		if raw.Rows > 0 {
			s = append(s, stashed{floats: raw, format: kernel.Q16})
		}
	}
	if recomputed {
		s = s[:1]
	}
	for i, m := range s {
		s[i].data = arena.Data(int64(m.floats.Rows) * int64(m.format.RowBytes(m.floats.Cols)))
	}
	return s
}

func (s stash) save(t *nn.Thread, rows, layer int) {
	s.eachRow(t, rows, func(f kernel.Format, floats []float32, data []byte) { f.Quantize(data, floats) })
	t.Lap("stash activations", layer, optrace.Packing)
}

func (s stash) restore(t *nn.Thread, rows, layer int) {
	s.eachRow(t, rows, kernel.Format.Dequantize)
	t.Lap("restore activations", layer, optrace.Packing)
}

func (s stash) eachRow(t *nn.Thread, rows int, convert func(f kernel.Format, floats []float32, data []byte)) {
	for _, m := range s {
		size := m.format.RowBytes(m.floats.Cols)
		for i, end := t.Share(rows); i < end; i++ {
			convert(m.format, m.floats.Row(i), m.data[i*size:])
		}
		t.Count(rows, m.floats.Cols, 2, 1)
	}
	t.Sync()
}
