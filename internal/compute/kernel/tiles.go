package kernel

// multiplyStrip computes cols columns of c, in whole vectors, from a and the
// rows of b that lie bStep apart. Meanwhile it fetches next into the cache.
func (k *sweepKinds) multiplyStrip(c []float32, cRow int, a *Matrix, b []float32, bStep, cols int, next []float32, mode Mode) {
	// Two tiles of four rows are faster than one of six and two of one.
	sixes := a.Rows / 6
	if rest := a.Rows % 6; sixes > 0 && (rest == 2 || rest == 3) {
		sixes--
	}
	fours, ones := (a.Rows-6*sixes)/4, (a.Rows-6*sixes)%4

	sweeps, aStride := &k.plain, a.RowStride
	if a.ColStride != 1 {
		sweeps, aStride = &k.transposed, a.ColStride
	}
	lanes, panel := implementations[active].lanes, implementations[active].panel
	for j := 0; j < cols; {
		sweep, width := sweeps.vector, lanes
		if cols-j >= panel {
			sweep, width = sweeps.panel, panel
		} else if cols-j >= 2*lanes {
			sweep, width = sweeps.pair, 2*lanes
		}
		sweep(c[j:], a.Data, b[j:], next, cRow, aStride, bStep, a.Cols, sixes, fours, ones, int(mode))
		j += width
	}
}

// A sweep computes a few columns of c, for so many tiles of six rows, four and
// one. The other stride of a is 1.
type sweep func(c, a, b, next []float32, cRow, aStride, bStep, depth, sixes, fours, ones, add int)

// sweeps holds a sweep for each width: a panel, two vectors and one.
type sweeps struct{ panel, pair, vector sweep }

// sweepKinds holds the sweeps for each layout of a.
type sweepKinds struct{ plain, transposed sweeps }

var (
	floatSweeps = sweepKinds{
		sweeps{multiplyPanel, multiplyPair, multiplyVector},
		sweeps{multiplyPanelT, multiplyPairT, multiplyVectorT},
	}

	multiplyPanelGo, multiplyPairGo, multiplyVectorGo    = sweepGo(16, false), sweepGo(8, false), sweepGo(4, false)
	multiplyPanelTGo, multiplyPairTGo, multiplyVectorTGo = sweepGo(16, true), sweepGo(8, true), sweepGo(4, true)
)

func sweepGo(width int, transposed bool) sweep {
	return func(c, a, b, _ []float32, cRow, aStride, bStep, depth, sixes, fours, ones, add int) {
		aRow, aStep := aStride, 1
		if transposed {
			aRow, aStep = 1, aStride
		}
		for j := 0; j < width; j += 4 {
			fourColumns(c[j:], a, b[j:], cRow, aRow, aStep, bStep, depth, 6*sixes+4*fours+ones, Mode(add))
		}
	}
}

// fourColumns works in tiles of two rows by four columns, which fit any
// machine's registers. A last odd row is both rows of its tile.
func fourColumns(c, a, b []float32, cRow, aRow, aStep, bStep, depth, rows int, mode Mode) {
	for i := 0; i < rows; i += 2 {
		below := min(i+1, rows-1)
		upper, lower := a[i*aRow:], a[below*aRow:]
		var u0, u1, u2, u3, l0, l1, l2, l3 float32
		for p, at, bt := 0, 0, 0; p < depth; p, at, bt = p+1, at+aStep, bt+bStep {
			u, l, row := upper[at], lower[at], b[bt:bt+4:bt+4]
			u0, u1, u2, u3 = u0+u*row[0], u1+u*row[1], u2+u*row[2], u3+u*row[3]
			l0, l1, l2, l3 = l0+l*row[0], l1+l*row[1], l2+l*row[2], l3+l*row[3]
		}
		cu, cl := (*[4]float32)(c[i*cRow:]), (*[4]float32)(c[below*cRow:])
		if mode == Add {
			u0, u1, u2, u3 = u0+cu[0], u1+cu[1], u2+cu[2], u3+cu[3]
			l0, l1, l2, l3 = l0+cl[0], l1+cl[1], l2+cl[2], l3+cl[3]
		}
		*cu, *cl = [4]float32{u0, u1, u2, u3}, [4]float32{l0, l1, l2, l3}
	}
}
