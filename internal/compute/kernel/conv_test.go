package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomMaps returns maps that have been used for more samples, and a fence after them.
func randomMaps(rng *rand.Rand, m Maps) Maps {
	samples := m.Samples
	m.Samples++
	m.Data = make([]float32, m.Len())
	for range 2 {
		for sample := range m.Samples {
			for y := range m.Height {
				copy(m.Row(sample, y), normals(rng, m.Width*m.Channels))
			}
		}
		m = m.Resize(samples)
	}
	m.Data[:m.Len()+1][m.Len()] = fence
	return m
}

// eachTap visits the weights of a filter that lie on the picture around a pixel, and the places under them.
func eachTap(c *Conv, x Maps, sample, y, column, filter int, visit func(weight, place int)) {
	for tap := range KernelSide * KernelSide {
		i, j := y+tap/KernelSide-1, column+tap%KernelSide-1
		for k := 0; k < c.In && 0 <= i && i < x.Height && 0 <= j && j < x.Width; k++ {
			visit((filter*KernelSide*KernelSide+tap)*c.In+k, x.at(sample, i, j)+k)
		}
	}
}

func TestConv(t *testing.T) {
	onEachSet(t, func(t *testing.T, rng *rand.Rand) {
		for _, shape := range [][5]int{{1, 1, 1, 1, 16}, {3, 9, 12, 3, 32}, {7, 3, 2, 16, 80}, {2, 4, 5, 48, 16}, {1, 2, 3, 64, 48}} {
			x := randomMaps(rng, Maps{Samples: shape[0], Height: shape[1], Width: shape[2], Channels: shape[3]})
			size := shape[4] * KernelSide * KernelSide * x.Channels
			c := &Conv{In: x.Channels, Out: shape[4], Weight: normals(rng, size), Bias: normals(rng, shape[4]), Packed: make([]float32, size)}
			y, dy, dx := randomMaps(rng, x.Pooled(c.Out)), randomMaps(rng, x.Pooled(c.Out)), Maps{}
			if c.In%MaxLanes == 0 {
				dx = randomMaps(rng, x)
			}
			dWeight, dBias := normals(rng, size), normals(rng, c.Out)
			wantY, wantDX, wantWeight, wantBias := make([]float64, y.Len()), make([]float64, x.Len()), doubles(dWeight), doubles(dBias)
			for n := range y.Samples * y.Height * y.Width * c.Out {
				filter, column, row, sample := n%c.Out, n/c.Out%y.Width, n/c.Out/y.Width%y.Height, n/c.Out/y.Width/y.Height
				best, bestRow, bestColumn := math.Inf(-1), 0, 0
				for i := 2 * row; i < min(2*row+2, x.Height); i++ {
					for j := 2 * column; j < min(2*column+2, x.Width); j++ {
						sum := float64(c.Bias[filter])
						eachTap(c, x, sample, i, j, filter, func(weight, place int) { sum += float64(c.Weight[weight]) * float64(x.Data[place]) })
						if sum > best {
							best, bestRow, bestColumn = sum, i, j
						}
					}
				}
				if at := y.at(sample, row, column) + filter; best > 0 {
					g := float64(dy.Data[at])
					wantY[at], wantBias[filter] = best, wantBias[filter]+g
					eachTap(c, x, sample, bestRow, bestColumn, filter, func(weight, place int) {
						wantWeight[weight] += g * float64(x.Data[place])
						wantDX[place] += g * float64(c.Weight[weight])
					})
				}
			}

			winners := make([]byte, y.Len())
			c.Pack()
			c.Forward(y, winners, x, slices.Repeat([]float32{fence}, c.ForwardRoom(x)))
			c.Backward(dWeight, dBias, dx, dy, x, y, winners, NewConvLists(c.Out))
			expect(t, "y", y.Data, 1e-4, func(i int) float64 { return wantY[i] })
			expect(t, "the weights' gradient", dWeight, 1e-4, func(i int) float64 { return wantWeight[i] })
			expect(t, "the bias's gradient", dBias, 1e-4, func(i int) float64 { return wantBias[i] })
			for n := range dx.Samples * dx.Height {
				sample, row := n/dx.Height, n%dx.Height
				expect(t, "dx", dx.Row(sample, row), 1e-4, func(i int) float64 { return wantDX[x.at(sample, row, 0)+i] })
			}
			for _, m := range []Maps{y, dy, dx} {
				if m.Data != nil && m.Data[:m.Len()+1][m.Len()] != fence {
					t.Errorf("shape %v: wrote past the end", shape)
				}
			}
		}
	})
}
