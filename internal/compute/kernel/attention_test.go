package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// fenced returns normal values, with fences between the rows.
func fenced(rng *rand.Rand, rows, cols int) Matrix {
	m := poisoned(fence)(rows, cols)
	for i := range rows {
		copy(m.Row(i), normals(rng, cols))
	}
	return m
}

func poisoned(value float32) func(rows, cols int) Matrix {
	return func(rows, cols int) Matrix {
		return Matrix{slices.Repeat([]float32{value}, rows*Stride(cols)), rows, cols, Stride(cols), 1}
	}
}

func randomHead(rng *rand.Rand, queries, keys, size int) *Head {
	return &Head{fenced(rng, queries, size), fenced(rng, queries, size), fenced(rng, keys, size), fenced(rng, keys, size), 0}
}

// expectMatrix compares m with want's dense rows, and checks the fences between its own.
func expectMatrix(t *testing.T, what string, m Matrix, want []float64) {
	t.Helper()
	for i := range m.Rows {
		expect(t, fmt.Sprint(what, " row ", i), m.Data[i*m.RowStride:][:m.RowStride], 2e-5, func(j int) float64 {
			if j >= m.Cols {
				return fence
			}
			return want[i*m.Cols+j]
		})
	}
}

// attend is attention and its gradient in float64, by their definitions.
func attend(h *Head, dMixed Matrix, scale float64) (mixed, dq, dk, dv []float64) {
	size := h.Q.Cols
	dot := func(x, y []float32) float64 { return weigh(doubles(x), func(i int) float64 { return float64(y[i]) })() }
	add := func(sum []float64, row int, weight float64, x []float32) {
		for j, v := range x {
			sum[row*size+j] += weight * float64(v)
		}
	}
	mixed, dq = make([]float64, h.Q.Rows*size), make([]float64, h.Q.Rows*size)
	dk, dv = make([]float64, h.K.Rows*size), make([]float64, h.K.Rows*size)
	for i := range h.Q.Rows {
		p := make([]float64, h.K.Rows-h.Q.Rows+i+1)
		var sum, mean float64
		for j := range p {
			p[j] = math.Exp(scale * dot(h.Q.Row(i), h.K.Row(j)))
			if h.Window > 0 && j < len(p)-h.Window {
				p[j] = 0
			}
			sum += p[j]
		}
		for j := range p {
			p[j] /= sum
			mean += p[j] * dot(dMixed.Row(i), h.V.Row(j))
		}
		for j := range p {
			dScore := scale * p[j] * (dot(dMixed.Row(i), h.V.Row(j)) - mean)
			add(mixed, i, p[j], h.V.Row(j))
			add(dq, i, dScore, h.K.Row(j))
			add(dk, j, dScore, h.Q.Row(i))
			add(dv, j, p[j], dMixed.Row(i))
		}
	}
	return mixed, dq, dk, dv
}

// The room starts as NaN, as it would be left by a pass that diverged.
func TestAttention(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		const scale = 0.25
		thread, nan := NewTeam(1).threads[0].alone(), poisoned(float32(math.NaN()))
		for _, shape := range [][4]int{ // queries, keys, head size and window
			{1, 1, 2}, {1, 45, 16}, {5, 5, 6}, {19, 50, 32}, {16, 16, 16}, {17, 17, 24}, {64, 64, 32}, {65, 65, 10}, {150, 150, 16},
			{1, 45, 16, 7}, {1, 45, 16, 45}, {40, 90, 8, 20}, {19, 50, 32, 40}, {33, 33, 6, 1}, {64, 64, 32, 16}, {65, 65, 10, 17},
			{150, 150, 16, 5}, {150, 150, 16, 70}, {20, 20, 16, 100},
		} {
			queries, keys, size := shape[0], shape[1], shape[2]
			h, d, stats := randomHead(rng, queries, keys, size), randomHead(rng, queries, keys, size), make([]float32, 2*queries)
			h.Window = shape[3]
			mixed, dq, dk, dv := attend(h, d.Mixed, scale)
			at := NewAttention(nan, size, keys, scale, queries == keys)
			at.Forward(&thread, h, stats, false)
			expectMatrix(t, fmt.Sprint(shape, " mixed"), h.Mixed, mixed)
			if queries < keys {
				continue
			}
			at.Backward(&thread, h, d, stats, true)
			expectMatrix(t, fmt.Sprint(shape, " dq"), d.Q, dq)
			expectMatrix(t, fmt.Sprint(shape, " dk"), d.K, dk)
			expectMatrix(t, fmt.Sprint(shape, " dv"), d.V, dv)

			at.Backward(&thread, h, d, stats, false)
			for i := range dk {
				dk[i], dv[i] = 2*dk[i], 2*dv[i]
			}
			expectMatrix(t, fmt.Sprint(shape, " dk of two heads"), d.K, dk)
			expectMatrix(t, fmt.Sprint(shape, " dv of two heads"), d.V, dv)
		}
	})
}

// The order of a row's sum decides a run's last bits, which must repeat across releases.
func TestCausalSoftmaxSumsInThePlainOrder(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for first := 1; first <= 80; first++ {
			cols := padded(first + queryStep - 1)
			got := normals(rng, queryStep*cols)
			want := slices.Clone(got)
			causalSoftmax(got, make([]float32, 2*queryStep), causalMask[:], queryStep, first, cols, cols, 1)
			for i := range queryStep {
				row := want[i*cols:][:first+i]
				softmax(row)
				if !slices.Equal(got[i*cols:][:len(row)], row) {
					t.Fatalf("a row of %d live values is %v, want %v", len(row), got[i*cols:][:len(row)], row)
				}
			}
		}
	})
}

func TestAttentionIgnoresLaterKeys(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		const length, size = 21, 16
		thread, h, stats := NewTeam(1).threads[0].alone(), randomHead(rng, length, length, size), make([]float32, 2*length)
		at := NewAttention(poisoned(0), size, length, 1, false)
		at.Forward(&thread, h, stats, false)
		for last := length - 1; last > 0; last-- {
			before := slices.Clone(h.Mixed.Data[:last*h.Mixed.RowStride])
			for j := range size {
				h.K.Row(last)[j] *= 1e6
				h.V.Row(last)[j] *= 1e20
			}
			if at.Forward(&thread, h, stats, false); !slices.Equal(h.Mixed.Data[:len(before)], before) {
				t.Fatalf("key %d changed what the queries before it got", last)
			}
		}
	})
}

// BenchmarkAttention times a head's forward and backward passes. Only the scores
// that are not masked count as work: seven products and two softmaxes of them.
func BenchmarkAttention(b *testing.B) {
	rng, thread := rand.New(rand.NewPCG(1, 2)), NewTeam(1).threads[0].alone()
	peak := PeakFLOPS(1, 100*time.Millisecond)
	for _, shape := range [][2]int{{64, 32}, {256, 64}, {2048, 64}} {
		length, size := shape[0], shape[1]
		b.Run(fmt.Sprintf("context=%d/head=%d", length, size), func(b *testing.B) {
			aligned := func(rows, cols int) Matrix { return Matrix{Floats(rows * Stride(cols)), rows, cols, Stride(cols), 1} }
			random := func() Matrix {
				m := aligned(length, size)
				copy(m.Data, normals(rng, len(m.Data)))
				return m
			}
			h, d := &Head{random(), random(), random(), random(), 0}, &Head{random(), random(), random(), random(), 0}
			at, stats := NewAttention(aligned, size, length, 0.1, true), make([]float32, 2*length)
			for b.Loop() {
				at.Forward(&thread, h, stats, false)
				at.Backward(&thread, h, d, stats, true)
			}
			flops := float64(length*(length+1)/2) * float64(14*size+2*SoftmaxFLOPs)
			b.ReportMetric(100*flops*float64(b.N)/b.Elapsed().Seconds()/peak, "%-of-peak")
		})
	}
}
