package llama

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// loss scores w.stream against the targets and, in training, sets w.dStream.
// Only scored rows go through the head, a piece at a time, so that a large
// vocabulary's logits never exist all at once.
func (n *network) loss(t *nn.Thread, w *workspace) {
	rows := len(w.tokens)
	if t.Train {
		for i, end := t.Share(rows); i < end; i++ {
			clear(w.dStream.Row(i))
			clear(w.dNormed.Row(i))
		}
	}
	n.finalNorm.forward(t, w, w.normed.Top(rows), w.stream, kernel.Matrix{})

	pieces := (len(w.targets) + w.logits.Rows - 1) / w.logits.Rows
	for piece := range pieces {
		n.score(t, w, w.targets[piece*len(w.targets)/pieces:(piece+1)*len(w.targets)/pieces])
	}
	if !t.Train {
		return
	}
	if !n.Tied {
		n.head.Done(t)
	}
	n.finalNorm.backward(t, w, w.dStream, w.dNormed.Top(rows), w.stream, kernel.Add)
}

// score takes one piece from w.normed through the head, and back into w.dNormed.
func (n *network) score(t *nn.Thread, w *workspace, targets []target) {
	start, end := t.Share(len(targets))
	for i := start; i < end; i++ {
		copy(w.picked.Row(i), w.normed.Row(targets[i].row))
	}
	t.Sync()
	if n.scoresInChunks() {
		n.scoreInChunks(t, w, targets)
	} else {
		n.scoreWhole(t, w, targets)
	}
	for i := start; i < end && t.Train; i++ {
		copy(w.dNormed.Row(targets[i].row), w.dPicked.Row(i))
	}
	t.Sync()
}

// scoreWhole adds the loss of w.picked to the totals and, in training, sets w.dPicked.
func (n *network) scoreWhole(t *nn.Thread, w *workspace, targets []target) {
	picked, logits := w.picked.Top(len(targets)), w.logits.Top(len(targets))
	n.head.Forward(t, logits, picked, kernel.Set)
	for i, end := t.Share(len(targets)); i < end; i++ {
		t.Totals.Loss += kernel.CrossEntropy(logits.Row(i), targets[i].token)
		t.Totals.Terms++
	}
	t.Sync()
	t.Count(logits.Rows, logits.Cols, kernel.SoftmaxFLOPs, 2)
	t.Lap("cross-entropy", optrace.NoLayer, optrace.Loss)
	if t.Train {
		n.head.Backward(t, w.dPicked.Top(len(targets)), logits, picked, kernel.Set)
	}
}
