package convnet

import (
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
)

// A workspace is one lane's activations.
type workspace struct {
	view view

	// These hold the pictures and then each convolution's output. The pictures have no gradient and no winners.
	maps, dMaps []kernel.Maps
	winners     [][]byte
	room        []float32
	lists       *kernel.ConvLists

	// These hold each linear layer's input, and then the logits, which are replaced by their gradient.
	values, dValues []kernel.Matrix
}

func (c Config) newWorkspace(arena *nn.Arena, samples int) workspace {
	w := workspace{
		view: view{make([]int, c.Height), make([]int, c.Width)},
		maps: c.maps(samples), dMaps: c.maps(samples), winners: make([][]byte, len(c.Filters)+1),
		lists: kernel.NewConvLists(slices.Max(c.Filters)),
	}
	room := 0
	for i, m := range w.maps {
		w.maps[i].Data = arena.Floats(m.Len())
		if i > 0 {
			w.dMaps[i].Data, w.winners[i] = arena.Floats(m.Len()), arena.Data(int64(m.Len()))
			room = max(room, (&kernel.Conv{Out: m.Channels}).ForwardRoom(w.maps[i-1]))
		}
	}
	w.room = arena.Floats(room)
	for i, width := range c.widths() {
		m := arena.Matrix(samples, width)
		w.values = append(w.values, m)
		if i <= len(c.Hidden) {
			m = arena.Matrix(samples, width)
		}
		w.dValues = append(w.dValues, m)
	}
	return w
}

// resize readies the maps for a pass of so many samples.
func (w *workspace) resize(samples int) {
	if w.maps[0].Samples == samples {
		return
	}
	for i, m := range w.maps {
		w.maps[i], w.dMaps[i].Samples = m.Resize(samples), samples
	}
}
