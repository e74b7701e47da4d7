package main

// The routines of package kernel's format.go and peak.go.
func init() {
	for _, format := range []struct {
		name    string
		element element
	}{{"F32", word}, {"F16", half}, {"BF16", brainHalf}} {
		const block = "(dst []float32, src []byte, dstRow, srcRow, rows, cols int)"
		e := format.element
		define("format", "widen"+format.name+block, func(k *builder) { widen(k, e) })
		define("format", "transpose"+format.name+block, func(k *builder) { transpose(k, e) })
		define("format", "dotFour"+format.name+"(x []float32, src []byte, srcRow int) (d0, d1, d2, d3 float32)",
			func(k *builder) { dotFour(k, e) })
	}

	define("format", "spin(turns int) (flops int)", spin)
}

func widen(k *builder, e element) {
	dst, src, cols := k.pointer("dst"), k.pointer("src").as(e), k.intArg("cols")
	dstRow, srcRow := k.stride("dstRow", dst), k.stride("srcRow", src)
	k.repeat(k.intArg("rows"), func() {
		k.each(cols, func() { k.store(dst, k.load(src)) })
		k.advance(dst, dstRow)
		k.advance(src, srcRow)
	})
}

func transpose(k *builder, e element) {
	srcRow := k.compute(k.intArg("srcRow"), shifted, log2(e.size()))
	transposeSquares(k, e, srcRow, func(_ int, from pointer) vec { return k.load(from) })
}

// transposeSquares works in squares of a vector's width, which divides rows and cols. Load
// gives each row of a square in turn. Any other pointers move down the rows as src does.
func transposeSquares(k *builder, e element, srcRow integer, load func(row int, from pointer) vec, others ...pointer) {
	dst, src := k.pointer("dst"), k.pointer("src").as(e)
	dstRow := k.stride("dstRow", dst)
	k.repeat(k.compute(k.intArg("rows"), halved, log2(k.lanes)), func() {
		to, corner := k.cursor(dst), k.cursor(src)
		k.repeat(k.compute(k.intArg("cols"), halved, log2(k.lanes)), func() {
			square, from := make([]vec, k.lanes), k.cursor(corner)
			for i := range square {
				square[i] = load(i, from)
				k.advance(from, srcRow)
			}
			for _, column := range k.isa.transpose(k, square) {
				k.store(to, column)
				k.advance(to, dstRow)
			}
			k.advance(corner, k.lanes*e.size())
		})
		k.advance(dst, 4*k.lanes)
		for _, p := range append(others, src) {
			k.advance(p, k.compute(srcRow, shifted, log2(k.lanes)))
		}
	})
}

func dotFour(k *builder, e element) {
	x, rows := k.pointer("x"), []pointer{k.pointer("src").as(e)}
	srcRow, sums := k.stride("srcRow", rows[0]), []vec{k.zero()}
	for i := range 3 {
		rows, sums = append(rows, k.cursor(rows[i], srcRow)), append(sums, k.zero())
	}
	k.each(k.length("x"), func() {
		v := k.load(x)
		for i, row := range rows {
			k.foldProduct(sums[i], v, k.load(row))
			k.prefetch(row.at(8192 / e.size())) // later rows, on their way from main memory
		}
	})
	for i, name := range []string{"d0", "d1", "d2", "d3"} {
		k.result(name, k.across(opAdd, sums[i]))
	}
}

// spin does nothing but independent multiply-adds, and says how many FLOPs a turn has.
func spin(k *builder) {
	sums, x := make([]vec, 6*panelVectors(k)), k.float(1)
	for i := range sums {
		sums[i] = k.zero()
	}
	k.repeat(k.intArg("turns"), func() {
		for _, sum := range sums {
			k.foldProduct(sum, x, x)
		}
	})
	k.intResult("flops", k.integer(2*k.lanes*len(sums)))
}
