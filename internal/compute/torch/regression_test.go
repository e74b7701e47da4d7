package torch

import (
	"math/rand/v2"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/mlp"
)

func TestRegressionMatchesNative(t *testing.T) {
	t.Parallel()
	c := mlp.Config{Inputs: 2, Hidden: []int{9, 5}, Classes: 1, Target: &mlp.Target{Mean: 500, Std: 20}}
	e := start(t, Options{MLP: &c})
	native, err := mlp.New(c, mlp.Options{Threads: 1, Batch: 16})
	if err != nil {
		t.Fatal(err)
	}
	defer native.Close()

	rng := rand.New(rand.NewPCG(3, 4))
	rows := make(engine.Batch, 31)
	for i := range rows {
		rows[i] = engine.Sample{Features: []float32{rng.Float32(), -rng.Float32()}, Target: 450 + 100*rng.Float32()}
	}
	compare(t, rng, e, native, []engine.Batch{rows[:16], rows[16:]})
}
