package integration

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
)

// BenchmarkConvnet sets a whole run on one core beside PyTorch's steps on the same model, under AdamW.
// PyTorch has the memory layout and the micro-batch that a short trial finds fastest.
func BenchmarkConvnet(b *testing.B) {
	for _, c := range []struct{ name, data, steps, batch string }{
		{"fashion", testenv.Fashion(b), "60", "128"},
		{"photos", barPictures(b, 400, 80), "100", "32"},
	} {
		b.Run(c.name, func(b *testing.B) {
			core, job := onCores("1"), []string{"--global-batch", c.batch, "--lr", "2e-3"}
			ours := slices.Concat([]string{"--model", "convnet", "--data", c.data}, job)
			config := filepath.Join(today(b).local(b, slices.Concat(ours, brief, []string{"--steps", "1"})...), "model", "config.json")
			peer := func(steps string, how []string) float64 {
				args := slices.Concat([]string{"--config", config, "--data", testenv.Fashion(b), "--steps", steps}, job, how)
				return speed(startCommand(b, core.python(b, "peer_convnet.py", args...)).steps())
			}
			var best []string
			var fastest float64
			for _, layout := range []string{"channels_last", "contiguous_format"} {
				for _, samples := range slices.Compact([]string{"16", "32", c.batch}) {
					how := []string{"--layout", layout, "--micro-batch", samples}
					if got := peer("12", how); got > fastest {
						best, fastest = how, got
					}
				}
			}
			b.Log("PyTorch is fastest with", best)
			paired(b, "x-PyTorch",
				func() float64 { return speed(core.local(b, append(ours, "--steps", c.steps)...)) },
				func() float64 { return peer(c.steps, best) })
		})
	}
}
