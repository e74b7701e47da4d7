package torch

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/testing/testenv"
)

const (
	convnetScript      = "../../../examples/fashion_convnet.py"
	transformersScript = "../../../examples/transformers_lm.py"
)

func TestConvnetExampleLearns(t *testing.T) {
	t.Setenv("FASHION_MNIST", testenv.Fashion(t))
	e := start(t, Options{Script: convnetScript})
	if d := e.Describe(); d.TrainSamples != 60000 || d.EvalSamples != 10000 || d.MinBatch != 2 {
		t.Fatalf("got %d and %d samples and MinBatch %d", d.TrainSamples, d.EvalSamples, d.MinBatch)
	}
	r := descend(t, e, 50, 32, 0.05)
	if r.Classified != 200 || r.Correct < 130 {
		t.Errorf("got %d of %d right, want at least 130 of 200", r.Correct, r.Classified)
	}
	if got := *buffer[int64](e, "0.2.num_batches_tracked"); got != 50 {
		t.Errorf("BatchNorm counted %d batches, want 50", got)
	}
}

func TestTransformersExampleLearns(t *testing.T) {
	t.Setenv("TEXT_FILE", testenv.Text(t))
	e := start(t, Options{Script: transformersScript})
	if embedding := e.Describe().Layout[0]; !slices.Equal(embedding.Ties, []string{"lm_head.weight"}) {
		t.Errorf("%v is tied to %q, want the head", embedding, embedding.Ties)
	}
	r := descend(t, e, 20, 4, 0.2)
	if loss := r.Loss / float64(r.Terms); !(loss < math.Log(256)-1.5) || r.Classified != 0 {
		t.Errorf("got loss %.2f and %d samples classified, want far less than a blind guess's 5.55, and none", loss, r.Classified)
	}
}

// descend trains by plain gradient descent, and evaluates on 200 samples.
func descend(t *testing.T, e engine.Engine, steps, batch int, rate float32) engine.Result {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 2))
	draw := func(kind engine.Kind, n int, size int64) engine.Task {
		numbers := make([]int64, n)
		for i := range numbers {
			numbers[i] = rng.Int64N(size)
		}
		drawn := task(kind, numbers)
		drawn.Seed, drawn.Version = rng.Uint64(), rng.Uint64()|1
		return drawn
	}
	state := e.State()
	for range steps {
		r := run(t, e, draw(engine.Train, batch, e.Describe().TrainSamples))
		for i, g := range state.Gradient {
			state.Weights[i] -= rate * g / float32(r.Terms)
		}
	}
	return run(t, e, draw(engine.Evaluate, 200, e.Describe().EvalSamples))
}
