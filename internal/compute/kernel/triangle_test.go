package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMatMulSkip(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for _, shape := range append(testShapes(rng), [3]int{70, 70, 70}, [3]int{20, maxDepth + 75, maxDepth + 40}, [3]int{maxRows + 5, 300, 2}) {
			for variant := range 8 {
				m, n, k, mode, skip := shape[0], shape[1], shape[2], Mode(variant&1), Skip(variant>>1)
				if skip&AboveB != 0 {
					k = min(k, n)
				}
				c, a, b := testMatrix(rng, m, n, false), testMatrix(rng, m, k, rng.IntN(2) == 0), testMatrix(rng, k, n, rng.IntN(2) == 0)
				for p := 0; p < k && skip&AboveB != 0; p++ {
					for j := p + n - k + 1; j < n; j++ {
						b.Data[p*b.RowStride+j*b.ColStride] = 0
					}
				}
				whole := c
				whole.Data = slices.Clone(c.Data)
				team := NewTeam(1 + rng.IntN(4))
				expectProduct(t, "MatMulSkip", c, a, b, mode, func() {
					team.Run(1, func(th *Thread) { th.MatMulSkip(c, a, b, mode, skip) })
					// What is not wanted may hold anything, so fill it in.
					team.RunAlone(func(th *Thread) { th.MatMul(whole, a, b, mode) })
					for i := 0; i < m && skip&BelowC != 0; i++ {
						copy(c.Row(i)[:min(i, n)], whole.Row(i))
					}
				})
			}
		}
	})
}

func TestMatMulSkipLeavesItsTrianglesOut(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		const n = 2 * maxPanel
		c, a, b := testMatrix(rng, n, n, false), testMatrix(rng, n, n, false), testMatrix(rng, n, n, false)
		c.Row(n - 1)[0], b.Row(0)[n-1] = fence, fence
		NewTeam(1).RunAlone(func(th *Thread) { th.MatMulSkip(c, a, b, Set, BelowC|AboveB) })
		if c.at(n-1, 0) != fence {
			t.Error("it wrote the far corner below c's diagonal")
		}
		for i := range n {
			if v := c.at(i, n-1); max(v, -v) > fence/2 {
				t.Fatal("it read the far corner above b's diagonal")
			}
		}
	})
}

func TestMirror(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for n := 1; n <= 70; n++ {
			m := testMatrix(rng, n, n, false)
			want := slices.Clone(m.Data)
			for i := range n {
				for j := range i {
					want[i*m.RowStride+j] = m.at(j, i)
				}
			}
			NewTeam(1+rng.IntN(4)).Run(1, func(th *Thread) { th.Mirror(m) })
			if !slices.Equal(m.Data, want) {
				t.Fatalf("wrong for a side of %d", n)
			}
		}
	})
}
