package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

// A workspace is one lane's memory. Its matrices have a row for each token of
// the longest pass, whose samples lie end to end with no padding.
type workspace struct {
	// The pass in hand.
	tokens    []int32
	positions []int // each token's row of angles
	sequences []sequence
	targets   []target
	past      int // keys and values that are there from earlier passes

	layers     []activations
	stashes    []stash // for all layers but the last, or for none
	recomputed int     // the first layers, whose activations the next one overwrites
	cached     bool    // each layer has its own keys and values, which outlive a pass

	stream, normed   kernel.Matrix // (rows, width)
	dStream, dNormed kernel.Matrix
	hidden           kernel.Matrix // (rows, feed-forward): the gated unit's output, or its gradient
	dRaw             kernel.Matrix // (rows, width): the gradient of rawO or rawDown
	dMixed           kernel.Matrix
	dq, dk, dv       kernel.Matrix

	// One piece of the loss.
	picked, dPicked kernel.Matrix // (piece, width)
	logits          kernel.Matrix // (piece, the vocabulary or a chunk of it)
	dChunk          kernel.Matrix // (piece, width): one chunk's part of dPicked
	tallies         []tally       // by row, if the head works in chunks

	shared
}

// shared is the memory that all lanes have in common.
type shared struct {
	angles  []kernel.Matrix    // by [rotary]: (positions, head size)
	scratch []kernel.Attention // by thread
	gains   kernel.Matrix      // a row for each thread, if norms have an offset
}

func (c Config) newShared(arena *nn.Arena, threads, positions, keys int) shared {
	s := shared{angles: c.newAngles(arena, positions), scratch: c.newScratch(arena, threads, keys)}
	if c.Variant.NormOffset {
		s.gains = arena.Matrix(len(s.scratch), max(c.Width, c.HeadDim))
	}
	return s
}

// A sequence is the rows of one sample.
type sequence struct{ start, rows int }

// A target is the token that a row is scored on.
type target struct{ row, token int }

// activations are what one block's backward pass needs. Norms' outputs, SwiGLU's
// and attention's scores are cheaper to compute again than to fetch.
type activations struct {
	input, middle kernel.Matrix // (rows, width): the stream before each norm
	q, mixed      kernel.Matrix // (rows, heads * head size); q is rotated
	k, v          kernel.Matrix // (rows, key-value heads * head size); k is rotated
	softmax       kernel.Matrix // (heads, 2 * rows): attention's statistics
	gate, up      kernel.Matrix // (rows, feed-forward)

	// These are projections' outputs before their norms, and empty where there is no such norm.
	rawQ, rawK, rawO, rawDown kernel.Matrix
}

func (c Config) newActivations(arena *nn.Arena, rows int) activations {
	q, kv := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	a := activations{
		input: arena.Matrix(rows, c.Width), middle: arena.Matrix(rows, c.Width),
		q: arena.Matrix(rows, q), mixed: arena.Matrix(rows, q),
		k: arena.Matrix(rows, kv), v: arena.Matrix(rows, kv),
		softmax: arena.Matrix(c.Heads, 2*rows),
		gate:    arena.Matrix(rows, c.FeedForward), up: arena.Matrix(rows, c.FeedForward),
	}
	if c.Variant.HeadNorms {
		a.rawQ, a.rawK = arena.Matrix(rows, q), arena.Matrix(rows, kv)
	}
	if c.Variant.OutputNorms {
		a.rawO, a.rawDown = arena.Matrix(rows, c.Width), arena.Matrix(rows, c.Width)
	}
	return a
}

// newWorkspace returns what a forward pass needs, with one set of activations
// for all layers.
func (c Config) newWorkspace(arena *nn.Arena, rows, piece, logits int) *workspace {
	w := &workspace{
		stream: arena.Matrix(rows, c.Width), normed: arena.Matrix(rows, c.Width), hidden: arena.Matrix(rows, c.FeedForward),
		picked: arena.Matrix(piece, c.Width), logits: arena.Matrix(piece, logits),
	}
	a := c.newActivations(arena, rows)
	for range c.Layers {
		w.layers = append(w.layers, a)
	}
	return w
}

// addBackward adds what training needs. The recomputed layers, fewer than all,
// keep only their input and share the rest with the layer after them.
func (c Config) addBackward(arena *nn.Arena, w *workspace, p plan) {
	like := func(m kernel.Matrix) kernel.Matrix { return arena.Matrix(m.Rows, m.Cols) }
	a := w.layers[0]
	w.dStream, w.dNormed, w.dPicked = like(w.stream), like(w.normed), like(w.picked)
	w.dMixed, w.dq, w.dk, w.dv = like(a.mixed), like(a.q), like(a.k), like(a.v)
	if c.Variant.OutputNorms {
		w.dRaw = like(w.stream)
	}
	if c.scoresInChunks() {
		w.dChunk = like(w.picked)
	}
	w.recomputed = p.recomputed
	for layer := 1; layer < c.Layers; layer++ {
		if p.stashes {
			w.stashes = append(w.stashes, newStash(arena, &a, layer-1 < p.recomputed))
		}
		switch {
		case p.stashes && layer > p.recomputed:
			w.layers[layer].softmax = like(a.softmax)
		case p.stashes:
		case layer <= p.recomputed:
			w.layers[layer].input = like(a.input)
		default:
			w.layers[layer] = c.newActivations(arena, w.stream.Rows)
		}
	}
}

// begin empties the pass.
func (w *workspace) begin() {
	w.tokens, w.positions, w.sequences, w.targets = w.tokens[:0], w.positions[:0], w.sequences[:0], w.targets[:0]
}

// add appends a sequence to the pass.
func (w *workspace) add(tokens []int32) {
	w.sequences = append(w.sequences, sequence{len(w.tokens), len(tokens)})
	w.tokens = append(w.tokens, tokens...)
	for i := range tokens {
		w.positions = append(w.positions, i)
	}
}
