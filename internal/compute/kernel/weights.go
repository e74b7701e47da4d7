package kernel

import "github.com/swarm/swarm/internal/compute/raw"

// Weights is the right factor of a product, in any Format. A product converts
// it strip by strip as it goes, unless Pack has done so beforehand.
type Weights struct {
	Rows, Cols int

	data                 []byte
	format               Format
	rowStride, colStride int // One is 1. The other counts elements, or bytes if the format is quantized.
	packed               []float32
	rounded              bool // The packed form is for [Thread.MatMulRounded].
}

// NewWeights views data as rows laid end to end.
func NewWeights(data []byte, format Format, rows, cols int) Weights {
	w := Weights{Rows: rows, Cols: cols, data: data[:rows*format.RowBytes(cols)], format: format, rowStride: cols, colStride: 1}
	if format.isQuantized() {
		w.rowStride = format.RowBytes(cols)
	}
	return w
}

// Slice returns the rows from start to end, not packed. They must be laid end to end.
func (w *Weights) Slice(start, end int) Weights {
	return NewWeights(w.data[start*w.format.RowBytes(w.Cols):], w.format, end-start, w.Cols)
}

// Weights views m as a right factor.
func (m *Matrix) Weights() Weights {
	m.check()
	return Weights{Rows: m.Rows, Cols: m.Cols, data: raw.Bytes(m.Data), rowStride: m.RowStride, colStride: m.ColStride}
}

// T returns the transpose, not packed.
func (w Weights) T() Weights {
	return Weights{Rows: w.Cols, Cols: w.Rows, data: w.data, format: w.format, rowStride: w.colStride, colStride: w.rowStride}
}

// ReadRow converts row i into dst.
func (w *Weights) ReadRow(dst []float32, i int) {
	if i < 0 || i >= w.Rows {
		panic("kernel: row out of range")
	}
	w.read(dst[:w.Cols], w.Cols, i, 0, 1, w.Cols)
}

// from returns the stored bytes from element (i, j) on, in a format of floats.
func (w *Weights) from(i, j int) []byte {
	return w.data[(i*w.rowStride+j*w.colStride)*w.format.size():]
}

// read converts the rows by cols elements from (i, j) on into dst.
func (w *Weights) read(dst []float32, dstRow, i, j, rows, cols int) {
	dst = dst[:(rows-1)*dstRow+cols]
	if w.format.isQuantized() {
		w.readQuantized(dst, dstRow, i, j, rows, cols)
		return
	}
	if w.colStride == 1 {
		formats[w.format].widen(dst, w.from(i, j), dstRow, w.rowStride, rows, cols)
		return
	}
	lanes := implementations[active].lanes
	wholeRows, wholeCols := rows&-lanes, cols&-lanes
	formats[w.format].transpose(dst, w.from(i, j), dstRow, w.colStride, wholeCols, wholeRows)
	if wholeCols < cols {
		w.format.transposeGo(dst[wholeCols:], w.from(i, j+wholeCols), dstRow, w.colStride, cols-wholeCols, rows)
	}
	if wholeRows < rows {
		w.format.transposeGo(dst[wholeRows*dstRow:], w.from(i+wholeRows, j), dstRow, w.colStride, wholeCols, rows-wholeRows)
	}
}

// packStrip is read with each row padded by zeros to whole vectors.
func (w *Weights) packStrip(dst []float32, i, j, rows, cols int) {
	width := padded(cols)
	if width != cols {
		clear(dst[:rows*width])
	}
	w.read(dst, width, i, j, rows, cols)
}

func padded(cols int) int {
	lanes := implementations[active].lanes
	return (cols + lanes - 1) & -lanes
}

// PackedLen returns the floats that packing a matrix of this size may take.
func PackedLen(rows, cols int) int { return rows * roundUp(cols, MaxLanes) }

// Reserve gives w room for its packed form, of PackedLen floats. From then on
// products read that form, and so see the data as of the last Pack.
func (w *Weights) Reserve(room []float32) { w.packed = room[:PackedLen(w.Rows, w.Cols)] }

// packedStrip returns the packed form from the strip of rows at (i, j) on.
// Strips lie in the order in which a product visits them.
func (w *Weights) packedStrip(i, j, rows int) []float32 { return w.packed[i*padded(w.Cols)+j*rows:] }

// Pack refreshes the packed form, if room has been reserved for one.
func (w *Weights) Pack() {
	if w.packed == nil {
		return
	}
	w.rounded = false
	depth, panel := evenPart(w.Rows, maxDepth), implementations[active].panel
	for i := 0; i < w.Rows; i += depth {
		rows := min(depth, w.Rows-i)
		for j := 0; j < w.Cols; j += panel {
			w.packStrip(w.packedStrip(i, j, rows), i, j, rows, min(panel, w.Cols-j))
		}
	}
}

// Copy sets dst, whose ColStride is 1, to src, which may be a transpose.
func Copy(dst, src Matrix) {
	w := src.Weights()
	w.read(dst.Data, dst.RowStride, 0, 0, src.Rows, src.Cols)
}

// Size returns the bytes that the matrix takes as it is stored.
func (w *Weights) Size() int { return len(w.data) }
