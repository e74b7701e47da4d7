package optim

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/train/muon"
)

// Muon's settings were fitted to small Llamas; docs/training.md says on what.
const (
	muonMomentum = 0.85

	// What Muon leaves to AdamW moves at these multiples of the learning rate.
	tableRate, vectorRate = 2.0, 6.0

	// At vectorRate, a convolution's bias soon shuts its ReLU for every picture.
	convolutionBiasRate = 0.6
)

// muon moves hidden matrices along their orthogonalised momentum, and the rest by AdamW.
func (o *Optimizer) muon(u update) {
	switch span := o.spans[u.tensor]; {
	case !o.hidden[u.tensor]:
		boost := tableRate
		if len(o.layout[u.tensor].Shape) < 2 {
			boost = vectorRate
			if u.tensor > 0 && len(o.layout[u.tensor-1].Shape) > 2 {
				boost = convolutionBiasRate
			}
		}
		o.adam(u, boost, cmp.Or(u.Momentum, muonMomentum), 0.95)
	case u.start == span.Start:
		m := o.matrix(u.Step, u.tensor)
		o.orthogonal.Step(m.Weights, m.Momentum, m.Gradient, m.Rows, m.Cols, muonSettings(u.Step))
	}
}

func muonSettings(step Step) muon.Settings {
	return muon.Settings{Rate: step.Rate, GradScale: step.Scale, Momentum: cmp.Or(step.Momentum, muonMomentum), WeightDecay: weightDecay, Method: muon.Rational}
}

// matrix returns a tensor as a matrix with a row for each index of its first dimension.
func (o *Optimizer) matrix(step Step, tensor int) muon.Tensor {
	start, end, rows := o.spans[tensor].Start, o.spans[tensor].End, o.layout[tensor].Shape[0]
	return muon.Tensor{Weights: step.Weights[start:end], Momentum: o.first[start:end], Gradient: step.Gradient[start:end], Rows: rows, Cols: (end - start) / rows}
}

var (
	embeddingName = regexp.MustCompile(`(?i)emb|\bw[tp]e\b`)
	headName      = regexp.MustCompile(`\blm_head\b`)
)

// hiddenMatrices says which trained tensors are matrices within a model, and not its
// tables of embeddings or its output layer, whose rows are unrelated to each other. A
// model with no head by name, and no tied tensor, is taken to end with its output layer.
func hiddenMatrices(layout engine.Layout) []bool {
	hidden := make([]bool, len(layout))
	hasHead := slices.ContainsFunc(layout, func(t engine.Tensor) bool { return len(t.Ties) > 0 || headName.MatchString(t.Name) })
	for i, t := range slices.Backward(layout) {
		if len(t.Shape) < 2 {
			continue
		}
		hidden[i] = hasHead && t.Role == engine.Trained && len(t.Ties) == 0 && t.Shape[0] > 1 && t.Len() > t.Shape[0] &&
			!embeddingName.MatchString(t.Name) && !headName.MatchString(t.Name)
		hasHead = true
	}
	return hidden
}
