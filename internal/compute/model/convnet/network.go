package convnet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/optrace"
)

// network implements [nn.Model]. A lane's first thread does all but the linear layers' products.
type network struct {
	Config
	convolutions []*convolution
	linears      []nn.Linear
	lanes        []workspace
	seed         uint64    // It is the task's.
	logits       []float32 // If not nil, it takes each sample's scores by its Number.
}

type convolution struct {
	kernel.Conv
	weight, bias *nn.Param
}

func newNetwork(arena *nn.Arena, c Config, params *nn.Params) *network {
	n, spans := &network{Config: c}, params.Layout.Spans()
	for i := 0; i < len(params.Layout); i += 2 {
		weight, bias := params.Get(params.Layout[i].Name), params.Get(params.Layout[i+1].Name)
		if i/2 >= len(c.Filters) {
			n.linears = append(n.linears, nn.NewLinear("linear", i/2, weight, bias))
			continue
		}
		filters := params.Weights[spans[i].Start:spans[i].End]
		conv := &convolution{kernel.Conv{In: weight.Matrix.Cols, Out: c.Filters[i/2], Weight: filters, Bias: bias.Vector, Packed: arena.Floats(len(filters))}, weight, bias}
		weight.Pack = conv.Pack
		n.convolutions = append(n.convolutions, conv)
	}
	return n
}

func (n *network) Rows(s *engine.Sample) (int, error) {
	if values := cmp.Or(len(s.Features), len(s.Bytes)); values != n.Inputs() {
		return 0, fmt.Errorf("it has %d values; the convnet takes %d", values, n.Inputs())
	}
	if s.Label < 0 || int(s.Label) >= n.Classes {
		return 0, fmt.Errorf("its label is %d; the convnet has %d classes", s.Label, n.Classes)
	}
	return 1, nil
}

func (n *network) Pass(t *nn.Thread, samples []*engine.Sample) {
	w := &n.lanes[t.Group]
	if t.Rank == 0 {
		n.load(t, w, samples)
		n.convolve(t, w)
	}
	t.Sync()
	n.classify(t, w, samples)
	if t.Train {
		n.classifyBackward(t, w, len(samples))
		n.convolveBackward(t, w)
	}
}

func (n *network) load(t *nn.Thread, w *workspace, samples []*engine.Sample) {
	var augment Augment
	if t.Train {
		augment = n.Augment
	}
	w.resize(len(samples))
	for i, s := range samples {
		w.view.draw(augment, n.seed, s.Number)
		if len(s.Features) > 0 {
			load(w.maps[0], i, s.Features, w.view, n.Mean, 1/n.Std)
		} else {
			load(w.maps[0], i, s.Bytes, w.view, n.Mean, 1/n.Std)
		}
	}
	t.Count(len(samples), n.Inputs(), 2, 2)
	t.Lap("standardize", optrace.NoLayer, optrace.Elementwise)
}

// convolve takes the pictures to the first linear layer's input.
func (n *network) convolve(t *nn.Thread, w *workspace) {
	for l, conv := range n.convolutions {
		conv.Forward(w.maps[l+1], w.winners[l+1], w.maps[l], w.room)
		count(t, w.maps[l], 2*len(conv.Weight))
		t.Lap("conv", l, optrace.MatMul)
	}
	last := w.maps[len(n.convolutions)]
	for sample := range last.Samples {
		clear(w.values[0].Row(sample))
	}
	n.eachPixel(last, w.values[0], func(pixel []float32, share float32, features []float32) { kernel.Axpy(features, share, pixel) })
}

// count notes so many FLOPs for each pixel of x.
func count(t *nn.Thread, x kernel.Maps, flops int) {
	t.Count(x.Samples, x.Height*x.Width, flops, 2*x.Channels)
}

// eachPixel calls use with each pixel of the last maps, the features that it adds to, and its share in those.
func (n *network) eachPixel(m kernel.Maps, features kernel.Matrix, use func(pixel []float32, share float32, features []float32)) {
	share, step := float32(1), m.Channels
	if n.Averaged {
		share, step = 1/float32(m.Height*m.Width), 0
	}
	for sample := range m.Samples {
		for y := range m.Height {
			for x := range m.Width {
				use(m.Row(sample, y)[x*m.Channels:][:m.Channels], share, features.Row(sample)[(y*m.Width+x)*step:][:m.Channels])
			}
		}
	}
}

// classify runs the linear layers and the loss.
func (n *network) classify(t *nn.Thread, w *workspace, samples []*engine.Sample) {
	rows := len(samples)
	for l := range n.linears {
		y := w.values[l+1].Top(rows)
		n.linears[l].Forward(t, y, w.values[l].Top(rows), kernel.Set)
		for i, end := t.Share(rows); i < end && l < len(n.Hidden); i++ {
			kernel.ReLU(y.Row(i))
		}
		t.Sync()
	}
	for i, end := t.Share(rows); i < end; i++ {
		row, label := w.values[len(n.linears)].Row(i), int(samples[i].Label)
		if n.logits != nil {
			copy(n.logits[samples[i].Number*int64(n.Classes):], row)
		}
		if slices.Index(row, slices.Max(row)) == label {
			t.Totals.Correct++
		}
		if t.Train {
			t.Totals.Loss += smoothedCrossEntropy(row, label, n.Smoothing)
		} else {
			t.Totals.Loss += kernel.CrossEntropy(row, label)
		}
		t.Totals.Terms++
		t.Totals.Classified++
	}
	t.Sync()
	t.Count(rows, n.Classes, kernel.SoftmaxFLOPs, 2)
	t.Lap("cross-entropy", optrace.NoLayer, optrace.Loss)
}

// smoothedCrossEntropy is [kernel.CrossEntropy] with that share of the label spread over all classes.
func smoothedCrossEntropy(logits []float32, label int, share float32) float64 {
	each := share / float32(len(logits))
	extra := share * logits[label]
	for _, logit := range logits {
		extra -= each * logit
	}
	loss := kernel.CrossEntropy(logits, label)
	for class := range logits {
		logits[class] -= each
	}
	logits[label] += share
	return loss + float64(extra)
}

func (n *network) classifyBackward(t *nn.Thread, w *workspace, rows int) {
	for l := range slices.Backward(n.linears) {
		x, dx := w.values[l].Top(rows), w.dValues[l].Top(rows)
		n.linears[l].Backward(t, dx, w.dValues[l+1].Top(rows), x, kernel.Set)
		n.linears[l].Done(t)
		for i, end := t.Share(rows); i < end && l > 0; i++ {
			kernel.ReLUBackward(dx.Row(i), x.Row(i))
		}
		t.Sync()
	}
}

func (n *network) convolveBackward(t *nn.Thread, w *workspace) {
	if t.Rank == 0 {
		n.eachPixel(w.dMaps[len(n.convolutions)], w.dValues[0], func(pixel []float32, share float32, features []float32) {
			clear(pixel)
			kernel.Axpy(pixel, share, features)
		})
	}
	for l, conv := range slices.Backward(n.convolutions) {
		dWeight, dBias := t.Gradient(conv.weight), t.Gradient(conv.bias)
		if t.Rank == 0 {
			conv.Backward(dWeight.Data, dBias.Data, w.dMaps[l], w.dMaps[l+1], w.maps[l], w.maps[l+1], w.winners[l+1], w.lists)
		}
		t.Sync()
		count(t, w.maps[l], min(l+1, 2)*len(conv.Weight)/4) // About an eighth of the values have a gradient.
		t.Lap("conv backward", l, optrace.MatMul)
		t.Done(conv.weight)
		t.Done(conv.bias)
	}
}
