package recipe

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/internal/train/optim"
)

var request = Request{Defaults: Choices{Goal: Goal{Steps: 100}, LR: 1e-3, GlobalBatch: 32}}

func TestResumingKeepsWhatIsLeftOutAndRefusesAnotherJob(t *testing.T) {
	first := request
	first.Asked = Choices{Goal: Goal{Duration: time.Hour}, LR: 0.5, GlobalBatch: 8}
	earlier := first.New()
	p, err := request.Resume(earlier)
	if err != nil || p.Goal != earlier.Goal || p.LR != 0.5 || p.GlobalBatch != 8 || p.ID != earlier.ID || p.Epoch != earlier.Epoch || first.New().ID == p.ID {
		t.Errorf("%+v resumes as %+v, %v", earlier, p, err)
	}

	for word, change := range map[string]func(*Request){
		"--seed":             func(r *Request) { r.Seed = 1 },
		"--lr":               func(r *Request) { r.Asked.LR = 0.1 },
		"--global-batch":     func(r *Request) { r.Asked.GlobalBatch = 9 },
		"--optimizer":        func(r *Request) { r.Asked.Optimizer = optim.SGD },
		"--schedule profile": func(r *Request) { r.ByProfile = true },
	} {
		other := request
		change(&other)
		if _, err := other.Resume(earlier); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("with another %s: %v", word, err)
		}
	}

	lower := request
	lower.Asked = Choices{Goal: Goal{Steps: 5}, LR: 0.1, GlobalBatch: FleetBatch}
	earlier.Diverged = true
	if p, err := lower.Resume(earlier); err != nil || p.LR != 0.1 || p.GlobalBatch != 8 || p.Diverged || lower.Repeats(earlier) {
		t.Errorf("after a divergence it resumes as %+v, %v", p, err)
	}
}

// train takes steps of ten samples, whose length pace gives, until the goal is reached.
func train(p Plan, pace func(Progress) float64) (g Progress, rates []float64) {
	for !p.Reached(g, 95) {
		seconds := pace(g)
		steps, rate := p.Next(g, Round{Samples: 10, Seconds: seconds, Pace: seconds}, 95)
		g = Progress{Step: g.Step + 1, Steps: steps, Samples: g.Samples + 10, TrainSeconds: g.TrainSeconds + seconds}
		rates = append(rates, rate)
	}
	return g, rates
}

func TestEachGoalEndsAtItsFloor(t *testing.T) {
	for goal, want := range map[Goal]int64{{Steps: 40}: 40, {Epochs: 2}: 19, {Duration: time.Minute}: 120} {
		g, rates := train(Plan{Goal: goal, LR: 1, Optimizer: optim.AdamW}, func(Progress) float64 { return 0.5 })
		if last := rates[len(rates)-1]; g.Step != want || math.Abs(last-0.1) > 1e-9 {
			t.Errorf("%+v ends after %d steps, want %d, at rate %v", goal, g.Step, want, last)
		}
	}
}

func TestRateDoesNotJumpWhenThePaceDoes(t *testing.T) {
	g, rates := train(Plan{Goal: Goal{Duration: 100 * time.Second}, LR: 1, Optimizer: optim.AdamW}, func(g Progress) float64 {
		if g.TrainSeconds > 30 && g.TrainSeconds < 60 { // Most of the fleet is away.
			return 0.5
		}
		return 0.05
	})
	for i := 1; i < len(rates); i++ {
		if math.Abs(rates[i]-rates[i-1]) > 0.011 {
			t.Fatalf("at step %d the rate goes from %v to %v", i, rates[i-1], rates[i])
		}
	}
	if math.Abs(g.TrainSeconds-100) > 0.05 {
		t.Errorf("the run took %v s", g.TrainSeconds)
	}
}
