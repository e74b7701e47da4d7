package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// A network is the model's tensors, arranged in layers.
type network struct {
	Config
	embedding *nn.Param
	blocks    []block
	finalNorm norm
	head      nn.Linear
}

func (c Config) newNetwork(arena *nn.Arena, params *nn.Params, plan nn.Plan) *network {
	newNorm := func(name string, layer int) norm { return norm{params.Get(name), float32(c.NormEps), layer} }
	n := &network{
		Config:    c,
		embedding: params.Get(embeddingName),
		blocks:    make([]block, c.Layers),
		finalNorm: newNorm(finalNormName, optrace.NoLayer),
		head:      nn.NewLinear("lm_head", optrace.NoLayer, params.Get(headName), nil),
	}
	for layer := range n.blocks {
		b := &n.blocks[layer]
		b.attention = newAttention(c, layer)
		b.attentionNorm = newNorm(blockPrefix(layer)+attentionNormName, layer)
		b.mlpNorm = newNorm(blockPrefix(layer)+mlpNormName, layer)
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
			kernel.Axpy(gradient.Row(int(token))[start:end], 1, w.dStream.Row(i)[start:])
		}
		t.Sync()
		t.Count(len(w.tokens), n.Width, 1, 3)
		t.Lap("embedding backward", optrace.NoLayer, optrace.Embedding)
		t.Done(n.embedding)
	}
}
