package run

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/store/rundir"
)

func TestHealthFindsTheLastGoodStep(t *testing.T) {
	learning := func(step float64) float64 { return 0.4 + 1.9*math.Exp(-step/30) }
	from := func(at float64, then func(float64) float64) func(float64) float64 {
		return func(step float64) float64 {
			if step < at {
				return learning(step)
			}
			return then(step - at)
		}
	}
	spikeThen := func(then func(float64) float64) func(float64) float64 {
		return func(step float64) float64 { return then(step) + 200*math.Exp(-step) }
	}
	guess := func(float64) float64 { return 2.3 }
	for name, c := range map[string]struct {
		loss          func(step float64) float64
		least, most   int64
		noise         float64
		doubt, ending string
	}{
		"it learns":               {loss: learning, least: 290, most: 299, noise: 0.3},
		"a flat, noisy fine-tune": {loss: func(float64) float64 { return 1.9 }, least: 200, most: 299, noise: 0.3},
		"a negative loss":         {loss: func(step float64) float64 { return learning(step) - 5 }, least: 290, most: 299, noise: 0.01},
		"it recovers":             {loss: from(100, spikeThen(learning)), least: 290, most: 299, noise: 0.1},
		"it dies quietly":         {loss: from(100, guess), least: 95, most: 99, noise: 0.1, doubt: "lost what it had learnt"},
		"it dies at once":         {loss: from(2, spikeThen(guess)), most: 1, noise: 0.01},
		"it blows up":             {loss: from(100, func(float64) float64 { return 1e6 }), least: 95, most: 99, noise: 0.1, ending: "has risen"},
	} {
		for seed := range uint64(20) {
			h, rng, ending := new(health), rand.New(rand.NewPCG(seed, 0)), ""
			for step := int64(0); step < 300 && ending == ""; step++ {
				if err := h.observe(step, c.loss(float64(step))*(1+c.noise*(2*rng.Float64()-1)), true); err != nil {
					ending = err.Error()
				}
			}
			doubt := h.doubt(300, false)
			if h.LastGood < c.least || h.LastGood > c.most || !strings.Contains(ending, c.ending) || (ending == "") != (c.ending == "") ||
				ending == "" && (!strings.Contains(doubt, c.doubt) || (doubt == "") != (c.doubt == "")) {
				t.Fatalf("%s, seed %d: the last good step is %d; the doubt is %q, and the ending %q", name, seed, h.LastGood, doubt, ending)
			}
		}
	}
}

func TestOnlyAModelFromScratchMustHaveLearnt(t *testing.T) {
	var h health
	for step := range int64(50) {
		_ = h.observe(step, 2.3, true)
	}
	if !strings.Contains(h.doubt(50, true), "learnt nothing") || h.doubt(50, false) != "" {
		t.Errorf("from scratch: %q; fine-tuned: %q", h.doubt(50, true), h.doubt(50, false))
	}
}

func TestGuessing(t *testing.T) {
	for _, c := range []struct {
		accuracy float64
		samples  int64
		classes  int
		want     bool
	}{{0.1, 10000, 10, true}, {0.14, 100, 10, true}, {0.14, 10000, 10, false}, {0.52, 1000, 2, true}, {0.62, 1000, 2, false}, {0.1, 100, 0, false}} {
		if got := guessing(c.accuracy, c.samples, c.classes); (got != "") != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestHistoryStaysBounded(t *testing.T) {
	var h history
	for step := int64(1); step <= 100_000; step++ {
		h.addStep(rundir.Line{Step: step, Loss: 2, Samples: 8, Seconds: 0.5, EvalLoss: new(1.0)})
	}
	last := h.Curve[len(h.Curve)-1]
	if len(h.Curve) > 1024 || len(h.Evaluations) > 1024 || last.Step < 99_800 || last.SamplesPerSecond != 16 || h.lastEvaluation().Step != 100_000 {
		t.Errorf("%d points ending in %+v, and %d evaluations", len(h.Curve), last, len(h.Evaluations))
	}
}
