package kernel

// KernelSide is the height and width of a filter.
const KernelSide = 3

// A Conv is a 3x3 convolution that keeps the picture's size, a bias, the maximum of each
// 2x2 pixels, and ReLU. A last odd row or column is pooled by itself.
type Conv struct {
	In, Out int       // These count channels. Out is a multiple of [MaxLanes].
	Weight  []float32 // It is shaped (Out, 3, 3, In).
	Bias    []float32
	Packed  []float32 // It is as long as Weight, and is set by [Conv.Pack].
}

// run is the number of weights in one row of a filter.
func (c *Conv) run() int { return KernelSide * c.In }

// strip returns the packed weights of filters' row i, for the panel that starts at filter j.
func (c *Conv) strip(i, j int) (weights []float32, width int) {
	return c.Packed[(i*c.Out+j)*c.run():], min(implementations[active].panel, c.Out-j)
}

// Pack refreshes the form of the weights that Forward reads.
func (c *Conv) Pack() {
	filters := Dense(c.Weight, c.Out, KernelSide*c.run())
	for i := range KernelSide {
		for j := 0; j < c.Out; j += implementations[active].panel {
			strip, width := c.strip(i, j)
			Copy(Dense(strip, c.run(), width), filters.Block(j, i*c.run(), width, c.run()).T())
		}
	}
}

// ForwardRoom returns the floats of scratch space that Forward needs.
func (c *Conv) ForwardRoom(x Maps) int { return x.Height * x.Samples * Stride(2*c.Out) }

func (c *Conv) check(x, y Maps, winners []byte) {
	want := x.Pooled(c.Out)
	if x.Channels != c.In || c.Out%MaxLanes != 0 || len(c.Bias) != c.Out || min(len(c.Weight), len(c.Packed)) < c.Out*KernelSide*c.run() ||
		y.Samples != want.Samples || y.Height != want.Height || y.Width != want.Width || y.Channels != want.Channels ||
		len(x.Data) < x.Len() || min(len(y.Data), len(winners)) < y.Len() {
		panic("kernel: the shapes of a convolution do not match")
	}
}

// Forward sets y, and at the same places of winners, which of its four pixels each value came
// from: 0 to 3, in reading order, and the first if they tie. It works on two columns at a time,
// so the values before pooling never leave the cache.
func (c *Conv) Forward(y Maps, winners []byte, x Maps, room []float32) {
	c.check(x, y, winners)
	room, stride := room[:c.ForwardRoom(x)], Stride(2*c.Out)
	for column := range y.Width {
		right := 0
		c.convolve(room, stride, x, 2*column)
		if 2*column+1 < x.Width {
			right = c.Out
			c.convolve(room[right:], stride, x, 2*column+1)
		}
		for row := range y.Height {
			at, below := y.at(0, row, column), min(x.Height-1-2*row, 1)*x.Samples*stride
			pool(y.Data[at:], winners[at:], room[2*row*x.Samples*stride:], c.Bias, x.Samples, y.stride(), stride, right, below)
		}
	}
}

// convolve computes one column of all samples. It leaves out the products with the border.
func (c *Conv) convolve(dst []float32, stride int, x Maps, column int) {
	left, right := max(column-1, 0), min(column+2, x.Width)
	skipped, depth := (left-column+1)*c.In, (right-left)*c.In
	part := evenPart(depth, maxDepth)
	for j := 0; j < c.Out; j += implementations[active].panel {
		mode := Set
		for _, i := range [...]int{1, 0, 2} { // The middle row reaches every pixel, so it is the one to overwrite.
			top, bottom := max(1-i, 0), min(x.Height+1-i, x.Height)
			strip, width := c.strip(i, j)
			for p := 0; p < depth && top < bottom; p += part {
				a := Matrix{x.Data[x.at(0, top+i-1, left)+p:], (bottom - top) * x.Samples, min(part, depth-p), x.stride(), 1}
				b := strip[(skipped+p)*width:]
				floatSweeps.multiplyStrip(dst[top*x.Samples*stride+j:], stride, &a, b, width, width, b[a.Cols*width:], mode)
				mode = Add
			}
		}
	}
}

func poolGo(y []float32, winners []byte, x, bias []float32, rows, yRow, xRow, right, below int) {
	for i := range rows {
		for j, b := range bias {
			at := i*xRow + j
			best, winner := x[at], 0
			for other, offset := range [...]int{right, below, below + right} {
				if v := x[at+offset]; v > best {
					best, winner = v, other+1
				}
			}
			y[i*yRow+j], winners[i*yRow+j] = max(best+b, 0), byte(winner)
		}
	}
}
