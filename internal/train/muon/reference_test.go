package muon

import (
	"math"
	"slices"
)

// A matrix is float64 values by rows, for references that share nothing with the kernels.
type matrix [][]float64

func newMatrix(rows, cols int, at func(i, j int) float64) matrix {
	m := make(matrix, rows)
	for i := range m {
		m[i] = make([]float64, cols)
		for j := range m[i] {
			m[i][j] = at(i, j)
		}
	}
	return m
}

func identity(n int) matrix {
	m := newMatrix(n, n, func(int, int) float64 { return 0 })
	for i := range m {
		m[i][i] = 1
	}
	return m
}

func widen(values []float32, rows, cols int) matrix {
	return newMatrix(rows, cols, func(i, j int) float64 { return float64(values[i*cols+j]) })
}

func (m matrix) narrow() []float32 {
	var values []float32
	for _, v := range slices.Concat(m...) {
		values = append(values, float32(v))
	}
	return values
}

func (m matrix) transpose() matrix {
	return newMatrix(len(m[0]), len(m), func(i, j int) float64 { return m[j][i] })
}

func dot(x, y []float64) (sum float64) {
	for i, v := range x {
		sum += v * y[i]
	}
	return sum
}

func (m matrix) times(other matrix) matrix {
	columns := other.transpose()
	return newMatrix(len(m), len(columns), func(i, j int) float64 { return dot(m[i], columns[j]) })
}

func (m matrix) norm() float64 {
	values := slices.Concat(m...)
	return math.Sqrt(dot(values, values))
}

// mix returns a*x + b*y.
func mix(a float64, x matrix, b float64, y matrix) matrix {
	return newMatrix(len(x), len(x[0]), func(i, j int) float64 { return a*x[i][j] + b*y[i][j] })
}

// solve returns the inverse of the positive definite m times b, by Gauss-Jordan elimination.
func (m matrix) solve(b matrix) matrix {
	n := len(m)
	rows := make(matrix, n)
	for i := range rows {
		rows[i] = slices.Concat(m[i], b[i])
	}
	for k, pivot := range rows {
		for i, row := range rows {
			if multiple := row[k] / pivot[k]; i != k {
				for j := range row {
					row[j] -= multiple * pivot[j]
				}
			}
		}
	}
	return newMatrix(n, len(b[0]), func(i, j int) float64 { return rows[i][n+j] / rows[i][i] })
}

// orthogonalise applies a method's definition to x itself.
func orthogonalise(x matrix, method Method) matrix {
	if len(x) > len(x[0]) {
		return orthogonalise(x.transpose(), method).transpose()
	}
	if x.norm() == 0 {
		return x
	}
	x = mix(1/x.norm(), x, 0, x)
	if method == NewtonSchulz {
		for range 5 {
			a := x.times(x.transpose())
			x = mix(3.4445, x, 1, mix(-4.775, a, 2.0315, a.times(a)).times(x))
		}
		return x
	}
	gram, sum := x.times(x.transpose()), mix(constant, x, 0, x)
	for _, f := range fractions {
		sum = mix(1, sum, float64(f.weight), mix(1, gram, float64(f.shift), identity(len(x))).solve(x))
	}
	return sum
}

// referenceStep returns the weights and momentum after a step.
func referenceStep(weights, momentum, gradient matrix, s Settings) (matrix, matrix) {
	share := (1 - s.Momentum) * s.GradScale
	momentum = mix(s.Momentum, momentum, share, gradient)
	update := orthogonalise(mix(s.Momentum, momentum, share, gradient), s.Method)
	size := 0.2 * math.Sqrt(float64(max(len(weights), len(weights[0]))))
	return mix(1-s.Rate*s.WeightDecay, weights, -s.Rate*size, update), momentum
}

// relativeError is zero if both are zero, and NaN if either holds one.
func relativeError(got, want matrix) float64 {
	return mix(1, got, -1, want).norm() / max(want.norm(), math.SmallestNonzeroFloat64)
}
