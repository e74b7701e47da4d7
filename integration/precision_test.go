package integration

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/compute/kernel"
)

func TestOnlyAJobThatAllowsItTrainsIn16Bits(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--precision", "float32"}, {"--compress", "none"}, {"--schedule", "even"}, nil} {
		r := startCoordinator(t, t.TempDir(), slices.Concat(smallLlama(t), []string{"--steps", "3"}, flags)...)
		w := r.startWorker("only")
		device := w.output.await(t, `the engine is ready on (cpu \(.*?\))`)[1]
		r.succeeds()
		if rounds := strings.Contains(device, "16-bit"); rounds != (flags == nil && kernel.RoundingPays()) {
			t.Errorf("with %v, the worker trains on %s", flags, device)
		}
	}
}

func TestQuantizedBaseIsAnnouncedAndLearnsAlike(t *testing.T) {
	t.Parallel()
	job := slices.Concat(smallLoRA(t, today(t)), repeatable, []string{"--steps", "20"})
	losses := map[string]float64{}
	for _, quantize := range []string{"auto", "on"} {
		r := startCoordinator(t, t.TempDir(), job...)
		r.startWorker("only", "--quantize-base", quantize, "--cache-dir", t.TempDir())
		r.succeeds()
		if told := strings.Contains(r.output.String(), "only: it holds the frozen weights in 8 bits"); told != (quantize == "on") {
			t.Errorf("under %s, the coordinator said:\n%s", quantize, r.output.String())
		}
		losses[quantize] = *readSummary(t, r.out).EvalLoss
	}
	if apart := math.Abs(losses["on"] - losses["auto"]); apart == 0 || apart > 0.01 {
		t.Errorf("the held-out losses are %v; want them near, and not equal", losses)
	}
}
