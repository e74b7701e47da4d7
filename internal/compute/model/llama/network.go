package llama

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A network is the model's tensors, arranged in layers.
type network struct {
	Config
	embedding      *nn.Param
	embeddingScale float32
	blocks         []block
	finalNorm      norm
	head           nn.Linear
}

func (c Config) newNetwork(arena *nn.Arena, params *nn.Params, plan nn.Plan) *network {
	newNorm := func(name string, layer int) norm {
		return norm{params.Get(name), c.Variant.NormOffset, float32(c.NormEps), layer}
	}
	n := &network{
		Config:         c,
		embedding:      params.Get(embeddingName),
		embeddingScale: 1,
		blocks:         make([]block, c.Layers),
		finalNorm:      newNorm(finalNormName, optrace.NoLayer),
		head:           nn.NewLinear("lm_head", optrace.NoLayer, params.Get(headName), nil),
	}
	if c.Variant.ScaledEmbedding {
		n.embeddingScale = float32(math.Sqrt(float64(c.Width)))
	}
	unit := swiGLU
	if c.Variant.GELU {
		unit = geGLU
	}
	for layer := range n.blocks {
		b := &n.blocks[layer]
		b.attention, b.rotary, b.unit = newAttention(c, layer), c.Variant.rotary(layer), unit
		for i, tensor := range c.norms() {
			if tensor.name != "" {
				*b.norms()[i] = newNorm(tensor.path(layer), layer)
			}
		}
		for i, m := range c.modules() {
			path, linear := m.path(layer), b.projections()[i]
			*linear = nn.NewLinear(m.name, layer, params.Get(path+weightSuffix), params.Get(path+biasSuffix))
			if c.adapted(m) {
				linear.Adapter = &nn.Adapter{
					A: params.Get(path + loraASuffix), B: params.Get(path + loraBSuffix),
					Scale: float32(c.LoRA.Alpha / float64(c.LoRA.Rank)),
				}
				linear.Adapter.Allocate(arena, plan, c.LoRA.Rank)
			}
		}
	}
	return n
}

// forward leaves the last block's output for the pass's tokens in w.stream.
func (n *network) forward(t *nn.Thread, w *workspace) {
	for i, end := t.Share(len(w.tokens)); i < end; i++ {
		n.embedding.Matrix.ReadRow(w.stream.Row(i), int(w.tokens[i]))
		if n.Variant.ScaledEmbedding {
			kernel.Rescale(w.stream.Row(i), n.embeddingScale, 0)
		}
	}
	t.Sync()
	t.Count(len(w.tokens), n.Width, 0, 2)
	t.Lap("embedding", optrace.NoLayer, optrace.Embedding)

	for layer := range n.blocks {
		a := &w.layers[layer]
		if !t.Train && !w.cached {
			a = &w.layers[0] // nothing is kept, so stay in the same cache lines
		}
		n.blocks[layer].forward(t, w, a)
		if t.Train && layer < len(w.stashes) {
			w.stashes[layer].save(t, len(w.tokens), layer)
		}
	}
}

// backward takes the gradient of the last block's output in w.dStream.
func (n *network) backward(t *nn.Thread, w *workspace) {
	for layer := n.Layers - 1; layer >= 0; layer-- {
		b, a := &n.blocks[layer], &w.layers[layer]
		if layer < len(w.stashes) {
			w.stashes[layer].restore(t, len(w.tokens), layer)
		}
		if layer < w.recomputed {
			b.recompute(t, w, a)
		}
		b.backward(t, w, a)
	}
	if n.embedding.Trained() {
		// Tokens repeat, so threads share the columns and not the rows.
		gradient := t.Gradient(n.embedding)
		start, end := t.Share(n.Width)
		for i, token := range w.tokens {
			kernel.Axpy(gradient.Row(int(token))[start:end], n.embeddingScale, w.dStream.Row(i)[start:])
		}
		t.Sync()
		t.Count(len(w.tokens), n.Width, 1, 3)
		t.Lap("embedding backward", optrace.NoLayer, optrace.Embedding)
		t.Done(n.embedding)
	}
}
