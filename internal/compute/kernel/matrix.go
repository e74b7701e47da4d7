package kernel

import "unsafe"

// A Matrix is a view: element (i, j) is Data[i*RowStride+j*ColStride]. One of
// the strides is 1.
type Matrix struct {
	Data                 []float32
	Rows, Cols           int
	RowStride, ColStride int
}

// Dense views data as rows laid end to end.
func Dense(data []float32, rows, cols int) Matrix {
	return Matrix{data[:rows*cols], rows, cols, cols, 1}
}

var one = []float32{1}

// Ones returns a row of n ones that takes no memory. As the left factor of a
// product it adds up the rows of the right one; its transpose repeats a row.
func Ones(n int) Matrix { return Matrix{one, 1, n, 1, 0} }

// T returns the transpose.
func (m Matrix) T() Matrix { return Matrix{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride} }

// Row returns row i of a matrix whose ColStride is 1.
func (m *Matrix) Row(i int) []float32 { return m.Data[i*m.RowStride:][:m.Cols] }

// Block returns the rows by cols elements from (i, j) on.
func (m Matrix) Block(i, j, rows, cols int) Matrix {
	return Matrix{m.Data[i*m.RowStride+j*m.ColStride:], rows, cols, m.RowStride, m.ColStride}
}

// Slice returns the rows from start to end, which may be none.
func (m Matrix) Slice(start, end int) Matrix {
	if start == end {
		return m.Top(0)
	}
	return m.Block(start, 0, end-start, m.Cols)
}

// Top returns the first rows.
func (m Matrix) Top(rows int) Matrix {
	m.Rows = rows
	return m
}

// check panics if m is not what the assembly takes it for.
func (m *Matrix) check() {
	if m.RowStride != 1 && m.ColStride != 1 {
		panic("kernel: a matrix needs contiguous rows or columns")
	}
	if last := (m.Rows-1)*m.RowStride + (m.Cols-1)*m.ColStride; last < 0 || last >= len(m.Data) {
		panic("kernel: a matrix reaches past its data")
	}
}

// alike panics unless the matrices have one shape and layout, with contiguous
// rows. It reports whether they have any.
func alike(first *Matrix, others ...*Matrix) bool {
	if first.Rows == 0 {
		return false
	}
	first.check()
	for _, m := range others {
		if m.Rows != first.Rows || m.Cols != first.Cols || m.RowStride != first.RowStride || m.ColStride != 1 || first.ColStride != 1 {
			panic("kernel: matrices differ in shape or layout")
		}
		m.check()
	}
	return true
}

// Floats returns n zeros that start on a cache line.
func Floats(n int) []float32 {
	const line = 64
	s := make([]float32, n+line/4)
	skip := int(-uintptr(unsafe.Pointer(&s[0])) % line / 4)
	return s[skip : skip+n : skip+n]
}

// Stride returns a good RowStride for rows of cols values: an odd number of
// cache lines, which spreads a column over all the sets of a cache.
func Stride(cols int) int { return roundUp(cols, MaxLanes) | MaxLanes }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

func ceilDiv(n, d int) int { return (n + d - 1) / d }
