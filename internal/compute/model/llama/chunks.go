package llama

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// chunkTokens is how much of the vocabulary a frozen head takes at once. Those rows of the
// head, and their logits, stay in cache from the forward product to the backward one.
const chunkTokens = 512

// scoresInChunks reports whether the loss never holds a whole row of logits. A trained head
// cannot do without one, since its gradient needs the finished softmax.
func (c Config) scoresInChunks() bool { return c.frozen() && c.Vocab > chunkTokens }

// A tally is one row's softmax over the chunks so far.
type tally struct {
	logSum float64 // of the exponentials
	logit  float32 // the target's

	// The shares of that sum which come from the earlier chunks, and from the latest.
	earlier, latest float32
}

// scoreInChunks sets w.dPicked from w.picked, as scoreWhole does.
//
// A row's gradient is the mean of the head's rows under the softmax, less the target's row.
// The mean is kept up to date as chunks come. It leaves the target out until the end, since
// a sure prediction's gradient would be lost in the rounding of two nearly equal rows.
func (n *network) scoreInChunks(t *nn.Thread, w *workspace, targets []target) {
	rows := len(targets)
	start, end := t.Share(rows)
	for i := start; i < end; i++ {
		w.tallies[i] = tally{logSum: math.Inf(-1)}
		if t.Train {
			clear(w.dPicked.Row(i))
		}
	}
	for first := 0; first < n.Vocab; first += chunkTokens {
		logits := w.logits.Block(0, 0, rows, min(chunkTokens, n.Vocab-first))
		n.head.ForwardPart(t, logits, w.picked.Top(rows), first)
		for i := start; i < end; i++ {
			w.tallies[i].add(logits.Row(i), targets[i].token-first)
		}
		t.Sync()
		t.Count(rows, logits.Cols, kernel.SoftmaxFLOPs, 2)
		t.Lap("cross-entropy", optrace.NoLayer, optrace.Loss)
		if !t.Train {
			continue
		}
		n.head.BackwardPart(t, w.dChunk.Top(rows), logits, first)
		for i := start; i < end; i++ {
			kernel.Rescale(w.dPicked.Row(i), w.tallies[i].earlier, leastGradient)
			kernel.Axpy(w.dPicked.Row(i), w.tallies[i].latest, w.dChunk.Row(i))
		}
	}
	for i := start; i < end; i++ {
		loss := w.tallies[i].logSum - float64(w.tallies[i].logit)
		t.Totals.Loss += loss
		t.Totals.Terms++
		if t.Train {
			n.head.Weight.Matrix.ReadRow(w.dChunk.Row(i), targets[i].token)
			kernel.Axpy(w.dPicked.Row(i), float32(math.Expm1(-loss)), w.dChunk.Row(i))
		}
	}
}

// These keep the mean out of subnormal numbers.
const (
	leastGradient = 1e-20
	leastLogShare = -30
)

// add takes in a chunk's logits, and replaces them by their own softmax. If the target is
// among them, its place is left zero.
func (s *tally) add(logits []float32, target int) {
	found := target >= 0 && target < len(logits)
	if found {
		s.logit = logits[target]
	}
	before, chunk := s.logSum, kernel.Softmax(logits)
	if found {
		logits[target] = 0
	}
	s.logSum = max(before, chunk) + math.Log1p(math.Exp(-math.Abs(before-chunk)))
	share := func(logPart float64) float32 { return float32(math.Exp(max(logPart-s.logSum, leastLogShare))) }
	s.earlier, s.latest = share(before), share(chunk)
}
