package integration

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
)

func (p place) peft(b *testing.B, args ...string) *process {
	return startCommand(b, p.python(b, "peer_lora.py", args...))
}

// fineTuneJob adapts a published model's shape, with random bfloat16 weights.
func fineTuneJob(b *testing.B, shape string, steps, batch int) []string {
	base := b.TempDir()
	onCores("0,1").peft(b, "base", "--shape", shape, "--out", base).succeeds()
	return append(textJob(b, base, steps, batch), "--lora-rank", "8", "--context", "256")
}

func BenchmarkFineTune(b *testing.B) {
	job, core := fineTuneJob(b, "135M", untimed+3, 2), onCores("1")
	paired(b, "x-peft",
		func() float64 { return speed(core.local(b, job...)) },
		func() float64 { return speed(core.peft(b, append([]string{"train"}, job...)...).steps()) })
}

// BenchmarkFineTuneMemory gives a whole worker's peak, through an evaluation and two steps.
func BenchmarkFineTuneMemory(b *testing.B) {
	for _, shape := range []string{"135M", "1.1B"} {
		b.Run(shape, func(b *testing.B) {
			job := append(fineTuneJob(b, shape, 1000, 2), "--eval-every", "1", "--eval-samples", "2")
			for _, quantize := range []string{"off", "on"} {
				b.Run("quantize-base="+quantize, func(b *testing.B) {
					r := startCoordinator(b, b.TempDir(), job...)
					w := r.startWorker("pi", "--threads", "2", "--quantize-base", quantize, "--cache-dir", b.TempDir())
					awaitStep(b, r.out, 1)
					awaitStep(b, r.out, 2)
					report(b, "MiB", w.peakMiB())
					r.kill() // It would otherwise write a merged model of gigabytes.
					w.kill()
				})
			}
		})
	}
}

// BenchmarkPrecision gives what less precision costs in held-out loss, as the mean over seeds.
// Adapters are scored as they are saved: merged into the original weights.
func BenchmarkPrecision(b *testing.B) {
	text := testenv.Text(b)
	compare := func(b *testing.B, job []string, variants map[string][]string) {
		lossWith := func(flags ...string) (mean float64) {
			var losses []float64
			for seed := range *pairs {
				out := b.TempDir()
				start(b, slices.Concat([]string{"local", "--out", out, "--seed", strconv.Itoa(seed), "--threads", "2"}, job, flags)...).succeeds()
				losses = append(losses, heldOutLoss(b, filepath.Join(out, "model"), text))
				mean += losses[seed] / float64(*pairs)
			}
			b.Logf("%v, by seed: %.4f", flags, losses)
			return mean
		}
		exact := lossWith("--precision", "float32")
		report(b, "float32-loss", exact)
		for name, flags := range variants {
			report(b, name+"-loss-above", lossWith(flags...)-exact)
		}
	}
	b.Run("shakespeare", func(b *testing.B) {
		compare(b, textJob(b, "llama-small", 750, 32), map[string][]string{"auto": nil})
	})
	b.Run("LoRA", func(b *testing.B) {
		base := b.TempDir()
		start(b, "local", "--out", base, "--model", "llama-small", "--data", demoText(b), "--steps", "600").succeeds()
		compare(b, append(textJob(b, filepath.Join(base, "model"), 400, 16), "--lora-rank", "8"),
			map[string][]string{"auto": nil, "8-bit": {"--quantize-base", "on"}})
	})
}

// heldOutLoss scores a saved model on the last tenth of a text.
func heldOutLoss(b *testing.B, model, text string) float64 {
	whole := readFile(b, text)
	var result struct {
		Loss float64 `json:"eval_loss"`
	}
	heldOut := tempFileWith(b, "held-out.txt", string(whole[len(whole)*9/10:]))
	if err := json.Unmarshal([]byte(start(b, "eval", "--model", model, "--data", heldOut, "--json").succeeds()), &result); err != nil {
		b.Fatal(err)
	}
	return result.Loss
}
