package muon

import "github.com/swarm/swarm/internal/compute/kernel"

// A Newton-Schulz pass takes each singular value x to x(linear + cubic x² + quintic x⁴).
// These are the coefficients that Muon was published with.
const (
	passes = 5

	linear, cubic, quintic = 3.4445, -4.775, 2.0315
)

// newtonSchulz sets the upper triangle of the preconditioner, and overwrites gram.
//
// A pass multiplies the direction by Z, a polynomial of its Gram matrix A. That
// makes the next Gram matrix Z×A×Z, so the passes need not touch the direction,
// and the preconditioner is the product of their Zs. All these matrices commute,
// which makes each product symmetric.
func (w *workspace) newtonSchulz(t *kernel.Thread) {
	a, p := w.gram, w.preconditioner
	z, product := w.halves()
	multiply := func(c, left, right kernel.Matrix, factor float64) {
		t.MatMulSkip(c, left, right, kernel.Set, kernel.BelowC)
		symmetrize(t, c, factor)
	}
	top, bottom := t.Share(a.Rows)
	for pass := range passes {
		multiply(z, a, a, quintic)
		for i := top; i < bottom; i++ {
			kernel.Axpy(z.Row(i), cubic, a.Row(i))
			z.Row(i)[i] += linear
		}
		t.Sync()

		latest := z
		if pass > 0 {
			multiply(product, z, p, 1)
			latest = product
		}
		for i := top; i < bottom; i++ {
			copy(p.Row(i), latest.Row(i))
		}
		t.Sync()

		if pass < passes-1 {
			multiply(product, z, a, 1)
			multiply(a, product, z, 1)
		}
	}
}
