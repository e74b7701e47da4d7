package kernel

// Maps hold some pictures' activations, in the order row, sample, column, channel, with a
// border of zeros one pixel wide. One column of all the samples is then a matrix, and so are the
// three pixels that a filter's row covers there. A convolution needs no copy of its input.
type Maps struct {
	Data                             []float32
	Samples, Height, Width, Channels int
}

// stride is the distance between two samples' rows.
func (m Maps) stride() int { return Stride((m.Width + 2) * m.Channels) }

// rowStep is the distance between two rows of one sample.
func (m Maps) rowStep() int { return m.Samples * m.stride() }

// Len returns the floats that Data needs. The last few are read, and change no result.
func (m Maps) Len() int { return (m.Height+2)*m.rowStep() + narrowRun }

// at returns the place of a pixel. The border is at -1, and at Height or Width.
func (m Maps) at(sample, y, x int) int {
	return (y+1)*m.rowStep() + sample*m.stride() + (x+1)*m.Channels
}

// Row returns the pixels of one row of a sample.
func (m Maps) Row(sample, y int) []float32 { return m.Data[m.at(sample, y, 0):][:m.Width*m.Channels] }

// Resize returns maps for so many samples, in the same memory, with the border cleared again.
func (m Maps) Resize(samples int) Maps {
	m.Samples = samples
	m.Data = m.Data[:m.Len()]
	clear(m.Data[:m.rowStep()])
	clear(m.Data[(m.Height+1)*m.rowStep():])
	return m
}

// Pooled returns the shape that [Conv.Forward] makes of m, with no Data.
func (m Maps) Pooled(channels int) Maps {
	return Maps{Samples: m.Samples, Height: (m.Height + 1) / 2, Width: (m.Width + 1) / 2, Channels: channels}
}
