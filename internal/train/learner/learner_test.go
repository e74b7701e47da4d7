package learner

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/wire"
)

var layout = engine.Layout{
	{Name: "large", Shape: []int{wire.PieceValues + 16}, DType: engine.F32, Role: engine.Trained},
	{Name: "small", Shape: []int{16}, DType: engine.F32, Role: engine.Trained},
	{Name: "statistics", Shape: []int{2}, DType: engine.F32, Role: engine.Buffer},
}

func exact(n int, value float32) []byte {
	data, _ := new(compress.Encoder).Append(nil, compress.Codec{}, slices.Repeat([]float32{value}, n), 0)
	return data
}

func TestUploadsAreCheckedWhole(t *testing.T) {
	m, pool := New(layout, optim.SGD), spool.NewPool(t.TempDir(), 1<<20)
	nan := float32(math.NaN())
	for want, fill := range map[string]func(*Upload){
		"past the model's end": func(u *Upload) { u.AddPiece(3, exact(16, 1)) },
		"repeated":             func(u *Upload) { u.AddPiece(2, exact(16, 1)); u.AddPiece(2, exact(16, 1)) },
		`"large" is missing`:   func(u *Upload) { u.AddPiece(1, exact(16, 1)) },
		"malformed":            func(u *Upload) { u.AddPiece(2, exact(15, 1)) },
		"overflows":            func(u *Upload) { u.AddPiece(2, exact(16, 1e37)) },
		"out of place":         func(u *Upload) { u.AddBuffer(4, make([]byte, 4)) },
		"part of buffer":       func(u *Upload) { u.AddBuffer(0, make([]byte, 4)) },
		"NaN":                  func(u *Upload) { u.AddBuffer(0, raw.Bytes([]float32{1, nan})) },
	} {
		u := NewUpload(m.Map, pool)
		fill(u)
		if err := u.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
		u.Release()
	}
}

func TestStepIsTheClippedMeanOverTerms(t *testing.T) {
	// 16 values of 0.125 have norm 0.5; 16 of 12.5 are clipped to 0.25 each.
	for scale, want := range map[float32]float32{1: -0.125, 100: -0.25} {
		m, pool := New(layout, optim.SGD), spool.NewPool(t.TempDir(), 1<<20)
		m.Start()
		for terms, sum := range map[float32]float32{1: 2, 3: -1.5} {
			u := NewUpload(m.Map, pool)
			u.AddPiece(2, exact(16, scale*sum))
			u.AddBuffer(0, raw.Bytes([]float32{4 * terms, float32(math.Inf(-1))}))
			if err := m.Add(u, float64(terms)); err != nil || u.Check() != nil {
				t.Fatal(err, u.Check())
			}
		}
		if _, err := m.Update(Update{Rate: 1}, wire.NewWriter(io.Discard)); err != nil {
			t.Fatal(err)
		}
		last, statistics := m.Weights[len(m.Weights)-1], raw.Slice[float32](m.Buffers)
		if math.Abs(float64(last-want)) > 1e-6 || m.Weights[0] != 0 || statistics[0] != 10 || !math.IsInf(float64(statistics[1]), -1) {
			t.Errorf("the weights run from %v to %v, want 0 to %v; the buffer is %v", m.Weights[0], last, want, statistics)
		}

		m.Heat.AddCounts(strings.NewReader("1 0 4\n9 0 1\n1 16 1\n-1 0 1\njunk\n"))
		var counts strings.Builder
		if _ = m.Heat.WriteCounts(&counts); !strings.HasPrefix(counts.String(), "1 0 5\n1 1 1\n") || strings.Count(counts.String(), "\n") != heatColumns {
			t.Errorf("the counts are %q", counts.String())
		}
	}
}
