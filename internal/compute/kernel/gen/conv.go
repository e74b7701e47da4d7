package main

// The routines of package kernel's conv.go and convback.go.
func init() {
	define("conv", "pool(y []float32, winners []byte, x, bias []float32, rows, yRow, xRow, right, below int)", pool)
	define("conv", "addPatches(dst, src []float32, terms []term, wide, narrow, dstRow, srcRow int)", addPatches)
}

// These match package kernel's.
const (
	kernelSide = 3
	wideRun    = 96
	narrowRun  = 16
	termBytes  = 8
)

func pool(k *builder) {
	y, winners, bias, n := k.pointer("y"), k.pointer("winners"), k.pointer("bias"), k.length("bias")
	topLeft := k.pointer("x")
	topRight := k.cursor(topLeft, k.stride("right", topLeft))
	bottomLeft, bottomRight := k.cursor(topLeft, k.stride("below", topLeft)), k.cursor(topRight, k.stride("below", topLeft))
	k.repeat(k.intArg("rows"), func() {
		k.each(n, func() {
			a, b, c, d := k.load(topLeft), k.load(topRight), k.load(bottomLeft), k.load(bottomRight)
			top, bottom := k.do(opMax, a, b), k.do(opMax, c, d)
			inTop := k.do(opAnd, k.do(opGreater, b, a), k.bits(1))
			inBottom := k.do(opXor, k.do(opAnd, k.do(opGreater, d, c), k.bits(1)), k.bits(2))
			isBottom := k.do(opGreater, bottom, top)
			k.store(winners, k.do(opXor, k.do(opAnd, inBottom, isBottom), k.do(opAndNot, inTop, isBottom)))
			k.store(y, k.do(opMax, k.float(0), k.add(k.do(opMax, top, bottom), k.load(bias))))
		})
		k.advance(y, k.stride("yRow", y))
		k.advance(winners, k.intArg("yRow"))
		xRow := k.stride("xRow", topLeft)
		for _, p := range []pointer{topLeft, topRight, bottomLeft, bottomRight} {
			k.advance(p, xRow)
		}
	})
}

// addPatches keeps a run of dst in registers while it goes through all the terms. A narrow
// run is too few sums to hide the latency of adding, so it takes the patch's three rows at once.
func addPatches(k *builder) {
	dst, src := k.pointer("dst"), k.pointer("src")
	dstRow, srcRow := k.stride("dstRow", dst), k.stride("srcRow", src)
	addRun := func(dst, src pointer, rows, floats int) {
		sums := make([][]vec, rows)
		for i := range sums {
			for j := 0; j < floats; j += k.lanes {
				sums[i] = append(sums[i], k.load(dst.row(i, dstRow).at(j)))
			}
		}
		term := k.pointer("terms")
		k.countDown(k.length("terms"), func() {
			from := pointer{address{base: k.isa.loadInteger(k, term.address)}, word}
			k.isa.setAddress(k, from.base, src.row(4, from.base).address)
			factor := k.broadcast(term.at(1))
			for i := range sums {
				if i > 0 {
					k.advance(from, srcRow)
				}
				for j, sum := range sums[i] {
					k.isa.addProduct(k, sum, factor, k.load(from.at(j*k.lanes)))
				}
			}
			k.advance(term, termBytes)
		})
		for i := range sums {
			for j, sum := range sums[i] {
				k.store(dst.row(i, dstRow).at(j*k.lanes), sum)
			}
		}
	}
	k.repeat(k.intArg("wide"), func() {
		to, from := k.cursor(dst), k.cursor(src)
		k.countDown(k.integer(kernelSide), func() {
			addRun(to, from, 1, wideRun)
			k.advance(to, dstRow)
			k.advance(from, srcRow)
		})
		k.advance(dst, 4*wideRun)
		k.advance(src, 4*wideRun)
	})
	k.repeat(k.intArg("narrow"), func() {
		addRun(dst, src, kernelSide, narrowRun)
		k.advance(dst, 4*narrowRun)
		k.advance(src, 4*narrowRun)
	})
}
