package kernel

import "math"

// Pooling passes a gradient to one pixel in four, and ReLU stops half of those or more. So the
// backward pass is no matrix product. It lists the values that have a gradient, and adds up one
// patch for each: of the input for a filter's gradient, and of the filters for the input's.

// A term is a patch, by the place of its first value, and what it is multiplied by.
type term struct {
	offset uint32
	factor float32
}

const (
	// A patch's rows are added in runs of these many floats.
	wideRun, narrowRun = 96, 16

	// listedPixels are listed at a time, which is about as many as have their patches in the first-level cache.
	listedPixels = 64

	// listStride keeps the ends of the filters' lists in different sets of that cache.
	listStride = listedPixels + 8
)

// ConvLists is the scratch space of [Conv.Backward].
type ConvLists struct {
	byFilter []term // It holds a list for each filter, listStride apart.
	counts   []int32
	ofPixel  []term // It holds a list for each of four pixels.
}

// NewConvLists returns room for layers of up to so many filters.
func NewConvLists(filters int) *ConvLists {
	return &ConvLists{make([]term, filters*listStride), make([]int32, filters), make([]term, 5*filters)}
}

// Backward adds to the gradients of the weights and the bias, and sets dx unless it has no
// Data. dy is y's gradient, and is overwritten. dx's border is left with values that mean nothing.
// Unless dx has no Data, In is a multiple of [MaxLanes]; otherwise it may also be up to 5.
func (c *Conv) Backward(dWeight, dBias []float32, dx, dy, x, y Maps, winners []byte, l *ConvLists) {
	c.check(x, y, winners)
	if c.run()%narrowRun != 0 && (dx.Data != nil || c.run() > narrowRun) {
		panic("kernel: a convolution's rows are not whole vectors")
	}
	dWeight = dWeight[:len(c.Weight)]
	ReLUBackward(dy.Data[:y.Len()], y.Data)
	if dx.Data != nil {
		dx.Data = dx.Data[:x.Len()]
		clear(dx.Data)
	}
	listed, rowStep := 0, x.rowStep()
	shifts := [4]uint32{0, uint32(c.In), uint32(rowStep), uint32(rowStep + c.In)}
	for sample := range y.Samples {
		for row := range y.Height {
			at, corner := y.at(sample, row, 0), x.at(sample, 2*row-1, -1)
			for range y.Width {
				live := l.compact(dy.Data[at:][:c.Out])
				l.listByFilter(live, winners[at:], uint32(corner), &shifts)
				if dx.Data != nil {
					c.spread(dx.Data[corner:], rowStep, &shifts, live, winners[at:], l.ofPixel[c.Out:])
				}
				at, corner, listed = at+c.Out, corner+2*c.In, listed+1
				if listed%listedPixels == 0 {
					c.addToFilters(dWeight, dBias, x, l)
				}
			}
		}
	}
	c.addToFilters(dWeight, dBias, x, l)
}

// compact returns the gradients that are not zero, each with its filter as the offset.
// The loop has no branch, since none could be predicted.
func (l *ConvLists) compact(gradients []float32) []term {
	live, n := l.ofPixel[:len(gradients)], 0
	for filter, g := range gradients {
		live[n] = term{uint32(filter), g}
		magnitude := math.Float32bits(g) & math.MaxInt32
		n += int(-magnitude >> 31)
	}
	return live[:n]
}

func (l *ConvLists) listByFilter(live []term, winners []byte, corner uint32, shifts *[4]uint32) {
	lists, counts := l.byFilter, l.counts
	for _, t := range live {
		n := counts[t.offset]
		lists[int(t.offset)*listStride+int(n)] = term{corner + shifts[winners[t.offset]&3], t.factor}
		counts[t.offset] = n + 1
	}
}

// spread adds the filters, each times its gradient, to dx around the pixels that won.
func (c *Conv) spread(dx []float32, rowStep int, shifts *[4]uint32, live []term, winners []byte, lists []term) {
	out, size := c.Out, uint32(KernelSide*c.run())
	ends := [4]int{0, out, 2 * out, 3 * out}
	for _, t := range live {
		winner := winners[t.offset] & 3
		lists[ends[winner]] = term{t.offset * size, t.factor}
		ends[winner]++
	}
	for pixel, end := range ends {
		if terms := lists[pixel*out : end]; len(terms) > 0 {
			addPatches(dx[shifts[pixel]:], c.Weight, terms, c.run()/wideRun, c.run()%wideRun/narrowRun, rowStep, c.run())
		}
	}
}

// addToFilters uses the filters' lists up.
func (c *Conv) addToFilters(dWeight, dBias []float32, x Maps, l *ConvLists) {
	run, rowStep := c.run(), x.rowStep()
	for filter, n := range l.counts[:c.Out] {
		if n == 0 {
			continue
		}
		terms, dst := l.byFilter[filter*listStride:][:n], dWeight[filter*KernelSide*run:]
		l.counts[filter] = 0
		var sum float32
		for _, t := range terms {
			sum += t.factor
		}
		dBias[filter] += sum
		if run >= narrowRun {
			addPatches(dst, x.Data, terms, run/wideRun, run%wideRun/narrowRun, run, rowStep)
			continue
		}
		var padded [KernelSide * narrowRun]float32
		addPatches(padded[:], x.Data, terms, 0, 1, narrowRun, rowStep)
		for i := range KernelSide {
			axpyGo(dst[i*run:], 1, padded[i*narrowRun:][:run])
		}
	}
}

// addPatchesGo adds each term's patch of src to dst. A patch is three rows, of so many wide
// and narrow runs. There is at least one term.
func addPatchesGo(dst, src []float32, terms []term, wide, narrow, dstRow, srcRow int) {
	for _, t := range terms {
		for i := range KernelSide {
			axpyGo(dst[i*dstRow:], t.factor, src[int(t.offset)+i*srcRow:][:wide*wideRun+narrow*narrowRun])
		}
	}
}
